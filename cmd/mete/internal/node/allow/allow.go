// Package allow holds the files and URLs that rules from Redis may name.
package allow

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mete/mete/internal/identity"
)

// A List is the prefixes that --allow-source gives. The zero List allows nothing.
type List struct {
	paths []string // absolute
	urls  []*url.URL
}

// Parse reads prefixes: each is a URL, a folder or a file.
func Parse(prefixes []string) (List, error) {
	var l List
	for _, prefix := range prefixes {
		if err := l.add(prefix); err != nil {
			return List{}, err
		}
	}
	return l, nil
}

func (l *List) add(prefix string) error {
	if prefix == "" {
		return errors.New("need a URL, a folder or a file")
	}
	if !strings.Contains(prefix, "://") {
		path, err := filepath.Abs(prefix)
		l.paths = append(l.paths, path)
		return err
	}
	u, plain := parsePlain(prefix)
	if !plain || u.RawQuery != "" {
		return errors.New("a URL must be http or https, with a plain path and no user or query")
	}
	l.urls = append(l.urls, u)
	return nil
}

// folder returns what relative paths are relative to: the first path, or "".
func (l List) folder() string { return cmp.Or(l.paths...) }

var errOutside = errors.New("it is not under any --allow-source of this node")

// checkURL returns an error unless the URL is under a prefix. It never quotes it.
func (l List) checkURL(text string) error {
	u, plain := parsePlain(text)
	if !plain {
		return errors.New(`it has a user, or "..", ";" or an escape in its path`)
	}
	covers := func(prefix *url.URL) bool {
		return origin(prefix) == origin(u) && strings.HasPrefix(u.Path+"/", strings.TrimSuffix(prefix.Path, "/")+"/")
	}
	if !slices.ContainsFunc(l.urls, covers) {
		return errOutside
	}
	return nil
}

// parsePlain takes only a URL whose path every server reads in the same way.
func parsePlain(text string) (u *url.URL, plain bool) {
	u, err := url.Parse(text)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" || u.User != nil {
		return nil, false
	}
	path := u.EscapedPath() // in which a backslash is an escape
	return u, !strings.ContainsAny(path, "%;") && !strings.Contains(path, "..")
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func origin(u *url.URL) [3]string {
	return [3]string{u.Scheme, strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme])}
}

// checkFile returns an error unless an absolute path is under a prefix, both as
// it is written and where its links lead.
func (l List) checkFile(path string) error {
	_, _, err := l.resolve(path)
	return err
}

// resolve returns where a path leads, and the prefix that has it. Neither has a link.
func (l List) resolve(path string) (prefix, target string, err error) {
	// The text comes first, so that no error tells which other files exist.
	if !slices.ContainsFunc(l.paths, func(prefix string) bool { return isUnder(prefix, path) }) {
		return "", "", errOutside
	}
	target, err = filepath.EvalSymlinks(path)
	if err != nil {
		return "", "", err
	}
	for _, prefix := range l.paths {
		resolved, err := filepath.EvalSymlinks(prefix)
		if err == nil && isUnder(resolved, target) {
			return resolved, target, nil
		}
	}
	return "", "", fmt.Errorf("it leads through a link, and %w", errOutside)
}

// open follows no link out of the prefix, even one that appears after the check.
func (l List) open(path string) (*os.File, error) {
	prefix, target, err := l.resolve(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if prefix == target { // the prefix is a file
		prefix = filepath.Dir(prefix)
	}
	name, err := filepath.Rel(prefix, target)
	if err != nil {
		return nil, err
	}
	return os.OpenInRoot(prefix, name)
}

// Bounds holds sources to the list for as long as they are followed.
func (l List) Bounds() identity.Bounds {
	return identity.Bounds{AllowURL: l.checkURL, OpenFile: l.open}
}

func isUnder(prefix, path string) bool {
	rest, err := filepath.Rel(prefix, path)
	return err == nil && filepath.IsLocal(rest)
}
