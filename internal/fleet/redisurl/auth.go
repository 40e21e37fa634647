package redisurl

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strings"
)

// readAuthFile returns what the file of auth_file holds now: password, or
// user:password. Each new connection asks, so the file may be rotated.
func (e *endpoint) readAuthFile(context.Context) (user, password string, err error) {
	content, err := os.ReadFile(e.params.Get("auth_file"))
	if err != nil {
		return "", "", fmt.Errorf("auth_file: %w", err)
	}
	auth := strings.TrimSpace(string(content))
	if auth == "" {
		return "", "", errors.New("auth_file: the file is empty")
	}
	user, password, hasUser := strings.Cut(auth, ":")
	if !hasUser {
		return "", auth, nil
	}
	return user, password, nil
}

// acceptAnyName has config verify a server's chain, whatever names it lists.
func acceptAnyName(config *tls.Config) {
	config.InsecureSkipVerify = true // crypto/tls cannot skip the name alone
	config.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
}
