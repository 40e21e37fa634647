package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// Config says which nodes to call, and how.
type Config struct {
	Addresses []cli.Sensitive // HOST:PORT, or an http or https URL
	Token     access.Token
	CAFile    string // with it, HOST:PORT means HTTPS
	Timeout   time.Duration
}

// nodes leaves out repeats, which would be counted twice.
func (c Config) nodes() ([]url.URL, error) {
	var nodes []url.URL
	for _, address := range c.Addresses {
		node, ok := c.parseAddress(address.Reveal())
		if !ok {
			return nil, cli.Usagef("--admin takes HOST:PORT or https://HOST:PORT, with no user or path; " +
				"the token goes in --admin-token")
		}
		if !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return nil, cli.Usagef("--admin names no node; give one, such as 127.0.0.1:8421")
	}
	return nodes, nil
}

func (c Config) parseAddress(address string) (node url.URL, ok bool) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		scheme := "http://"
		if c.CAFile != "" {
			scheme = "https://"
		}
		address = scheme + address
	}
	parsed, err := url.Parse(strings.TrimSuffix(address, "/"))
	if err != nil {
		return url.URL{}, false
	}
	node = url.URL{Scheme: parsed.Scheme, Host: parsed.Host}
	isHTTP := node.Scheme == "http" || node.Scheme == "https"
	hasMore := *parsed != node
	return node, isHTTP && node.Host != "" && !hasMore
}

// httpClient uses no proxy and follows no redirect, so secrets go only where
// they are sent.
func (c Config) httpClient() (*http.Client, error) {
	roots, err := c.roots()
	if err != nil {
		return nil, err
	}
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}},
		Timeout:       c.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// roots returns the certificates to trust, or nil for the system's.
func (c Config) roots() (*x509.CertPool, error) {
	if c.CAFile == "" {
		return nil, nil
	}
	text, err := access.File{Setting: "--tls-ca", Path: c.CAFile}.Read()
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	found := roots.AppendCertsFromPEM(text)
	if !found {
		return nil, errors.New("--tls-ca must be a file of PEM certificates")
	}
	return roots, nil
}
