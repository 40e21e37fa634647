package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/words"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

func (r *replayer) summary(stream *accesslog.Stream, partial bool) *Summary {
	s := &Summary{
		Partial: partial, First: time.UnixMicro(r.first).UTC(), Last: time.UnixMicro(r.last).UTC(),
		Counts: r.total.Counts, PeakPerSecond: r.total.rate.peak, Delays: r.total.delays(),
		Timeline: r.total.history.timeline(r.last / microsPerSecond),
		Notes:    append([]string{}, stream.Notes()...), Unreadable: stream.Unreadable(), Late: stream.Late(), Invalid: r.invalid,
	}
	var coarse []string
	for i, stats := range r.player.engine.Stats() {
		rule := r.rule(i, stats)
		s.Rules = append(s.Rules, rule)
		s.noteRule(&rule, &r.player.set.Rules[i], stats)
		// In any log a few times fall on a whole second.
		if t := &r.rules[i]; t.coarse && 10*t.wholeSeconds > t.Requests {
			coarse = append(coarse, rule.Name)
		}
	}
	if len(coarse) > 0 {
		s.note("The log has whole seconds, so each second's requests arrive at one instant. That exaggerates bursts: %s may refuse or delay fewer live.",
			english.WordSeries(coarse, "and"))
	}
	if n := r.player.filler.proxied; n > 0 {
		s.note("The log names a trusted proxy, without X-Forwarded-For, for %s: the proxy counts as the client.", words.Plural(n, "request"))
	}
	if r.comparer != nil {
		s.Against = r.comparer.comparison()
		s.noteOldRules(r.comparer)
	}
	for _, f := range []*Faults{&s.Unreadable, &s.Late, &s.Invalid} {
		f.First = append([]string{}, f.First...) // a list in JSON, even if empty
	}
	return s
}

func (r *replayer) rule(i int, stats rules.Stats) Rule {
	def, t := &r.player.set.Rules[i], &r.rules[i]
	rule := Rule{
		Name: def.Name, Limit: limitInWords(def), Key: append([]string{}, def.Key...), Shadow: def.Shadow,
		Lacks: t.gaps.lacks(r.player.set), Unevaluated: t.gaps.requests,
		Evaluated: t.Requests > 0 || t.gaps.requests == 0 && stats.Skipped == 0,
	}
	if !rule.Evaluated {
		if stats.Skipped > 0 {
			rule.Lacks, rule.Unevaluated = append(rule.Lacks, skippedFor(def)), rule.Unevaluated+int64(stats.Skipped)
		}
		return rule
	}
	rule.Figures = &Figures{
		Counts: t.Counts, KeysRefused: t.keys.distinct(), PeakPerSecond: t.rate.peak, Delays: t.delays(),
		WorstKeys: t.keys.ranking(), WorstPaths: t.paths.ranking(),
	}
	if t.Requests > 0 {
		rule.Timeline = t.history.timeline(r.last / microsPerSecond)
	}
	if t.Requests > 0 && t.peaks != nil {
		rule.Peaks = t.peaks.peaks()
	}
	return rule
}

func limitInWords(r *rules.Rule) string {
	l := r.Limit
	switch {
	case r.Unlimited:
		return "unlimited"
	case isConcurrency(l):
		return words.Limit(l)
	}
	return fmt.Sprintf("%s (%s)", words.Limit(l), l.Algorithm())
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
			word = fmt.Sprintf("the %s %s", set.Attributes[i].From, printable(set.Attributes[i].Field, 128))
		}
		words = append(words, word)
	}
	return words
}

// skippedFor says why the engine passed over requests that a rule matched.
func skippedFor(r *rules.Rule) string {
	if r.Shadow {
		return "its key, or a valid cost or limit"
	}
	return "its key"
}

func (s *Summary) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

func (s *Summary) noteRule(r *Rule, def *rules.Rule, stats rules.Stats) {
	lacks := english.WordSeries(r.Lacks, "and")
	if !r.Evaluated {
		s.note("%s: not evaluated, as the log lacks %s.", r.Name, lacks)
		return
	}
	if r.Unevaluated > 0 {
		s.note("%s: not evaluated for %s, where the log lacks %s; it may refuse more.", r.Name, words.Plural(r.Unevaluated, "request"), lacks)
	}
	if stats.Skipped > 0 {
		s.note("%s: not applied to %s that lacked %s.", r.Name, words.Plural(int64(stats.Skipped), "request"), skippedFor(def))
	}
	if stats.Undecided > 0 {
		s.note("%s: no room to count %s; raise --max-memory.", r.Name, words.Plural(int64(stats.Undecided), "request"))
	}
	if r.Requests > 0 && anyLimit(def, isAdaptive) {
		s.note("%s: replayed at its highest limit, without adapting.", r.Name)
	}
	if r.Shadow && r.Refused > 0 {
		s.note("%s: a shadow rule, so the totals leave out what it would refuse.", r.Name)
	}
}

func (s *Summary) noteOldRules(c *comparer) {
	for i, stats := range c.player.engine.Stats() {
		if g := &c.gaps[i]; g.requests > 0 {
			s.note("%s, in the old rules: not evaluated for %s, where the log lacks %s.",
				stats.Rule, words.Plural(g.requests, "request"), english.WordSeries(g.lacks(c.player.set), "and"))
		}
		if stats.Undecided > 0 {
			s.note("%s, in the old rules: no room to count %s; raise --max-memory.", stats.Rule, words.Plural(int64(stats.Undecided), "request"))
		}
	}
	if c.invalid > 0 {
		s.note("The comparison leaves out %s that the old rules find invalid.", words.Plural(c.invalid, "request"))
	}
}
