//go:build linux

package kube

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"time"
)

// tlsSecret returns the files of a certificate for 127.0.0.1, which is its own authority.
func tlsSecret() map[string]string {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().Add(time.Hour),
	}
	template.Subject.CommonName = "test"
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	chain := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	private := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(key))})
	return map[string]string{"ca.crt": chain, "tls.crt": chain, "tls.key": string(private)}
}

func keyPair(files map[string]string) tls.Certificate {
	return must(tls.X509KeyPair([]byte(files["tls.crt"]), []byte(files["tls.key"])))
}

// tlsClient trusts a Secret's authority.
func tlsClient(files map[string]string, shown ...tls.Certificate) *http.Client {
	config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: shown}
	config.RootCAs.AppendCertsFromPEM([]byte(files["ca.crt"]))
	return &http.Client{Timeout: patience, Transport: &http.Transport{TLSClientConfig: config}}
}
