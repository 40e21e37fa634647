package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var errEnvoy = errors.New("not Envoy's default format: want flags, two sizes and two durations after the status")

// isEnvoy reports whether a line begins with a date in brackets.
func isEnvoy(line []byte) bool {
	const dash = len("[2006")
	return line[0] == '[' && len(line) > dash && line[dash] == '-'
}

// parseEnvoy reads Envoy's default format, in which nothing is escaped:
//
//	[start] "request" status flags in out ms upstream-ms "forwarded-for" "agent" "id" "authority" "upstream"
func (p *parser) parseEnvoy(line []byte) (err error) {
	start, rest, found := bytes.Cut(line[1:], []byte(afterTime))
	if !found {
		return errFormat
	}
	p.unixMicro, err = parseDate(start)
	if err != nil {
		return err
	}
	request, rest, found := bytes.Cut(rest, []byte(`" `))
	if !found {
		return errRequest
	}
	if string(request) == "- - -" { // a TCP connection
		return errOther
	}
	p.setRequest(request)
	status, rest := word(rest)
	valid := p.setStatus(status)
	if !valid {
		return errStatus
	}
	if isIstio(rest) {
		return p.parseIstio(rest)
	}
	numbers, headers, hasHeaders := bytes.Cut(rest, []byte(` "`))
	_, numbers = word(numbers) // flags
	_, numbers = word(numbers) // bytes in
	_, numbers = word(numbers) // bytes out
	duration, numbers := word(numbers)
	upstreamDuration, extra := word(numbers)
	complete := len(upstreamDuration) > 0
	if len(extra) > 0 || (hasHeaders && !complete) {
		return errEnvoy
	}
	if complete {
		p.setDuration(duration, time.Millisecond)
	}
	forwarded, _ := p.setEnvoyHeaders(headers)
	return p.setClient(forwarded)
}

// setEnvoyHeaders reads the quoted fields, which may be cut off.
func (p *parser) setEnvoyHeaders(fields []byte) (forwarded []byte, complete bool) {
	between := []byte(`" "`)
	forwarded, rest, found := bytes.Cut(fields, between)
	if !found {
		return nil, false
	}
	// The agent may hold quotes, so the fields after it are found from the end.
	rest, _, _ = bytes.CutLast(rest, between) // the upstream
	rest, authority, _ := bytes.CutLast(rest, between)
	agent, requestID, complete := bytes.CutLast(rest, between)
	if complete {
		p.setHost(authority)
		p.setHeader(p.agent, agent)
		p.setHeader(p.requestID, requestID)
	}
	return forwarded, complete
}

// isALB reports whether a line begins with one of ALB's types and a date.
func isALB(line []byte) bool {
	kind, rest := word(line[:min(len(line), 16)])
	switch string(kind) {
	case "http", "https", "h2", "grpcs", "ws", "wss":
		return len(rest) > 4 && rest[4] == '-'
	}
	return false
}

// parseALB reads a line of an AWS Application Load Balancer.
func (p *parser) parseALB(line []byte) error {
	const ( // the places of fields
		end     = 1
		client  = 3
		status  = 8
		request = 12
		agent   = 13
		start   = 21
	)
	var fields [start + 1][]byte
	for i := range fields {
		if len(line) == 0 || line[0] != '"' {
			fields[i], line = word(line)
		} else {
			fields[i], line, _ = quoted(line)
		}
	}
	if len(fields[request]) == 0 {
		return errRequest
	}
	valid := p.setStatus(fields[status])
	if !valid {
		return errStatus
	}
	ended, err := parseDate(fields[end])
	if err != nil {
		return err
	}
	// A line that is cut off before the start still counts, at its end.
	p.unixMicro = ended
	started, err := parseDate(fields[start])
	if err == nil && started <= ended && ended-started <= longest.Microseconds() {
		p.unixMicro = started
		p.duration = time.Duration(ended-started) * time.Microsecond
		p.has |= HasDuration
	}
	host := p.setRequest(fields[request])
	p.setHost(host)
	p.target = unescape(p.target)
	if len(fields[agent]) > 0 {
		p.setHeader(p.agent, unescape(fields[agent]))
	}
	return p.setClient(withoutPort(fields[client]))
}
