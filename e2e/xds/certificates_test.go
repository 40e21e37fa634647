package xds_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"path/filepath"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// A pki is an authority, and a certificate from it for envoy-gateway and 127.0.0.1.
type pki struct {
	authority, leaf tls.Certificate
}

func newPKI(t *testing.T) pki {
	authority := issue(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, IsCA: true, BasicConstraintsValid: true,
	}, nil)
	leaf := issue(t, &x509.Certificate{
		DNSNames: []string{"envoy-gateway"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}, &authority)
	return pki{authority, leaf}
}

// issue makes a certificate, which signs itself if signer is nil.
func issue(t *testing.T, template *x509.Certificate, signer *tls.Certificate) tls.Certificate {
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template.NotAfter = time.Now().Add(time.Hour)
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: private}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, public, signer.PrivateKey)
	check(t, err)
	leaf, err := x509.ParseCertificate(der)
	check(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private, Leaf: leaf}
}

// config is for either end of mutual TLS.
func (p pki) config() *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AddCert(p.authority.Leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{p.leaf},
		RootCAs:      trusted,
		ClientCAs:    trusted,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}

// write fills a folder as Kubernetes does from a TLS secret.
func (p pki) write(t *testing.T, folder string) {
	key, err := x509.MarshalPKCS8PrivateKey(p.leaf.PrivateKey)
	check(t, err)
	for name, block := range map[string]*pem.Block{
		"ca.crt":  {Type: "CERTIFICATE", Bytes: p.authority.Leaf.Raw},
		"tls.crt": {Type: "CERTIFICATE", Bytes: p.leaf.Leaf.Raw},
		"tls.key": {Type: "PRIVATE KEY", Bytes: key},
	} {
		metetest.Write(t, filepath.Join(folder, name), string(pem.EncodeToMemory(block)))
	}
}
