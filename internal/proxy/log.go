package proxy

import (
	"context"
	"strings"

	"github.com/mete/mete/rules"
)

// The upstream's failures.
const (
	noAnswer = "no answer from the upstream"
	brokeOff = "the upstream's response broke off"
)

// warn ends the cause at its first quote, since net/http quotes what it could
// not read, which may be a secret.
func (p *Proxy) warn(message, cause string) {
	cause, _, _ = strings.Cut(cause, `"`)
	p.warnings.Warn(message, strings.TrimSpace(cause))
}

// logUnavailable gives the cause of a 503, which the middleware keeps to itself.
func (p *Proxy) logUnavailable(_ context.Context, res *rules.Result) {
	if res.Err != nil && res.Via == rules.ViaHTTP {
		p.warnings.Warn("cannot decide", res.Err)
	}
}

// copyLog takes what ReverseProxy logs, which is only its failures to copy a body.
type copyLog struct{ *Proxy }

func (l copyLog) Write(line []byte) (int, error) {
	l.warn(brokeOff, string(line))
	return len(line), nil
}
