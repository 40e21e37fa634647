package accesslog

import (
	"bytes"
	"errors"
	"time"
)

var (
	errFormat  = errors.New("not in a known access log format, nor a JSON object")
	errFields  = errors.New("want three fields before the time: client, ident and user, perhaps after a host")
	errRequest = errors.New("cut off inside the request")
	errStatus  = errors.New("no three-digit status after the request")
)

// afterTime is what stands between the time and the request.
const afterTime = `] "`

// parseCommon reads the common format and those that add to it:
//
//	[host] client ident user [time] "request" status bytes ["referer" "agent"]
//
// nginx may go on with "forwarded-for", and Traefik with count "router" "url" 5ms.
func (p *parser) parseCommon(line []byte) error {
	// A user name may hold spaces and brackets, but its quotes are escaped.
	head, rest, found := bytes.Cut(line, []byte(afterTime))
	open := len(head) - len(stampLayout) - 1
	if open < 0 || head[open] != '[' {
		open = bytes.LastIndexByte(head, '[')
	}
	if !found || open < 0 {
		return errFormat
	}
	if err := p.setNames(head[:open]); err != nil {
		return err
	}
	request, tail, err := p.cutAtStatus(rest)
	if err != nil {
		return err
	}
	if isEnvoy(head[open:]) && !followsCommonStatus(tail) {
		return errPrefix
	}
	p.setRequest(request)
	byTraefik := p.setTraefikTail(tail)
	if !byTraefik {
		p.target = unescape(p.target)
		if p.keepsCombinedHeaders() {
			p.setCombinedHeaders(tail)
		}
	}
	p.has |= WholeSeconds
	p.unixMicro, err = p.stamps.parse(head[open+1:])
	return err
}

// followsCommonStatus tells a size, or a dash and perhaps headers, from Envoy's flags and sizes.
func followsCommonStatus(tail []byte) bool {
	size, rest := word(tail)
	return onlyDigits(size) || (string(size) == "-" && (len(rest) == 0 || rest[0] == '"'))
}

// cutAtStatus takes the status that follows a request. Traefik does not escape
// the quotes in a target, so the first quote may not be the last.
func (p *parser) cutAtStatus(b []byte) (request, tail []byte, err error) {
	err = errRequest
	end := 0 // just after a quote
	for {
		length := closingQuote(b[end:])
		if length < 0 {
			return nil, nil, err
		}
		end += length + 1
		if end < len(b) && b[end] == ' ' {
			status, tail := word(b[end+1:])
			valid := p.setStatus(status)
			if valid {
				return b[:end-1], tail, nil
			}
		}
		err = errStatus
	}
}

// setTraefikTail reads what follows the status, if Traefik wrote it. It works from
// the end, since only some versions escape the quotes in a header.
func (p *parser) setTraefikTail(tail []byte) bool {
	tail, ok := bytes.CutSuffix(tail, []byte("ms"))
	if !ok {
		return false
	}
	tail, duration, hasDuration := bytes.CutLast(tail, []byte(`" `))
	tail, _, hasURL := bytes.CutLast(tail, []byte(`" "`))
	tail, _, hasRouter := bytes.CutLast(tail, []byte(` "`))
	tail, count, hasCount := bytes.CutLast(tail, []byte(`" `))
	if !hasDuration || !hasURL || !hasRouter || !hasCount || !onlyDigits(count) {
		return false
	}
	p.setDuration(duration, time.Millisecond)
	if p.keepsCombinedHeaders() {
		_, tail, _ = bytes.Cut(tail, []byte(`"`))
		referer, agent, _ := bytes.Cut(tail, []byte(`" "`))
		p.setHeader(p.referer, bytes.ReplaceAll(referer, []byte(`\"`), []byte(`"`)))
		p.setHeader(p.agent, bytes.ReplaceAll(agent, []byte(`\"`), []byte(`"`)))
	}
	return true
}

// setNames reads the fields before the time.
func (p *parser) setNames(head []byte) error {
	client, names := word(head)
	if string(names) == "- - " {
		return p.setLeadingClient(client)
	}
	_, afterSecond := word(names)
	hasFourFields := bytes.Count(afterSecond, []byte(" ")) >= 2
	if hasFourFields && isHost(client) && !startsWithDash(names) {
		p.setHost(client)
		head = names
		client, names = word(head)
	}
	// The client may be a forwarded-for list, with a space after each comma.
	for bytes.HasSuffix(client, []byte(",")) && len(names) > 0 {
		next, rest := word(names)
		client = head[:len(client)+len(" ")+len(next)]
		names = rest
	}
	// The ident and user are left. Only after an empty ident may the user have
	// spaces, or any other field in front would be mistaken for the client.
	count := bytes.Count(names, []byte(" "))
	if count < 2 || (count > 2 && !startsWithDash(names)) {
		return errFields
	}
	// A dash further on is the real ident, after a prefix with a dash of its own.
	if count > 2 && bytes.Contains(names, []byte(" - ")) {
		return errPrefix
	}
	return p.setLeadingClient(client)
}

func startsWithDash(fields []byte) bool { return bytes.HasPrefix(fields, []byte("- ")) }

// isHost tells a server's name, perhaps with a port, from other prefixes of a
// line: a time, a program's name and a colon, or the start of a list.
func isHost(b []byte) bool {
	if len(b) == 0 || b[len(b)-1] == ',' {
		return false
	}
	afterIPv6 := b[bytes.IndexByte(b, ']')+1:]
	_, port, hasPort := bytes.Cut(afterIPv6, []byte(":"))
	return !hasPort || (len(port) > 0 && onlyDigits(port))
}

func (p *parser) keepsCombinedHeaders() bool {
	return p.referer != notKept || p.agent != notKept || p.forwarded != notKept
}

func (p *parser) setCombinedHeaders(tail []byte) {
	_, tail = word(tail) // the size
	for _, index := range [...]int{p.referer, p.agent, p.forwarded} {
		value, rest, ok := quoted(tail)
		if !ok {
			return
		}
		if index != notKept && !p.headers[index].logged {
			p.setHeader(index, unescape(value))
		}
		tail = rest
	}
}
