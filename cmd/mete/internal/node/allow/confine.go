package allow

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mete/mete/rules"
)

// Confine returns the set with each file's absolute path, or a [*rules.Error] for
// the first file or URL that the list does not allow.
func (l List) Confine(set rules.Set) (rules.Set, error) {
	var err error
	set.Lookups = slices.Clone(set.Lookups)
	for i := range set.Lookups {
		lookup := &set.Lookups[i]
		lookup.File, err = l.file(lookup.File)
		if err != nil {
			return set, fault(err, "lookups", lookup.Name, "file")
		}
		if err := l.url(lookup.URL); err != nil {
			return set, fault(err, "lookups", lookup.Name, "url")
		}
	}
	if set.JWT == nil {
		return set, nil
	}
	set.JWT = new(*set.JWT)
	if strings.Contains(set.JWT.JWKS, "://") {
		err = l.url(set.JWT.JWKS)
	} else {
		set.JWT.JWKS, err = l.file(set.JWT.JWKS)
	}
	if err != nil {
		return set, fault(err, "jwt", "jwks")
	}
	return set, nil
}

// file returns the very path that it has checked. An unset field passes.
func (l List) file(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(l.folder(), path)
	}
	path = filepath.Clean(path)
	return path, l.checkFile(path)
}

func (l List) url(text string) error {
	if text == "" {
		return nil
	}
	return l.checkURL(text)
}

func fault(cause error, path ...string) error {
	return &rules.Error{
		Path:    path,
		Problem: "stored rules cannot use this " + path[len(path)-1] + ": " + cause.Error(),
		Fix:     "name another, or start the node with --allow-source and its prefix",
	}
}
