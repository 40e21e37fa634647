package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// checkTokens refuses to open a port to the network without its token.
func (c *Config) checkTokens(ports []Port) error {
	if !c.Token.IsSendable() || !c.AdminToken.IsSendable() {
		return cli.Usagef("a token has a line break or a control character inside it, so no header could carry it")
	}
	tokenIsChecked := slices.ContainsFunc(ports, func(p Port) bool { return p.audience == programs })
	if c.Token.IsSet() && !tokenIsChecked {
		return cli.Usagef("the proxy's port is public, and --token would not guard it; " +
			"remove --token or METE_TOKEN, and guard the admin port with --admin-token")
	}
	const exposed = "%s %s is beyond loopback, so it needs a token; set %s, or listen on 127.0.0.1"
	for _, p := range ports {
		if p.address.IsLoopback() {
			continue
		}
		if p.audience == programs && !c.Token.IsSet() {
			return cli.Usagef(exposed, p.flag, p.address, "--token or METE_TOKEN")
		}
		if p.audience == operators && !c.AdminToken.IsSet() {
			return cli.Usagef(exposed, p.flag, p.address, "--admin-token or METE_ADMIN_TOKEN")
		}
	}
	return nil
}

// followTLS loads the certificate, if there is one, and follows its files
// until stop is called.
func (n *node) followTLS() (stop func(), err error) {
	if n.config.TLSCert == "" {
		return func() {}, nil
	}
	certificate, err := listen.NewCertificate(n.config.readKeyPair)
	if err != nil {
		return nil, err
	}
	n.tls = certificate.Config()
	ctx, stop := context.WithCancel(context.Background())
	go certificate.Follow(ctx, n.log)
	return stop, nil
}

func (c *Config) readKeyPair() (tls.Certificate, error) {
	cert, certErr := cli.ReadPEM("--tls-cert", c.TLSCert)
	key, keyErr := cli.ReadPEM("--tls-key", c.TLSKey)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: %w", err)
	}
	return pair, nil
}
