package accesslog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"time"
)

var (
	errFormat  = errors.New("not in a known access log format, nor a JSON object")
	errFields  = errors.New("want three fields before the time: client, ident and user, perhaps after a host")
	errRequest = errors.New("cut off inside the request")
	errStatus  = errors.New("no three-digit status after the request")
)

// parseCommon reads the common format and those that add to it:
//
//	[host] client ident user [time] "request" status bytes ["referer" "agent"]
//
// nginx may go on with "forwarded-for", and Traefik with count "router" "url" 5ms.
func (p *parser) parseCommon(line []byte) error {
	// A user name may hold spaces and brackets, but its quotes are escaped.
	head, rest, found := bytes.Cut(line, []byte(`] "`))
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
	p.setRequest(request)
	if !p.setTraefikTail(tail) {
		p.target = unescape(p.target)
		if len(p.headers) > 0 {
			p.setCombinedHeaders(tail)
		}
	}
	p.has |= WholeSeconds
	p.unixMicro, err = p.stamps.parse(head[open+1:])
	return err
}

// cutAtStatus takes the status that follows a request. Traefik does not escape
// the quotes in a target, so the first quote may not be the last.
func (p *parser) cutAtStatus(b []byte) (request, tail []byte, err error) {
	err = errRequest
	for end := 0; ; err = errStatus {
		n := closingQuote(b[end:])
		if n < 0 {
			return nil, nil, err
		}
		if end += n + 1; end < len(b) && b[end] == ' ' {
			if status, tail := word(b[end+1:]); p.setStatus(status) {
				return b[:end-1], tail, nil
			}
		}
	}
}

// setTraefikTail reads what follows the status, if Traefik wrote it. It works from
// the end, since only some versions escape the quotes in a header.
func (p *parser) setTraefikTail(tail []byte) bool {
	tail, ok := bytes.CutSuffix(tail, []byte("ms"))
	if !ok {
		return false
	}
	var fields [4][]byte // the duration, URL, router and count
	for i, before := range [...]string{`" `, `" "`, ` "`, `" `} {
		tail, fields[i], ok = bytes.CutLast(tail, []byte(before))
		if !ok {
			return false
		}
	}
	if len(bytes.Trim(fields[3], "0123456789")) > 0 {
		return false
	}
	p.setDuration(fields[0], time.Millisecond)
	if len(p.headers) > 0 {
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
		return p.setClient(client)
	}
	if _, after := word(names); isHost(client) && !bytes.HasPrefix(names, []byte("- ")) && bytes.Count(after, []byte(" ")) >= 2 {
		p.setHost(client)
		head = names
		client, names = word(head)
	}
	for bytes.HasSuffix(client, []byte(",")) && len(names) > 0 {
		next, rest := word(names)
		client, names = head[:len(client)+1+len(next)], rest
	}
	// Any other field in front would be mistaken for the client.
	if n := bytes.Count(names, []byte(" ")); n < 2 || n > 2 && !bytes.HasPrefix(names, []byte("- ")) {
		return errFields
	}
	return p.setClient(client)
}

// isHost tells a server's name, perhaps with a port, from other prefixes of a
// line: a time, a program's name and a colon, or the start of a list.
func isHost(b []byte) bool {
	if len(b) == 0 || b[len(b)-1] == ',' {
		return false
	}
	_, port, hasPort := bytes.Cut(b[bytes.IndexByte(b, ']')+1:], []byte(":"))
	return !hasPort || len(port) > 0 && len(bytes.Trim(port, "0123456789")) == 0
}

func (p *parser) setCombinedHeaders(tail []byte) {
	_, tail = word(tail) // the size
	for _, index := range [...]int{p.referer, p.agent, p.forwarded} {
		value, rest, ok := quoted(tail)
		if !ok {
			return
		}
		if index >= 0 && !p.headers[index].logged {
			p.setHeader(index, unescape(value))
		}
		tail = rest
	}
}

// quoted cuts a field in quotes from the start of b.
func quoted(b []byte) (value, rest []byte, ok bool) {
	b, ok = bytes.CutPrefix(b, []byte(`"`))
	end := closingQuote(b)
	if !ok || end < 0 {
		return nil, nil, false
	}
	return b[:end], bytes.TrimPrefix(b[end+1:], []byte(" ")), true
}

// closingQuote returns the index of the first quote that is not escaped, or -1.
func closingQuote(b []byte) int {
	for i := 0; ; i++ {
		n := bytes.IndexByte(b[i:], '"')
		if n < 0 {
			return -1
		}
		i += n
		if backslashes := i - len(bytes.TrimRight(b[:i], `\`)); backslashes%2 == 0 {
			return i
		}
	}
}

// unescape undoes Apache's and nginx's escapes: \xHH, \", \\, \n and the like.
func unescape(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	const letters, meanings = `"\bnrtv`, "\"\\\b\n\r\t\v"
	out := make([]byte, 0, len(b))
	for ; len(b) > 0; b = b[1:] {
		c := b[0]
		if c == '\\' && len(b) > 1 {
			if i := strings.IndexByte(letters, b[1]); i >= 0 {
				c, b = meanings[i], b[1:]
			} else if b[1] == 'x' && len(b) >= 4 {
				if decoded, err := hex.AppendDecode(out, b[2:4]); err == nil {
					out, b = decoded, b[3:]
					continue
				}
			}
		}
		out = append(out, c)
	}
	return out
}
