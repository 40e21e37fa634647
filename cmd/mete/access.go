package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// accessFlags say who may call a node's ports, and how.
type accessFlags struct {
	Token      access.Token `placeholder:"SECRET" help:"The bearer token that callers of mete serve must send."`
	AdminToken access.Token `placeholder:"SECRET" help:"The bearer token, or the password, of the admin port."`
	TLSCert    string       `name:"tls-cert" placeholder:"FILE" help:"A PEM certificate chain. With it, every port speaks only TLS."`
	TLSKey     string       `name:"tls-key" placeholder:"FILE" help:"The certificate's PEM private key."`
}

// checkTokens refuses to open a port to the network without its token.
func (f *accessFlags) checkTokens(admin port, ports []port) error {
	const exposed = "%s %s is beyond loopback, so it needs a token; set %s, or listen on 127.0.0.1"
	if !f.Token.IsSendable() || !f.AdminToken.IsSendable() {
		return usagef("a token has a line break or a control character inside it, so no header could carry it")
	}
	if f.Token.IsSet() && !slices.ContainsFunc(ports, func(p port) bool { return !p.public }) {
		return usagef("the proxy's port is public, and --token would not guard it; remove --token or METE_TOKEN, and guard the admin port with --admin-token")
	}
	for _, p := range ports {
		if !p.public && !p.address.IsLoopback() && !f.Token.IsSet() {
			return usagef(exposed, p.flag, p.address, "--token or METE_TOKEN")
		}
	}
	if !admin.address.IsLoopback() && !f.AdminToken.IsSet() {
		return usagef(exposed, admin.flag, admin.address, "--admin-token or METE_ADMIN_TOKEN")
	}
	return nil
}

// followTLS returns settings that follow the certificate's files until ctx ends,
// or nil if the flags do not ask for TLS.
func (f *accessFlags) followTLS(ctx context.Context, log *slog.Logger) (*tls.Config, error) {
	if (f.TLSCert == "") != (f.TLSKey == "") {
		return nil, usagef("give both --tls-cert and --tls-key; they may name the same file")
	}
	if f.TLSCert == "" {
		return nil, nil
	}
	certificate, err := listen.NewCertificate(f.readPair)
	if err != nil {
		return nil, err
	}
	go certificate.Follow(ctx, log)
	return certificate.Config(), nil
}

func (f *accessFlags) readPair() (tls.Certificate, error) {
	cert, certErr := readPEM("--tls-cert", f.TLSCert)
	key, keyErr := readPEM("--tls-key", f.TLSKey)
	if err := errors.Join(certErr, keyErr); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("--tls-cert and --tls-key must be a PEM certificate and its unencrypted key: %w", err)
	}
	return pair, nil
}

func readPEM(flag, path string) ([]byte, error) {
	if strings.Contains(path, "-----BEGIN") { // the error from opening it would quote the key
		return nil, fmt.Errorf("%s takes the name of a file, not its text", flag)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return bytes.TrimPrefix(text, []byte("\uFEFF")), nil
}

// withoutTokens rewords the parser's errors that may quote a token or a key.
func withoutTokens(err error, args []string) error {
	text := regexp.MustCompile(`(?is)(token=).*`).ReplaceAllString(err.Error(), "${1}…")
	text = regexp.MustCompile(`(?s)^(--(?:admin-)?token|--tls-key): expected .*`).
		ReplaceAllString(text, `$1 needs a value; write $1=VALUE if it begins with "-"`)
	if strings.HasPrefix(text, "unexpected argument") && slices.ContainsFunc(args, regexp.MustCompile(`(?i)^[^/.]*token(=|$)`).MatchString) {
		text = "unexpected argument, not shown since it may be a token; write --token=SECRET, in quotes if it has spaces"
	}
	return errors.New(text)
}
