package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fastjson"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// MaxLine is the length of the longest line that can be read. It has room for
// the largest take and its time.
const MaxLine = 2 * wire.MaxBody

var (
	errLong    = fmt.Errorf("longer than %d KiB", MaxLine>>10)
	errControl = errors.New("a control character in the client")
	errReturn  = errors.New("a carriage return inside the line; end lines with LF or CRLF")

	// These lines are no requests, and no faults either.
	errBlank = errors.New("blank")
	errOther = errors.New("a server's own message, not an entry of its access log")
)

// colour matches what grep, or a logger on a terminal, puts around text. The
// formats escape a client's own control characters.
var colour = regexp.MustCompile(`\x1b\[[0-9;:]*[mK]`)

// entry is a [Request] that still points into its line.
type entry struct {
	unixMicro                    int64
	duration                     time.Duration
	take                         *wire.Take
	takeSize                     int // of the line, a copy of which the take holds
	client, method, target, host []byte
	status                       int
	has                          Fields
	headers                      []header // as in Options.Headers
}

type header struct {
	value  []byte
	logged bool
}

// parser reads a line of any format into its entry.
type parser struct {
	entry
	// Indexes in headers, or -1.
	referer, agent, forwarded, requestID int

	stamps                stampParser
	takes                 wire.Parser
	json                  fastjson.Parser
	nginx, caddy, traefik schema
	mapped                bool // the user named some fields
}

func newParser(options Options) (*parser, error) {
	if err := CheckFields(options.Fields); err != nil {
		return nil, err
	}
	index := func(name string) int {
		return slices.IndexFunc(options.Headers, func(h string) bool { return strings.EqualFold(h, name) })
	}
	p := &parser{referer: index("Referer"), agent: index("User-Agent"), forwarded: index("X-Forwarded-For"), requestID: index("X-Request-Id")}
	p.headers, p.mapped = make([]header, len(options.Headers)), len(options.Fields) > 0
	p.nginx, p.caddy, p.traefik = nginxLayout.schema(options), caddyLayout.schema(options), traefikLayout.schema(options)
	return p, nil
}

func (p *parser) parse(line []byte) error {
	if len(line) > MaxLine {
		return errLong
	}
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = colour.ReplaceAll(line, nil)
	}
	// Files that were joined have their byte order marks in the middle, and one
	// that was emptied under its writer begins with zeros.
	line = bytes.TrimPrefix(bytes.TrimLeft(line, "\x00"), []byte("\uFEFF"))
	err := p.parseTrimmed(bytes.TrimSpace(line))
	// Text copied from a page has no-break spaces.
	if err != nil && bytes.Contains(line, []byte("\u00a0")) {
		err = p.parseTrimmed(bytes.TrimSpace(bytes.ReplaceAll(line, []byte("\u00a0"), []byte(" "))))
	}
	return err
}

func (p *parser) parseTrimmed(line []byte) (err error) {
	clear(p.headers)
	p.entry = entry{headers: p.headers}
	switch {
	case len(line) == 0 || len(line) == 1 && (line[0] == '[' || line[0] == ']'):
		return errBlank
	case bytes.IndexByte(line, '\r') >= 0:
		return errReturn
	case line[0] == '{':
		err = p.parseJSON(line)
	case line[0] == '[' && len(line) > 5 && line[5] == '-':
		err = p.parseEnvoy(line)
	case isALB(line):
		err = p.parseALB(line)
	default:
		err = p.parseCommon(line)
	}
	if err == nil && (p.unixMicro < 0 || p.unixMicro >= endOfTime) {
		return errEra
	}
	return err
}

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
	if p.client = orNothing(client); len(p.client) > 0 {
		p.has |= HasClient
	}
	return nil
}

func (p *parser) setHost(host []byte) { p.host, p.has = orNothing(host), p.has|HasHost }

func (p *parser) setHeader(index int, value []byte) {
	if index >= 0 && string(value) != "REDACTED" {
		p.headers[index] = header{orNothing(value), true}
	}
}

// setRequest takes a request line, or what servers log in its place: dashes, or
// the first bytes of another protocol. It returns the host of an absolute URL.
func (p *parser) setRequest(request []byte) (host []byte) {
	method, target, _ := bytes.Cut(request, []byte(" "))
	if before, protocol, _ := bytes.CutLast(target, []byte(" ")); bytes.HasPrefix(protocol, []byte("HTTP/")) {
		target = before
	}
	if len(method) == 0 || method[0] < 'A' || bytes.IndexByte(method, '\\') >= 0 {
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
		if _, rest, absolute := bytes.Cut(target, []byte("://")); absolute {
			end := len(rest)
			if i := bytes.IndexAny(rest, "/?"); i >= 0 {
				end = i
			}
			host, target = rest[:end], append([]byte("/"), bytes.TrimPrefix(rest[end:], []byte("/"))...)
		}
	}
	p.method, p.target = method, target
	return host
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

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// orNothing drops the dash that stands for an absent value.
func orNothing(b []byte) []byte {
	if string(b) == "-" {
		return nil
	}
	return b
}

// word cuts b at its first space.
func word(b []byte) (first, rest []byte) {
	first, rest, _ = bytes.Cut(b, []byte(" "))
	return first, rest
}
