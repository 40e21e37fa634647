package suggest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// file builds a rule file.
type file struct{ strings.Builder }

// comment writes a paragraph. It escapes all that is not printable, which takes
// in whatever YAML reads as the end of a line.
func (f *file) comment(indent, format string, args ...any) {
	const width = 88
	line := indent + "#"
	for i, word := range strings.Split(fmt.Sprintf(format, args...), " ") {
		if i > 0 && len(line)+len(word) >= width {
			fmt.Fprintln(f, line)
			line = indent + "#"
		}
		line += " " + hint.Printable(word)
	}
	fmt.Fprintln(f, line)
}

// File returns the suggestion as a rule file.
func (s *Suggestion) File() string {
	var f file
	f.comment("", "Suggested from %s by %s, %s to %s UTC.",
		words.Plural(s.requests, "request"), words.Plural(s.keys, "key"),
		s.first.UTC().Format(time.DateTime), s.last.UTC().Format(time.DateTime))
	for _, note := range s.notes {
		f.WriteString("#\n")
		f.comment("", "%s", note)
	}
	s.key.writeDeclarations(&f)
	f.WriteString("\nrules:")
	for _, t := range s.tiers {
		f.WriteString("\n")
		s.writeTier(&f, t)
	}
	return f.String()
}

func (k Key) writeDeclarations(f *file) {
	if len(k.lookups) > 0 {
		f.WriteString("\nlookups:\n")
	}
	for _, l := range k.lookups {
		fmt.Fprintf(f, "  %s: {by: %s, file: %s}\n", scalar(l.Name), scalar(l.By), scalar(l.File))
	}
	if len(k.declared) > 0 {
		f.WriteString("\nattributes:\n")
	}
	for _, a := range k.declared {
		switch {
		case a.From == rules.FromCaller:
			fmt.Fprintf(f, "  %s: {from: caller}\n", scalar(a.Name))
		case len(a.OrHeaders) > 0:
			fmt.Fprintf(f, "  %s: {header: %s}\n", scalar(a.Name), list(inspect.Headers(a)))
		default:
			fmt.Fprintf(f, "  %s: {%s: %s}\n", scalar(a.Name), a.From, scalar(a.Field))
		}
	}
}

func (s *Suggestion) writeTier(f *file, t tier) {
	if t.shadow {
		f.comment("  ", "Shadow, so only counted: the tightest that spare %s of keys. "+
			"Enforced in place of the above, they would have refused %s.", t.share, s.describe(t.toll))
	} else {
		f.comment("  ", "Enforced: the tightest that spare %s of keys. They would have refused %s.",
			t.share, s.describe(t.toll))
	}
	for _, r := range t.rules {
		fmt.Fprintf(f, "  - name: %s\n    key: %s\n", r.name, list(s.key.names))
		if r.limit.Algorithm() != mete.AlgTokenBucket {
			fmt.Fprintf(f, "    algorithm: %s\n", r.limit.Algorithm())
		}
		fmt.Fprintf(f, "    limit: %d/%s  # over it: %s\n", r.limit.Count(), period(r.limit.Period()), r.toll)
		if t.shadow {
			f.WriteString("    shadow: true\n")
		}
	}
}

func (t toll) String() string {
	if t.requests == 0 {
		return "nothing"
	}
	return words.Plural(t.requests, "request") + " from " + words.Plural(t.keys, "key")
}

func (s *Suggestion) describe(t toll) string {
	if t.requests == 0 {
		return t.String()
	}
	percent := strconv.FormatFloat(100*float64(t.requests)/float64(s.requests), 'f', 2, 64)
	if percent == "0.00" {
		percent = "under 0.01"
	}
	return fmt.Sprintf("%s (%s%% of requests)", t, percent)
}

// period is as short as it can be. A day is 24h, which nobody takes for the calendar's.
func period(d time.Duration) string {
	if d%time.Hour == 0 {
		return fmt.Sprintf("%dh", d/time.Hour)
	}
	shorten := strings.NewReplacer(" seconds", "s", " second", "s", " minutes", "m", " minute", "m")
	return shorten.Replace(notation.FormatPeriod(d))
}

func list(names []string) string {
	items := make([]string, len(names))
	for i, name := range names {
		items[i] = scalar(name)
	}
	return "[" + strings.Join(items, ", ") + "]"
}

// scalar quotes a name unless YAML would read it as itself. Go's escapes are YAML's too.
func scalar(name string) string {
	isKeyword := slices.Contains([]string{"null", "true", "false"}, strings.ToLower(name))
	if plainName.MatchString(name) && !isKeyword {
		return name
	}
	return strconv.Quote(name)
}

var plainName = regexp.MustCompile(`^[a-zA-Z][\w-]*$`)
