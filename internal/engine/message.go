package engine

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/mete/mete/internal/text/clean"
)

// A Message is a client's request as it arrived, over HTTP or gRPC, or as a log
// recorded it.
type Message struct {
	// Peer is the connection's other end, with or without a port.
	Peer         string
	Method, Host string
	// Path and Query are as they were sent, with their escapes. A request that
	// the server could not read has no Method or Path.
	Path, Query string
}

// Headers returns the lines of a header, given its canonical name.
type Headers func(name string) []string

// SetHTTP sets ip, method, host, path and the attributes that are declared
// from headers, query parameters and cookies. An empty value is absent.
func (r *Request) SetHTTP(hr *http.Request) {
	m := Message{Peer: hr.RemoteAddr, Method: hr.Method, Host: hr.Host, Query: hr.URL.RawQuery}
	if r.policy.used[attrPath] {
		m.Path = cmp.Or(sentPath(hr.URL), "/")
	}
	r.SetMessage(&m, func(name string) []string { return hr.Header[name] })
}

func sentPath(u *url.URL) string {
	switch {
	case u.RawPath == "" && strings.IndexByte(u.Path, '%') < 0 && strings.IndexByte(u.Path, '#') < 0:
		return u.Path // escaping it would change no reading
	case u.RawPath != "" && clean.Unescape(u.RawPath) == u.Path:
		return strings.ReplaceAll(u.RawPath, "#", "%23") // net/http sees no fragment
	}
	return u.EscapedPath()
}

// SetMessage is [Request.SetHTTP] for any door. It reads only what the rules need.
func (r *Request) SetMessage(m *Message, headers Headers) {
	p := r.policy
	r.setPeer(m.Peer, headers)
	if p.used[attrMethod] && m.Method != "" {
		r.put(attrMethod, p.canonical(attrMethod, m.Method))
	}
	if p.matched[attrMethod] {
		r.readMethodHeaders(headers)
		r.readMethodParameter(m.Query)
	}
	if p.used[attrHost] {
		r.put(attrHost, clean.Host(m.Host))
	}
	if p.used[attrPath] && m.Path != "" {
		r.setPath(m.Path)
	}
	for attr := builtIns; attr < len(p.attrs); attr++ {
		if p.used[attr] {
			r.readDeclared(attr, m, headers)
		}
	}
}

// Has reports whether the attribute has a value.
func (r *Request) Has(name string) bool {
	attr, declared := r.policy.numbers[name]
	return declared && r.values[attr].present
}

// Reads reports whether any rule reads the attribute.
func (r *Request) Reads(name string) bool {
	attr, declared := r.policy.numbers[name]
	return declared && r.policy.used[attr]
}

func (r *Request) readDeclared(attr int, m *Message, headers Headers) {
	switch a := &r.policy.attrs[attr]; a.From {
	case FromHeader:
		r.setRepeated(attr, headers(a.Field))
	case FromQuery:
		var room [2]string
		r.setRepeated(attr, clean.AppendParameter(room[:0], m.Query, a.Field))
	case FromCookie:
		if text := clean.Cookie(headers("Cookie"), a.Field); text != "" {
			r.put(attr, text)
		}
	case FromCaller:
	}
}

// setRepeated takes the first value, and the rest as other readings.
func (r *Request) setRepeated(attr int, texts []string) {
	for i, text := range texts {
		text = r.policy.canonical(attr, text)
		if i > 0 {
			r.addReading(attr, text)
		} else if text != "" {
			r.put(attr, text)
		}
	}
}

// canonical gives one form to the spellings that applications take for one value.
func (p *policy) canonical(attr int, text string) string {
	switch attr {
	case attrMethod:
		return strings.ToUpper(text)
	case attrHost:
		return clean.Host(text)
	case attrPath:
		return clean.Target(text)
	}
	switch a := &p.attrs[attr]; {
	case a.From == FromCaller: // Envoy passes a header on as it was sent
		return clean.Bearer(text)
	case a.From == FromCookie:
		return clean.Unescape(text)
	case a.From == FromHeader && (a.Field == "Authorization" || a.Field == "Proxy-Authorization"):
		return clean.Credentials(text)
	}
	return text
}

// setTarget sets path from a whole request target.
func (r *Request) setTarget(target string) {
	sent, query := clean.SplitTarget(target)
	r.dropDoubt(attrPath)
	r.setPath(sent)
	if r.policy.matched[attrMethod] {
		r.readMethodParameter(query)
	}
}

func (r *Request) setPath(sent string) {
	if clean.IsPlain(sent) {
		r.put(attrPath, sent)
		return
	}
	own, _, _ := strings.Cut(sent, "#")
	r.put(attrPath, clean.Path(clean.Unescape(own)))
	if !r.policy.matched[attrPath] || clean.HasOneReading(sent) {
		return
	}
	readings, err := clean.Readings(sent)
	if err != nil {
		r.fault = invalid(err.Error())
	}
	for _, text := range readings {
		r.addReading(attrPath, text)
	}
}

// readMethodHeaders notes the methods that frameworks let a client ask for in
// place of the real one.
func (r *Request) readMethodHeaders(headers Headers) {
	for _, name := range clean.MethodHeaders {
		for _, line := range headers(name) {
			r.addMethod(line)
		}
	}
}

func (r *Request) readMethodParameter(query string) {
	if query == "" {
		return
	}
	for _, text := range clean.AppendParameter(nil, query, "_method") {
		r.addMethod(text)
	}
}

// addMethod takes a list, since a proxy may have joined a header's lines.
func (r *Request) addMethod(list string) {
	for method := range strings.SplitSeq(list, ",") {
		if method = strings.TrimSpace(method); method != "" {
			r.addReading(attrMethod, strings.ToUpper(method))
		}
	}
}
