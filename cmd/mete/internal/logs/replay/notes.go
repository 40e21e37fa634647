package replay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rules"
)

func (s *Summary) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// noteLog says where the log itself distorts the figures, and what is in no rule's own.
func (s *Summary) noteLog(r *replayer) {
	var coarse []string
	for i := range r.rules {
		t := &r.rules[i]
		// In any log a few times fall on a whole second.
		if t.coarse && 10*t.wholeSeconds > t.Requests {
			coarse = append(coarse, r.player.set.Rules[i].Name)
		}
	}
	if len(coarse) > 0 {
		s.note("The log has whole seconds, so each second's requests arrive at one instant. "+
			"That exaggerates bursts: %s may refuse or delay fewer live.", english.WordSeries(coarse, "and"))
	}
	if n := r.player.filler.proxied; n > 0 {
		s.note("The log names a trusted proxy, without X-Forwarded-For, for %s: the proxy counts as the client.",
			words.Plural(n, "request"))
	}
	for _, rule := range slices.Sorted(maps.Keys(r.player.turnedAway)) {
		s.note("%s: turned away %s that lacked a part of its key; the totals count them as refused.",
			rule, words.Plural(r.player.turnedAway[rule], "request"))
	}
}

func (s *Summary) noteRule(r *Rule, def *rules.Rule, stats rules.Stats) {
	lacks := english.WordSeries(r.Lacks, "and")
	if !r.Evaluated {
		s.note("%s: not evaluated, as the log lacks %s.", r.Name, lacks)
		return
	}
	if r.Unevaluated > 0 {
		s.note("%s: not evaluated for %s, where the log lacks %s; it may refuse more.",
			r.Name, words.Plural(r.Unevaluated, "request"), lacks)
	}
	if stats.Skipped > 0 {
		s.note("%s: not applied to %s that lacked %s.",
			r.Name, words.Plural(int64(stats.Skipped), "request"), skippedFor(def))
	}
	if roomless(stats) > 0 {
		s.noteNoRoom(r.Name, stats)
	}
	if r.Requests > 0 && inspect.Adapts(def) {
		s.note("%s: replayed at its highest limit, without adapting.", r.Name)
	}
	if r.Shadow && r.Refused > 0 {
		s.note("%s: a shadow rule, so the totals leave out what it would refuse.", r.Name)
	}
}

// roomless counts the requests that had no budget of their own. A replay has no outage.
func roomless(stats rules.Stats) int64 { return int64(stats.Undecided + stats.Local) }

func (s *Summary) noteNoRoom(rule string, stats rules.Stats) {
	s.note("%s: no room to count %s; raise --max-memory.", rule, words.Plural(roomless(stats), "request"))
}

func (s *Summary) noteOldRules(c *comparer) {
	for i, stats := range c.player.engine.Stats() {
		if g := &c.gaps[i]; g.requests > 0 {
			s.note("%s, in the old rules: not evaluated for %s, where the log lacks %s.",
				stats.Rule, words.Plural(g.requests, "request"), english.WordSeries(g.lacks(c.player.set), "and"))
		}
		if roomless(stats) > 0 {
			s.noteNoRoom(stats.Rule+", in the old rules", stats)
		}
	}
	if c.invalid > 0 {
		s.note("The comparison leaves out %s that the old rules find invalid.", words.Plural(c.invalid, "request"))
	}
}
