package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"time"
)

// TLSFiles says where a server's TLS settings are.
type TLSFiles struct {
	Cert, Key File
	// ClientCA, if it has a path, holds the authorities that sign callers' certificates.
	ClientCA File
	// ClientSAN, if set, is a DNS name, IP address or URI that such a certificate must have.
	ClientSAN string
}

// TLS is a server's certificate and its callers' authorities, which can be
// replaced while they are in use. A nil TLS has nil configs, for plain text.
type TLS struct {
	pair      *followed[tls.Certificate]
	clientCAs *followed[x509.CertPool] // nil if callers need no certificate
	clientSAN string
}

// LoadTLS reads the files. Call [TLS.Follow] to keep up with them.
func LoadTLS(files TLSFiles) (*TLS, error) {
	t := &TLS{clientSAN: files.ClientSAN}
	t.pair = &followed[tls.Certificate]{what: "certificate", files: []File{files.Cert, files.Key}, parse: files.parsePair}
	if _, err := t.pair.load(); err != nil {
		return nil, err
	}
	if files.ClientCA.Path == "" {
		if files.ClientSAN != "" {
			return nil, fmt.Errorf("a client certificate's name can be checked only with %s", files.ClientCA.Setting)
		}
		return t, nil
	}
	t.clientCAs = &followed[x509.CertPool]{what: "client CA", files: []File{files.ClientCA}, parse: files.parseClientCAs}
	if _, err := t.clientCAs.load(); err != nil {
		return nil, err
	}
	return t, nil
}

func (f TLSFiles) parsePair(texts [][]byte) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(texts[0], texts[1])
	if err != nil {
		return nil, fmt.Errorf("%s and %s must be a PEM certificate and its unencrypted key: %w",
			f.Cert.Setting, f.Key.Setting, err)
	}
	return &pair, nil
}

func (f TLSFiles) parseClientCAs(texts [][]byte) (*x509.CertPool, error) {
	pool, err := parseAuthorities(texts[0])
	if err != nil {
		return nil, fmt.Errorf("%s must hold PEM certificates: %w", f.ClientCA.Setting, err)
	}
	return pool, nil
}

// Config returns settings that give each handshake the current certificate, and
// ask the caller for none.
func (t *TLS) Config() *tls.Config {
	if t == nil {
		return nil
	}
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return t.pair.current.Load(), nil },
	}
}

// CallersConfig is Config that, if there is a client CA, fails the handshake of
// a caller without a certificate from it.
func (t *TLS) CallersConfig() *tls.Config {
	config := t.Config()
	if t == nil || t.clientCAs == nil {
		return config
	}
	// Config.ClientCAs cannot be replaced. VerifyConnection also runs for a
	// resumed session, which so cannot outlast its authority.
	config.ClientAuth = tls.RequireAnyClientCert
	config.VerifyConnection = func(state tls.ConnectionState) error {
		return verifyCaller(state.PeerCertificates, t.clientCAs.current.Load(), t.clientSAN)
	}
	return config
}

// Follow reads the files every second until ctx ends.
func (t *TLS) Follow(ctx context.Context, log *slog.Logger) {
	ticks := time.Tick(time.Second)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		t.pair.reload(log)
		if t.clientCAs != nil {
			t.clientCAs.reload(log)
		}
	}
}
