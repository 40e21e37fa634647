package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var errIstio = errors.New("neither Envoy's default format nor a whole line of Istio's")

// isIstio tells by what follows the status whether a line is Istio's. Where Envoy's
// default has a size, Istio's has details or a quoted reason.
func isIstio(afterStatus []byte) bool {
	_, rest := word(afterStatus) // flags
	return len(rest) > 0 && !isDigit(rest[0])
}

// parseIstio reads what follows the status in Istio's default format:
//
//	flags details termination "failure" in out ms upstream-ms "forwarded-for" "agent" "id" "authority" "upstream"
//	cluster upstream-local downstream-local downstream-remote server-name route
func (p *parser) parseIstio(rest []byte) error {
	headers, found := p.cutIstioNumbers(rest)
	headers, addresses, closed := bytes.CutLast(headers, []byte(`" `))
	if !found || !closed {
		return errIstio
	}
	for range 3 {
		_, addresses = word(addresses)
	}
	client, names := word(addresses)
	forwarded, complete := p.setEnvoyHeaders(headers)
	if !complete || len(names) == 0 {
		return errIstio
	}
	p.setHeader(p.forwarded, forwarded)
	return p.setLeadingClient(withoutPort(client))
}

// cutIstioNumbers takes the duration, and returns what follows the next quote. The
// failure before the numbers is free text, and may hold quotes.
func (p *parser) cutIstioNumbers(rest []byte) (headers []byte, found bool) {
	for {
		_, rest, found = bytes.Cut(rest, []byte(`" `))
		if !found {
			return nil, false
		}
		in, after := word(rest)
		out, after := word(after)
		duration, after := word(after)
		_, after = word(after) // the upstream's duration
		headers, found = bytes.CutPrefix(after, []byte(`"`))
		if found && onlyDigits(in) && onlyDigits(out) {
			p.setDuration(duration, time.Millisecond)
			return headers, true
		}
	}
}
