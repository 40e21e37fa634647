// Package hint words the parts of a message that show a user's text or point to a fix.
package hint

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	maxQuoted = 60
	maxListed = 20
)

// Quote makes a user's text short, and safe to show on a terminal.
func Quote(text string) string {
	if len(text) > maxQuoted {
		text = strings.ToValidUTF8(text[:maxQuoted], "") + "..."
	}
	return strconv.Quote(text)
}

// Printable escapes, as Go would, whatever could move a terminal's cursor,
// reorder its text or end a line.
func Printable(text string) string {
	var shown strings.Builder
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		if c != utf8.RuneError && strconv.IsPrint(c) {
			shown.WriteRune(c)
		} else {
			shown.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return shown.String()
}

// Choose says what to write in place of a word that is not among the choices.
func Choose(word string, choices []string) string {
	if near := Nearest(word, choices); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	if len(choices) > maxListed {
		choices = append(choices[:maxListed:maxListed], "...")
	}
	return "use one of: " + strings.Join(choices, ", ")
}

// Nearest returns the first choice of which word is likeliest a misspelling, or "".
func Nearest(word string, choices []string) string {
	word = strings.ToLower(word)
	best := ""
	allowed := min(len(word)/3, 2) // slips of the keyboard
	for _, choice := range choices {
		if len(word) > maxQuoted || len(choice) > maxQuoted {
			continue
		}
		slips := distance(word, strings.ToLower(choice))
		if slips <= allowed {
			best = choice
			allowed = slips - 1 // a later choice must be nearer
		}
	}
	return best
}

// distance counts the insertions, deletions, replacements and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	var d [maxQuoted * 2][maxQuoted * 2]uint8 // lowering case can lengthen text by half
	for i := range len(a) + 1 {
		for j := range len(b) + 1 {
			switch {
			case i == 0 || j == 0:
				d[i][j] = uint8(i + j)
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return int(d[len(a)][len(b)])
}
