package proxy

import "strings"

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

// copyLog takes what ReverseProxy logs, which is only its failures to copy a body.
type copyLog struct{ *Proxy }

func (l copyLog) Write(line []byte) (int, error) {
	l.warn(brokeOff, string(line))
	return len(line), nil
}
