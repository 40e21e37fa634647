package rulestore

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// An ID names a version. The number alone would not: it starts again when Redis
// loses its data.
type ID struct {
	Number int64
	Digest string // the first 12 digits of the text's SHA-256
}

func (id ID) String() string { return fmt.Sprintf("%d (%s)", id.Number, id.Digest) }

// Is reports whether name is the version's number or its digest.
func (id ID) Is(name string) bool {
	return name == id.Digest || name == strconv.FormatInt(id.Number, 10)
}

var idPattern = regexp.MustCompile(`^([1-9]\d{0,17}) \(([0-9a-f]{12})\)$`)

func parseID(text string) (ID, bool) {
	parts := idPattern.FindStringSubmatch(text)
	if parts == nil {
		return ID{}, false
	}
	number, err := strconv.ParseInt(parts[1], 10, 64)
	return ID{number, parts[2]}, err == nil
}

// A Version is a rule file as it was pushed.
type Version struct {
	ID
	Text string
}

func newVersion(number int64, text string) Version {
	sum := sha256.Sum256([]byte(text))
	return Version{ID{number, fmt.Sprintf("%x", sum[:6])}, text}
}

const (
	stamp         = "# mete rules version "
	byteOrderMark = "\uFEFF"
)

// Stamped returns the text below a comment that names the version.
func (v Version) Stamped() string {
	mark, text := cutMark(v.Text)
	return mark + stamp + v.String() + "\n" + text
}

// Unstamp undoes [Version.Stamped], for a file that may have been edited since.
// Without a stamp, the ID is zero.
func Unstamp(file string) Version {
	mark, text := cutMark(file)
	first, rest, _ := strings.Cut(text, "\n")
	name, stamped := strings.CutPrefix(strings.TrimSpace(first), stamp)
	if id, ok := parseID(name); stamped && ok {
		return Version{id, mark + rest}
	}
	return Version{Text: file}
}

// cutMark splits off a byte order mark, which has to stay first.
func cutMark(text string) (mark, rest string) {
	rest = strings.TrimPrefix(text, byteOrderMark)
	return text[:len(text)-len(rest)], rest
}
