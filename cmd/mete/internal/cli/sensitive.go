package cli

import (
	"strconv"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/door/access"
)

const (
	mask = "xxxxx" // as url.URL.Redacted writes it, and valid anywhere in a URL
)

// Sensitive is an argument that may hold a secret, such as a URL with a
// password. It prints with the secret masked.
type Sensitive string

// Reveal returns the argument as it was given.
func (s Sensitive) Reveal() string { return string(s) }

// String masks a URL's user and password, and whatever follows password=,
// token=, upstream-header= or the start of a PEM block.
func (s Sensitive) String() string {
	// url.Parse would not do: a URL that it refuses is the one that gets printed.
	text := string(s)
	scheme, rest, isURL := strings.Cut(text, "://")
	_, host, hasUser := strings.CutLast(rest, "@")
	if isURL && hasUser {
		text = scheme + "://" + mask + "@" + host
	}
	for _, marker := range []string{"password=", "token=", "upstream-header=", access.PEMStart} {
		text = maskAfter(text, marker)
	}
	return text
}

// GoString masks the secret under %#v too.
func (s Sensitive) GoString() string { return strconv.Quote(s.String()) }

// maskAfter masks all that follows marker, in any case of letters.
func maskAfter(text, marker string) string {
	for end := len(marker); end < len(text); end++ {
		if strings.EqualFold(text[end-len(marker):end], marker) {
			return text[:end] + mask
		}
	}
	return text
}

// hasSecret reports whether printing s leaves anything out.
func (s Sensitive) hasSecret() bool { return s.String() != s.Reveal() }
