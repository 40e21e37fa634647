package replay

import (
	"fmt"
	"slices"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// gaps counts the requests that a rule could not be tried on.
type gaps struct {
	requests int64
	needs    []string
}

func (g *gaps) add(gap core.Gap) {
	g.requests++
	if !slices.Contains(g.needs, gap.Needs) {
		g.needs = append(g.needs, gap.Needs)
	}
}

// lacks returns the needs in words.
func (g *gaps) lacks(set rules.Set) (words []string) {
	for _, name := range g.needs {
		word := "the attribute " + name
		i := slices.IndexFunc(set.Attributes, func(a rules.Attribute) bool { return a.Name == name })
		switch {
		case name == core.UnknownDuration:
			word = "durations"
		case name == core.UnknownStatus:
			word = "statuses"
		case i >= 0 && set.Attributes[i].From != rules.FromCaller:
			word = fmt.Sprintf("the %s %s", set.Attributes[i].From, printable(set.Attributes[i].Field))
		}
		words = append(words, word)
	}
	return words
}
