package rulefile

import (
	"fmt"
	"log/slog"

	"github.com/mete/mete/rules"
)

// A Warning is a [rules.Warning] with its place in a file.
type Warning struct {
	File string
	Line int // from 1
	rules.Warning
}

func (w Warning) String() string { return fmt.Sprintf("%s:%d: warning: %v", w.File, w.Line, w.Warning) }

// Warnings returns what [rules.Set.Warnings] found when the file was read.
// [Watch] and a [Reloader] log them.
func (f *File) Warnings() []Warning { return f.warnings }

// maxLogged keeps a generated file with one slip on every line from flooding the log.
const maxLogged = 20

func (f *File) logWarnings(log *slog.Logger) {
	logged := min(len(f.warnings), maxLogged)
	for _, w := range f.warnings[:logged] {
		log.Warn("a rule may not do what was meant",
			"source", w.File, "line", w.Line, "rule", w.Rule, "problem", w.Problem, "fix", w.Fix)
	}
	if rest := len(f.warnings) - logged; rest > 0 {
		log.Warn("the rules have more warnings, which mete check lists", "source", f.name, "more", rest)
	}
}
