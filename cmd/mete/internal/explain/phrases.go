package explain

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete/rules"
)

// Requests says which requests a match holds for.
func Requests(m rules.Match) string {
	if len(m) == 0 {
		return "every request"
	}
	var conditions []string
	for _, name := range slices.Sorted(maps.Keys(m)) {
		conditions = append(conditions, show(name)+" is "+join(m[name], " or "))
	}
	return "requests where " + strings.Join(conditions, ", and ")
}

func budget(key []string) string {
	if len(key) == 0 {
		return "one for all"
	}
	return "one for each " + join(key, " and ")
}

func until(t, now time.Time) string {
	switch {
	case t.IsZero():
		return ""
	case now.Before(t):
		return ", until " + t.Format(time.RFC3339Nano)
	}
	return ", expired at " + t.Format(time.RFC3339Nano)
}

func join(values []string, with string) string {
	shown := make([]string, len(values))
	for i, word := range values {
		shown[i] = show(word)
	}
	return strings.Join(shown, with)
}

// show quotes text that a terminal would act on, or that would blur into the sentence.
func show(text string) string {
	quoted := strconv.Quote(text)
	hasEscapes := quoted != `"`+text+`"`
	if text == "" || hasEscapes || strings.Contains(text, " ") {
		return quoted
	}
	return text
}
