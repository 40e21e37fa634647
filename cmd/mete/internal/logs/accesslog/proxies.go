package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var errEnvoy = errors.New("not Envoy's default format: want flags, two sizes and two durations after the status")

// parseEnvoy reads Envoy's default format, in which nothing is escaped:
//
//	[start] "request" status flags in out ms upstream-ms "forwarded-for" "agent" "id" "authority" "upstream"
func (p *parser) parseEnvoy(line []byte) (err error) {
	start, rest, found := bytes.Cut(line[1:], []byte(`] "`))
	if !found {
		return errFormat
	}
	if p.unixMicro, err = parseDate(start); err != nil {
		return err
	}
	request, rest, found := bytes.Cut(rest, []byte(`" `))
	if !found {
		return errRequest
	}
	p.setRequest(request)
	numbers, rest, found := bytes.Cut(rest, []byte(` "`))
	var fields [6][]byte
	for i := range fields {
		fields[i], numbers = word(numbers)
	}
	if !p.setStatus(fields[0]) {
		return errStatus
	}
	if len(numbers) > 0 || found && len(fields[5]) == 0 {
		return errEnvoy
	}
	if len(fields[5]) > 0 {
		p.setDuration(fields[4], time.Millisecond)
	}
	between := []byte(`" "`)
	forwarded, rest, found := bytes.Cut(rest, between)
	if !found {
		return nil
	}
	// The agent may hold quotes, so the fields after it are found from the end.
	var last [3][]byte
	for i := range last {
		before, field, found := bytes.CutLast(rest, between)
		if !found {
			return p.setClient(forwarded)
		}
		rest, last[i] = before, field
	}
	p.setHost(last[1])
	p.setHeader(p.agent, rest)
	p.setHeader(p.requestID, last[2])
	return p.setClient(forwarded)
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
	const end, client, status, request, agent, start = 1, 3, 8, 12, 13, 21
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
	if !p.setStatus(fields[status]) {
		return errStatus
	}
	ended, err := parseDate(fields[end])
	if err != nil {
		return err
	}
	// A line that is cut off before the start still counts, at its end.
	p.unixMicro = ended
	if started, err := parseDate(fields[start]); err == nil && started <= ended && ended-started <= longest.Microseconds() {
		p.unixMicro, p.duration, p.has = started, time.Duration(ended-started)*time.Microsecond, p.has|HasDuration
	}
	p.setHost(p.setRequest(fields[request]))
	p.target = unescape(p.target)
	if len(fields[agent]) > 0 {
		p.setHeader(p.agent, unescape(fields[agent]))
	}
	// The port is always there, even after an IPv6 address with no brackets.
	address := fields[client][:max(0, bytes.LastIndexByte(fields[client], ':'))]
	return p.setClient(bytes.Trim(address, "[]"))
}
