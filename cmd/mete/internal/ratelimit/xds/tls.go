package xds

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// TLS names the files that secure the connection. They are read again for each one.
type TLS struct {
	CertFile   string // the client's certificate, if it has one
	KeyFile    string
	CAFile     string // who may sign the server's; empty for the system's authorities
	ServerName string // the SAN that the server's must have; empty for the address's host
}

func (t *TLS) credentials() (credentials.TransportCredentials, error) {
	if t == nil {
		return insecure.NewCredentials(), nil
	}
	if (t.CertFile == "") != (t.KeyFile == "") {
		return nil, errors.New("a client certificate and its key must be given together")
	}
	config := &tls.Config{ServerName: t.ServerName}
	if t.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("client certificate %s: %w", t.CertFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if t.CAFile != "" {
		text, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("server's CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		found := config.RootCAs.AppendCertsFromPEM(text)
		if !found {
			return nil, fmt.Errorf("server's CA: %s has no PEM certificate", t.CAFile)
		}
	}
	return credentials.NewTLS(config), nil
}
