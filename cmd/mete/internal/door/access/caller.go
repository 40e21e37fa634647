package access

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

// Certified reports whether r's caller has shown a certificate from the client
// CA. Only [TLS.CallersConfig] asks for one, and it lets no other through.
func Certified(r *http.Request) bool { return r.TLS != nil && len(r.TLS.PeerCertificates) > 0 }

// verifyCaller checks the chain that a caller sent, whose first is its own.
func verifyCaller(chain []*x509.Certificate, authorities *x509.CertPool, san string) error {
	if len(chain) == 0 {
		return errors.New("the caller sent no certificate")
	}
	options := x509.VerifyOptions{
		Roots:         authorities,
		Intermediates: x509.NewCertPool(),
		KeyUsages:     []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return fmt.Errorf("the caller's certificate: %w", err)
	}
	if san != "" && !hasSAN(chain[0], san) {
		return fmt.Errorf("the caller's certificate lacks the subject alternative name %q", san)
	}
	return nil
}

func hasSAN(certificate *x509.Certificate, san string) bool {
	hasURI := slices.ContainsFunc(certificate.URIs, func(uri *url.URL) bool { return uri.String() == san })
	return hasURI || certificate.VerifyHostname(san) == nil
}

// parseAuthorities fails on a broken certificate, where AppendCertsFromPEM would
// skip it: a file that is half written must not lock callers out.
func parseAuthorities(text []byte) (*x509.CertPool, error) {
	begun := bytes.Count(text, []byte("-----BEGIN CERTIFICATE-----"))
	if begun == 0 {
		return nil, errors.New("it has none")
	}
	pool := x509.NewCertPool()
	for parsed := 0; parsed < begun; {
		var block *pem.Block
		block, text = pem.Decode(text)
		if block == nil {
			return nil, errors.New("one is cut short or damaged")
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		pool.AddCert(certificate)
		parsed++
	}
	return pool, nil
}
