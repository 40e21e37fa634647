package listen

import (
	"bytes"
	"context"
	"crypto/tls"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"
)

// A Certificate is a TLS certificate that can be replaced while it is served.
type Certificate struct {
	read    func() (tls.Certificate, error)
	current atomic.Pointer[tls.Certificate]
}

// NewCertificate calls read for the first certificate.
func NewCertificate(read func() (tls.Certificate, error)) (*Certificate, error) {
	pair, err := read()
	if err != nil {
		return nil, err
	}
	c := &Certificate{read: read}
	c.current.Store(&pair)
	return c, nil
}

// Config returns settings that give each handshake the current certificate.
func (c *Certificate) Config() *tls.Config {
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}

// Follow reads the certificate every second until ctx ends. One that cannot be
// read leaves the old one in place, and is logged once.
func (c *Certificate) Follow(ctx context.Context, log *slog.Logger) {
	ticks := time.Tick(time.Second)
	logged := ""
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		pair, err := c.read()
		if err != nil {
			if err.Error() != logged {
				log.Error("certificate not loaded; the old one is still served", "cause", err)
			}
			logged = err.Error()
			continue
		}
		logged = ""
		if !slices.EqualFunc(pair.Certificate, c.current.Load().Certificate, bytes.Equal) {
			c.current.Store(&pair)
			log.Info("certificate loaded")
		}
	}
}
