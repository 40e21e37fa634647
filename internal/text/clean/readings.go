package clean

import (
	"errors"
	"slices"
	"strings"
)

// Routers disagree on what a path means. Go's mux keeps %2F inside a segment,
// nginx decodes it and then resolves dots, chi resolves nothing, and servlet
// containers drop what follows a semicolon. Each step below is something that
// some of them do. Taking or leaving each one gives every reading of a path,
// also by two routers in a row.
var steps = []func(string) string{
	beforeFragment,
	withoutParameters,
	strings.NewReplacer(`\`, "/").Replace,
	strings.NewReplacer("%2f", "/", "%2F", "/").Replace,
	strings.NewReplacer("%5c", "/", "%5C", "/").Replace,
	strings.NewReplacer("%3b", ";", "%3B", ";").Replace,
	withoutParameters,
	strings.NewReplacer("%2e", ".", "%2E", ".").Replace,
	withSlashesMerged,
	withDotsResolved,
}

// Only a crafted path comes near these limits.
const (
	maxForms     = 128
	maxFormBytes = 1 << 20
)

// ErrTooManyReadings is the error of a path that is too costly to read in every way.
var ErrTooManyReadings = errors.New("the path can be read in too many ways")

// Readings returns what routers may take a path for, given as it was sent. Each
// is decoded and in lower case, with no final slash. A slash that stays inside
// a segment is written %2f, and an empty segment as a dot.
func Readings(sent string) ([]string, error) {
	forms := []string{rooted(sent)}
	for _, step := range steps {
		for _, form := range forms {
			if next := step(form); !slices.Contains(forms, next) {
				forms = append(forms, next)
			}
		}
		tooLong := len(forms) > 1 && len(forms)*len(sent) > maxFormBytes
		if len(forms) > maxForms || tooLong {
			return nil, ErrTooManyReadings
		}
	}
	for i, form := range forms {
		forms[i] = Segments(form)
	}
	slices.Sort(forms)
	return slices.Compact(forms), nil
}

// HasOneReading reports, without the work of [Readings], that a path has no
// reading but that of [Path]. It may miss some that have none.
func HasOneReading(sent string) bool {
	var last byte
	for i, c := range []byte(sent) {
		switch {
		case c == ';', c == '\\', c == '#', last == '/' && (c == '/' || c == '.'):
			return false
		case c == '%' && strings.ContainsAny(Unescape(sent[i:min(i+3, len(sent))]), `/\;.`):
			return false
		}
		last = c
	}
	return true
}

// Segments decodes each segment of a path apart, in the form of [Readings].
func Segments(sent string) string {
	segments := strings.Split(strings.TrimSuffix(sent, "/"), "/")
	for i, segment := range segments {
		segments[i] = strings.ReplaceAll(Unescape(segment), "/", "%2f")
		if segment == "" && i > 0 {
			segments[i] = "."
		}
	}
	if len(segments) == 1 && segments[0] == "" {
		return "/"
	}
	return strings.ToLower(strings.Join(segments, "/"))
}

func beforeFragment(p string) string {
	p, _, _ = strings.Cut(p, "#")
	return p
}

func withoutParameters(p string) string {
	segments := strings.Split(p, "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	return strings.Join(segments, "/")
}

func withSlashesMerged(p string) string {
	for strings.Contains(p, "//") {
		p = strings.ReplaceAll(p, "//", "/")
	}
	return p
}

// withDotsResolved follows RFC 3986, where .. also removes an empty segment.
func withDotsResolved(p string) string {
	var kept []string
	for segment := range strings.SplitSeq(p[1:], "/") {
		switch segment {
		case ".":
		case "..":
			kept = kept[:max(len(kept)-1, 0)]
		default:
			kept = append(kept, segment)
		}
	}
	return "/" + strings.Join(kept, "/")
}
