package replay

import (
	"fmt"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/inspect"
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
		chain := inspect.Chain(set, name)
		switch {
		case name == core.UnknownDuration:
			word = "durations"
		case name == core.UnknownStatus:
			word = "statuses"
		case inspect.NeedsLiveSource(set, name):
			word += " (a replay verifies no token and calls no URL)"
		case len(chain) > 0:
			word = inLog(set, chain[len(chain)-1])
		}
		words = append(words, word)
	}
	return words
}

// inLog names an attribute as a log would have it.
func inLog(set rules.Set, a rules.Attribute) string {
	switch a.From {
	case rules.FromCaller:
		return "the attribute " + a.Name
	case rules.FromLookup: // by a built-in attribute
		return "the attribute " + inspect.Input(set, a)
	default:
		return fmt.Sprintf("the %s %s", a.From, printable(a.Field))
	}
}
