package match

import (
	"path"
	"regexp"
	"strings"

	"github.com/mete/mete/internal/text/clean"
)

// As in Go's mux, {name} is one segment and {name...} is all the rest.
var (
	oneSegment = regexp.MustCompile(`\{[a-z_][\w-]*\}`)
	allTheRest = regexp.MustCompile(`\{[a-z_][\w-]*\.\.\.\}`)
)

// Paths gives a path in a match the forms that requests' paths have.
func Paths(text string) []Pattern {
	forms := []string{strings.ToLower(path.Clean(clean.Unescape(text)))}
	// Some routers keep an escaped slash inside its segment.
	if whole := clean.Segments(path.Clean(text)); whole != forms[0] {
		forms = append(forms, whole)
	}
	var patterns []Pattern
	for _, form := range forms {
		form = allTheRest.ReplaceAllString(form, "*")
		// A request for /v1/ loses its slash, and must still fit /v1/*.
		if parent, ok := strings.CutSuffix(form, "/*"); ok && parent != "" {
			patterns = append(patterns, pathPattern(parent))
		}
		patterns = append(patterns, pathPattern(form))
	}
	return patterns
}

func pathPattern(text string) Pattern {
	literals := oneSegment.Split(text, -1)
	p := Glob(strings.Join(literals, "*"))
	if len(literals) == 1 {
		return p
	}
	for i, literal := range literals {
		literals[i] = strings.ReplaceAll(regexp.QuoteMeta(literal), `\*`, ".*")
	}
	p.segments = regexp.MustCompile("(?s)^" + strings.Join(literals, "[^/]+") + "$")
	return p
}
