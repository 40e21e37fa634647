package accesslog

import (
	"bytes"
	"slices"
)

// setClient takes an address, a name, or a forwarded-for list. The last of a
// list is the nearest, and the only one that a client cannot forge.
func (p *parser) setClient(client []byte) error {
	for i, c := range slices.Backward(client) {
		if c < ' ' {
			return errControl
		}
		if c == ',' {
			p.setHeader(p.forwarded, client[:i])
			client = bytes.TrimSpace(client[i+1:])
			break
		}
	}
	p.client = orNothing(client)
	if len(p.client) > 0 {
		p.has |= HasClient
	}
	return nil
}

func (p *parser) setHost(host []byte) {
	p.host = orNothing(host)
	p.has |= HasHost
}

func (p *parser) setHeader(index int, value []byte) {
	if index != notKept && string(value) != "REDACTED" {
		p.headers[index] = header{value: orNothing(value), logged: true}
	}
}

// setRequest takes a request line, or what servers log in its place: dashes, or
// the first bytes of another protocol. It returns the host of an absolute URL.
func (p *parser) setRequest(request []byte) (host []byte) {
	method, target, _ := bytes.Cut(request, []byte(" "))
	if before, protocol, _ := bytes.CutLast(target, []byte(" ")); bytes.HasPrefix(protocol, []byte("HTTP/")) {
		target = before
	}
	isMethod := len(method) > 0 && method[0] >= 'A' && bytes.IndexByte(method, '\\') < 0
	if !isMethod {
		method, target = nil, nil
	}
	return p.setTarget(method, bytes.TrimSpace(target))
}

func (p *parser) setTarget(method, target []byte) (host []byte) {
	p.has |= HasTarget
	if len(orNothing(target)) == 0 {
		return nil
	}
	if target[0] != '/' {
		host, target = cutHost(target)
	}
	p.method = method
	p.target = target
	return host
}

// cutHost splits an absolute URL. Any other target has no host, and stays as it is.
func cutHost(target []byte) (host, path []byte) {
	_, rest, absolute := bytes.Cut(target, []byte("://"))
	if !absolute {
		return nil, target
	}
	end := bytes.IndexAny(rest, "/?")
	if end < 0 {
		end = len(rest)
	}
	path = rest[end:]
	if !bytes.HasPrefix(path, []byte("/")) {
		path = append([]byte("/"), path...)
	}
	return rest[:end], path
}

// setStatus takes three digits, or the 0 or dash of a request with no response.
func (p *parser) setStatus(b []byte) bool {
	p.has |= HasStatus
	if len(b) == 3 && isDigit(b[0]) && isDigit(b[1]) && isDigit(b[2]) {
		p.status = int(b[0]-'0')*100 + int(b[1]-'0')*10 + int(b[2]-'0')
		return true
	}
	return string(b) == "0" || string(b) == "-"
}
