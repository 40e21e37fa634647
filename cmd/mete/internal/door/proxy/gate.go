package proxy

import (
	"errors"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mete/mete/cmd/mete/internal/door/llm"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// A denial is the answer to a request that may not reach the upstream, whatever the
// rules would say. So it holds under --shadow too.
type denial struct {
	status  int
	code    codes.Code // for a gRPC call
	message string
}

var (
	unverified = &denial{http.StatusUnauthorized, codes.Unauthenticated, "the credential is missing or unknown"}
	undecided  = &denial{http.StatusServiceUnavailable, codes.Unavailable, "the credential could not be checked"}
	traced     = &denial{http.StatusForbidden, codes.PermissionDenied, "TRACE is not passed on"}
	notMetered = &denial{
		http.StatusForbidden, codes.PermissionDenied, "only model calls, token counting and model lists are passed on",
	}
	outside = &denial{http.StatusBadRequest, codes.InvalidArgument, `the path must start with "/" and have no ".."`}
)

// CheckRules says whether the rules in force can guard the upstream's headers. After
// [New], the engine takes no others that cannot.
func (p *Proxy) CheckRules() error {
	if !p.upstream.holdsKey() {
		return nil
	}
	return (*core.Engine)(p.engine).Policy().CheckVerifier()
}

// gate returns why the request is denied, or nil.
func (p *Proxy) gate(r *http.Request) *denial {
	if p.upstream.holdsKey() {
		if d := p.guardKey(r); d != nil {
			return d
		}
	}
	if !p.upstream.contains(r.URL) {
		return outside
	}
	return nil
}

// guardKey says who may use mete's credentials, and for what.
func (p *Proxy) guardKey(r *http.Request) *denial {
	req := (*core.Engine)(p.engine).NewRequest(rules.ViaHTTP)
	defer req.Release()
	req.SetHTTP(r)
	verified, err := req.Identify(r.Context())
	switch {
	case errors.Is(err, core.ErrIdentity):
		p.warnings.Warn("cannot decide", err)
		return undecided
	case !verified:
		return unverified
	case req.NamesLLM() && !isKnownCall(r):
		return notMetered
	}
	for _, method := range methodsOf(r) {
		if method == http.MethodTrace { // its response would have the key
			return traced
		}
	}
	return nil
}

func (p *Proxy) hasLLMRules() bool { return (*core.Engine)(p.engine).Policy().LLM.Named }

// isKnownCall reports whether every reading of the request is the same call of an API.
func isKnownCall(r *http.Request) bool {
	api, kind := llm.Route(r.Method, r.URL.Path)
	if kind == llm.Unknown || isGRPC(r.Header) || mayClimb(r.URL.Path) {
		return false
	}
	for _, method := range methodsOf(r) {
		if method != r.Method {
			return false
		}
	}
	sent := r.URL.EscapedPath()
	if clean.HasOneReading(sent) {
		return true
	}
	readings, err := clean.Readings(sent)
	if err != nil {
		return false
	}
	for _, path := range readings {
		otherAPI, otherKind := llm.Route(r.Method, path)
		if otherAPI != api || otherKind != kind {
			return false
		}
	}
	return true
}

// methodsOf returns the request's method, and those that it asks for in its place.
func methodsOf(r *http.Request) []string {
	lists := clean.AppendParameter([]string{r.Method}, r.URL.RawQuery, "_method")
	lists = clean.AppendParameter(lists, r.URL.RawQuery, "$httpMethod") // Google's
	for _, name := range clean.MethodHeaders {
		lists = append(lists, r.Header[name]...)
	}
	return strings.Fields(strings.ToUpper(strings.ReplaceAll(strings.Join(lists, " "), ",", " ")))
}

// deny answers in the terms that the client reads.
func (p *Proxy) deny(w http.ResponseWriter, r *http.Request, d *denial) {
	h := w.Header()
	isPreflight := header.AllowOrigin(h, r.Method, r.Header, p.engine)
	if d == unverified {
		h.Set("WWW-Authenticate", "Bearer")
	}
	switch {
	case isPreflight:
		w.WriteHeader(http.StatusNoContent)
	case isGRPC(r.Header):
		writeTrailersOnly(w, status.New(d.code, d.message))
	case p.hasLLMRules():
		p.writeLLMError(w, r, d.status, d.message)
	default:
		http.Error(w, http.StatusText(d.status)+": "+d.message+".", d.status)
	}
}
