package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mete/mete/internal/text/clean"
)

// Upstream says where the application is, and what only mete may send it.
type Upstream struct {
	scheme, host string
	// path goes before each request's, and has no final slash. rawPath has its escapes.
	path, rawPath string
	headers       []secretHeader
}

// UnmarshalText reads a URL such as http://127.0.0.1:3000 or https://example.com/api.
func (u *Upstream) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	isHTTP := err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
	if !isHTTP || parsed.Hostname() == "" {
		return errors.New("need an http or https URL, such as http://127.0.0.1:3000")
	}
	rawPath := strings.TrimSuffix(parsed.EscapedPath(), "/")
	read := Upstream{scheme: parsed.Scheme, host: parsed.Host, path: clean.Unescape(rawPath), rawPath: rawPath}
	if parsed.User != nil || parsed.RawQuery != "" || parsed.Fragment != "" {
		return fmt.Errorf("the URL takes no user, query or fragment; use %s", read)
	}
	readings, err := clean.Readings(rawPath + "/page")
	if err != nil || len(readings) > 1 {
		return errors.New(`routers differ on what this path means; write it without "..", "//", ";" or escaped slashes`)
	}
	*u = read
	return nil
}

func (u Upstream) String() string { return u.scheme + "://" + u.host + u.rawPath }

// aim turns a request's URL into the upstream's.
func (u *Upstream) aim(target *url.URL) {
	target.Scheme = u.scheme
	target.Host = u.host
	target.User = nil
	if u.path != "" {
		target.RawPath = u.rawPath + cmp.Or(target.EscapedPath(), "/")
		target.Path = u.path + cmp.Or(target.Path, "/")
	}
}

// contains reports whether a request stays under the upstream's path. No ".." may
// pass, even one that comes back: in /../api/x the rules would see another page
// than the upstream does.
func (u *Upstream) contains(target *url.URL) bool {
	if u.path == "" {
		return true
	}
	sent := cmp.Or(target.EscapedPath(), "/")
	// The decoded path is what a gateway before the application may pass on.
	return sent[0] == '/' && !mayClimb(sent) && !mayClimb(target.Path)
}

// mayClimb reports whether any router could find ".." among the path's segments.
func mayClimb(path string) bool {
	if clean.HasOneReading(path) {
		return false
	}
	readings, err := clean.Readings(path)
	climbs := func(reading string) bool { return strings.Contains(reading+"/", "/../") }
	return err != nil || slices.ContainsFunc(readings, climbs)
}
