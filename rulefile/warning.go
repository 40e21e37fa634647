package rulefile

import (
	"fmt"
	"log/slog"

	"github.com/mete/mete/rules"
)

// A warning is a [rules.Warning] with its place in a file.
type warning struct {
	line int // from 1
	rules.Warning
}

// Warnings returns a line for each thing that [rules.Set.Warnings] found when the file
// was read, led by its place. [Watch] and a [Reloader] log them.
func (f *File) Warnings() (lines []string) {
	for _, w := range f.warnings {
		lines = append(lines, fmt.Sprintf("%s:%d: warning: %v", f.name, w.line, w.Warning))
	}
	return lines
}

// maxLogged keeps a generated file with one slip on every line from flooding the log.
const maxLogged = 20

func (f *File) logWarnings(log *slog.Logger) {
	logged := min(len(f.warnings), maxLogged)
	for _, w := range f.warnings[:logged] {
		log.Warn("a rule may not do what was meant",
			"source", f.name, "line", w.line, "rule", w.Rule, "problem", w.Problem, "fix", w.Fix)
	}
	if rest := len(f.warnings) - logged; rest > 0 {
		log.Warn("the rules have more warnings, which mete check lists", "source", f.name, "more", rest)
	}
}
