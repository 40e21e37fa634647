package node

import (
	"context"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// checkTokens refuses to open a port to the network without its token.
func (c *Config) checkTokens(ports []Port) error {
	if !c.Token.IsSendable() || !c.AdminToken.IsSendable() {
		return cli.Usagef("a token has a line break or a control character inside it, so no header could carry it")
	}
	servesInsiders := slices.ContainsFunc(ports, func(p Port) bool { return p.audience == insiders })
	if c.Token.IsSet() && !servesPrograms(ports) && !servesInsiders {
		return cli.Usagef("the proxy's port is public, and --token would not guard it; " +
			"remove --token or METE_TOKEN, and guard the admin port with --admin-token")
	}
	const exposed = "%s %s is beyond loopback, so it needs a token; set %s, or listen on 127.0.0.1"
	for _, p := range ports {
		if p.address.IsLoopback() {
			continue
		}
		if p.audience == programs && !c.guardsPrograms() {
			return cli.Usagef(exposed, p.flag, p.address, "--token or METE_TOKEN, or --tls-client-ca in its place")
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
	n.tls, err = access.LoadTLS(access.TLSFiles{
		Cert:      access.File{Setting: "--tls-cert", Path: n.config.TLSCert},
		Key:       access.File{Setting: "--tls-key", Path: n.config.TLSKey},
		ClientCA:  access.File{Setting: "--tls-client-ca", Path: n.config.TLSClientCA},
		ClientSAN: n.config.TLSClientSAN,
	})
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go n.tls.Follow(ctx, n.log)
	return stop, nil
}

// checkClientCA refuses settings under which the CA would guard nothing.
func (c *Config) checkClientCA(ports []Port) error {
	switch {
	case c.TLSClientCA == "" && c.TLSClientSAN != "":
		return cli.Usagef("--tls-client-san needs --tls-client-ca")
	case c.TLSClientCA == "":
		return nil
	case !servesPrograms(ports):
		return cli.Usagef("--tls-client-ca guards only the callers' ports of mete serve, and this command's are public; " +
			"remove --tls-client-ca or METE_TLS_CLIENT_CA")
	case c.TLSCert == "":
		return cli.Usagef("--tls-client-ca needs --tls-cert and --tls-key")
	}
	return nil
}

// guardsPrograms reports whether callers must show a token or a certificate.
func (c *Config) guardsPrograms() bool { return c.Token.IsSet() || c.TLSClientCA != "" }

func servesPrograms(ports []Port) bool {
	return slices.ContainsFunc(ports, func(p Port) bool { return p.audience == programs })
}
