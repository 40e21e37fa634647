package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// A secretHeader is one that mete sends the upstream, such as a provider's key.
type secretHeader struct {
	name  string
	value access.Token
}

// WithHeaders returns an upstream that gets these headers in place of the clients'
// credentials. Each text has lines of "Name: value". An error quotes none of it.
func (u Upstream) WithHeaders(texts []access.Token) (Upstream, error) {
	u.headers = nil
	for _, text := range texts {
		if !text.IsSet() { // as from a variable that is unset, which must not switch the guards off
			return u, fmt.Errorf("header %d is empty", len(u.headers)+1)
		}
		for line := range strings.Lines(text.Reveal()) {
			header, err := parseHeader(line)
			if err != nil {
				return u, fmt.Errorf("header %d %w", len(u.headers)+1, err)
			}
			u.headers = append(u.headers, header)
		}
	}
	return u, nil
}

// framing are the headers that net/http writes itself.
var framing = []string{"Host", "Connection", "Content-Length", "Transfer-Encoding", "Trailer", "Te", "Upgrade"}

func parseHeader(line string) (secretHeader, error) {
	name, value, hasColon := strings.Cut(strings.TrimSpace(line), ":")
	header := secretHeader{http.CanonicalHeaderKey(name), access.NewToken(value)}
	switch {
	case !hasColon || !httpguts.ValidHeaderFieldName(name):
		return header, errors.New("is not like 'Authorization: Bearer KEY'")
	case !header.value.IsSet():
		return header, errors.New("has no value")
	case !httpguts.ValidHeaderFieldValue(value):
		return header, errors.New("has a control character in its value")
	case slices.Contains(framing, header.name):
		return header, fmt.Errorf("is %s, which mete sets itself", header.name)
	}
	return header, nil
}

// holdsKey reports whether requests go upstream on mete's own credentials.
func (u *Upstream) holdsKey() bool { return len(u.headers) > 0 }

// These have a client's credentials whatever the rules read, or choose the account
// that a key is billed to.
var (
	credentialHeaders = []string{
		"Authorization", "Proxy-Authorization", "Cookie", "X-Api-Key", "Api-Key", "X-Goog-Api-Key",
		"Openai-Organization", "Openai-Project", "X-Goog-User-Project",
		"Referer", // a page's address may have a key
	}
	credentialParameters = []string{"key", "$key", "api_key", "api-key", "access_token"}
)

// actAsClient makes an outgoing request mete's own: it has the upstream's Host and
// mete's headers, and nothing that says who sent it.
func (u *Upstream) actAsClient(out *http.Request, rules *policy.Policy) {
	out.Host = ""
	out.Trailer = nil
	for name := range out.Header {
		usual := usualName(name)
		isOwn := slices.ContainsFunc(u.headers, func(h secretHeader) bool { return usualName(h.name) == usual })
		isCredential := slices.Contains(credentialHeaders, usual) || verifiesHeader(rules, usual)
		if isOwn || isCredential || usual == "Via" {
			delete(out.Header, name)
		}
	}
	for _, h := range u.headers {
		out.Header.Add(h.name, h.value.Reveal())
	}
	if out.URL.RawQuery != "" {
		out.URL.RawQuery = withoutCredentials(out.URL.RawQuery, rules)
	}
}

// usualName returns a canonical name as a server that follows CGI reads it.
func usualName(name string) string {
	return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
}

func verifiesHeader(rules *policy.Policy, usual string) bool {
	isIt := func(name string) bool { return usualName(name) == usual }
	return slices.ContainsFunc(rules.Verifiers, func(v policy.Verifier) bool {
		by := &rules.Attributes[v.By]
		return by.From == policy.FromHeader && (isIt(by.Field) || slices.ContainsFunc(by.OrHeaders, isIt))
	})
}

func verifiesParameter(rules *policy.Policy, name string) bool {
	return slices.ContainsFunc(rules.Verifiers, func(v policy.Verifier) bool {
		by := &rules.Attributes[v.By]
		return by.From == policy.FromQuery && by.Field == name
	})
}

// withoutCredentials keeps the other parameters as they were sent. ReverseProxy has
// already dropped any with a semicolon.
func withoutCredentials(query string, rules *policy.Policy) string {
	kept := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name = clean.Unescape(strings.ReplaceAll(name, "+", " "))
		return slices.Contains(credentialParameters, strings.ToLower(name)) || verifiesParameter(rules, name)
	})
	return strings.Join(kept, "&")
}
