package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/url"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/words"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

// WriteAttributes says where each attribute of a valid set comes from. read has
// the figures of the lookups' files.
func WriteAttributes(w io.Writer, set rules.Set, read []core.SourceStats) error {
	if len(set.Attributes) == 0 {
		return nil
	}
	out := bufio.NewWriter(w)
	line := func(label, text string) { fmt.Fprintf(out, "  %-11s %s\n", show(label), hint.Printable(text)) }
	fmt.Fprint(out, "\nAttributes:\n")
	for _, a := range set.Attributes {
		line(a.Name, Origin(set, a))
	}
	if set.JWT != nil || len(set.Lookups) > 0 {
		fmt.Fprint(out, "\nSources:\n")
	}
	if set.JWT != nil {
		line("jwt", tokens(set.JWT))
	}
	for _, l := range set.Lookups {
		line(l.Name, lookup(l, read))
	}
	return out.Flush()
}

// Origin says where an attribute comes from.
func Origin(set rules.Set, a rules.Attribute) string {
	switch a.From {
	case rules.FromCaller:
		return "the caller"
	case rules.FromHeader:
		return "the header " + strings.Join(inspect.Headers(a), ", or else ")
	case rules.FromJWT:
		return "the claim " + a.Field + " of a verified token"
	case rules.FromLookup:
		return "the lookup " + a.Field + ", by " + inspect.Input(set, a)
	default:
		return fmt.Sprintf("the %s %s", a.From, a.Field)
	}
}

func tokens(j *rules.JWT) string {
	text := "the token in " + cmp.Or(j.Token, "Authorization")
	if j.Issuer != "" {
		text += ", from " + j.Issuer
	}
	if j.Audience != "" {
		text += ", for " + j.Audience
	}
	switch {
	case j.JWKS == "":
		return text + "; the secret in " + j.SecretEnv + ", which was not read"
	case strings.Contains(j.JWKS, "://"):
		return text + "; the keys at " + uncalled(j.JWKS)
	}
	return text + "; the keys in " + j.JWKS
}

func lookup(l rules.Lookup, read []core.SourceStats) string {
	if l.File == "" {
		return uncalled(l.URL)
	}
	for _, stats := range read {
		if stats.Name == l.Name {
			return words.Plural(int64(stats.Rows), "row") + " in " + l.File
		}
	}
	return l.File + ", which was not read, as no rule uses it"
}

// uncalled leaves out the parts of a URL that may be secret.
func uncalled(text string) string {
	shown := "a URL"
	if u, err := url.Parse(text); err == nil {
		shown = u.Scheme + "://" + u.Host + u.Path
	}
	return shown + ", which was not called"
}
