package engine

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"

	"github.com/mete/mete/internal/engine/policy"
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
	if r.policy.Attributes[policy.AttrPath].Used {
		m.Path = cmp.Or(sentPath(hr.URL), "/")
	}
	r.identify(&m, func(name string) []string { return hr.Header[name] })
	if r.policy.Attributes[policy.AttrMethod].Matched {
		r.unreadHeader = hr.Header
	}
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
	r.identify(m, headers)
	if r.policy.Attributes[policy.AttrMethod].Matched {
		r.readMethodHeaders(headers)
	}
}

// identify reads all but the headers that override the method.
func (r *Request) identify(m *Message, headers Headers) {
	p := r.policy
	r.unverify()
	r.setPeer(m.Peer, headers)
	r.preflight = p.AnyRequires && looksLikePreflight(m, headers)
	if p.Attributes[policy.AttrMethod].Used && m.Method != "" {
		r.put(policy.AttrMethod, p.Canonical(policy.AttrMethod, m.Method))
	}
	if p.Attributes[policy.AttrMethod].Matched {
		r.readMethodParameter(m.Query)
	}
	if p.Attributes[policy.AttrHost].Used {
		r.put(policy.AttrHost, clean.Host(m.Host))
	}
	if p.Attributes[policy.AttrPath].Used && m.Path != "" {
		r.setPath(m.Path)
	}
	for attr := policy.BuiltIns; attr < len(p.Attributes); attr++ {
		if p.Attributes[attr].Used {
			r.readDeclared(attr, m, headers)
		}
	}
}

func (r *Request) readDeclared(attr int, m *Message, headers Headers) {
	switch a := &r.policy.Attributes[attr]; a.From {
	case policy.FromHeader:
		r.setRepeated(attr, firstHeader(a, headers))
	case policy.FromQuery:
		var room [2]string
		r.setRepeated(attr, clean.AppendParameter(room[:0], m.Query, a.Field))
	case policy.FromCookie:
		if text := clean.Cookie(headers("Cookie"), a.Field); text != "" {
			r.put(attr, text)
		}
	case policy.FromCaller: // see Set
	case policy.FromJWT, policy.FromLookup: // see verify.go
	}
}

// setRepeated takes the first value, and the rest as other readings.
func (r *Request) setRepeated(attr int, texts []string) {
	for i, text := range texts {
		text = r.policy.Canonical(attr, text)
		if i > 0 {
			r.addReading(attr, text)
		} else if text != "" {
			r.put(attr, text)
		}
	}
}

// setTarget sets path from a whole request target.
func (r *Request) setTarget(target string) {
	sent, query := clean.SplitTarget(target)
	r.dropDoubt(policy.AttrPath)
	r.setPath(sent)
	if r.policy.Attributes[policy.AttrMethod].Matched {
		r.readMethodParameter(query)
	}
}

func (r *Request) setPath(sent string) {
	if clean.IsPlain(sent) {
		r.put(policy.AttrPath, sent)
		return
	}
	own, _, _ := strings.Cut(sent, "#")
	r.put(policy.AttrPath, clean.Path(clean.Unescape(own)))
	if !r.policy.Attributes[policy.AttrPath].Matched || clean.HasOneReading(sent) {
		return
	}
	readings, err := clean.Readings(sent)
	if err != nil {
		r.fault = policy.Invalid(err.Error())
	}
	for _, text := range readings {
		r.addReading(policy.AttrPath, text)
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

// readPendingHeader does so for the header that [Request.SetHTTP] put off.
func (r *Request) readPendingHeader() {
	if header := r.unreadHeader; header != nil {
		r.unreadHeader = nil
		r.readMethodHeaders(func(name string) []string { return header[name] })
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
		method = strings.TrimSpace(method)
		if method != "" {
			r.addReading(policy.AttrMethod, strings.ToUpper(method))
		}
	}
}
