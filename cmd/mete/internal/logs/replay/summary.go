package replay

import (
	"time"

	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/rules"
)

func (r *replayer) summary(stream *accesslog.Stream, partial bool) *Summary {
	bins := r.total.history.frame()
	secrets := explain.SecretsOf(r.player.set)
	s := &Summary{
		Partial:       partial,
		First:         time.UnixMicro(r.first).UTC(),
		Last:          time.UnixMicro(r.last).UTC(),
		Counts:        r.total.Counts,
		PeakPerSecond: r.total.rate.peak,
		Delays:        r.total.delays(),
		Timeline:      r.total.history.timeline(bins),
		Notes:         append([]string{}, stream.Notes()...),
		Unreadable:    stream.Unreadable(),
		Late:          stream.Late(),
		Invalid:       r.invalid,
	}
	for i, stats := range r.player.engine.Stats() {
		rule := r.rule(i, stats, bins, secrets)
		s.Rules = append(s.Rules, rule)
		s.noteRule(&rule, &r.player.set.Rules[i], stats)
	}
	s.noteLog(r)
	if r.comparer != nil {
		s.Against = r.comparer.comparison()
		s.noteOldRules(r.comparer)
	}
	for _, f := range []*Faults{&s.Unreadable, &s.Late, &s.Invalid} {
		f.First = append([]string{}, f.First...) // a list in JSON, even if empty
	}
	return s
}

func (r *replayer) rule(i int, stats rules.Stats, bins frame, secrets explain.Secrets) Rule {
	def := &r.player.set.Rules[i]
	t := &r.rules[i]
	passedOver := t.gaps.requests > 0 || stats.Skipped > 0
	rule := Rule{
		Name:        def.Name,
		Limit:       limitInWords(def.Limit, def.Unlimited, def.CountsDollars()),
		Terms:       termsInWords(def, secrets),
		Key:         append([]string{}, def.Key...),
		Shadow:      def.Shadow,
		Evaluated:   t.Requests > 0 || !passedOver,
		Lacks:       t.gaps.lacks(r.player.set),
		Unevaluated: t.gaps.requests,
	}
	if !rule.Evaluated {
		if stats.Skipped > 0 {
			rule.Lacks = append(rule.Lacks, skippedFor(def))
			rule.Unevaluated += int64(stats.Skipped)
		}
		return rule
	}
	rule.Figures = &Figures{
		Counts:        t.Counts,
		KeysRefused:   t.keys.distinct(),
		PeakPerSecond: t.rate.peak,
		Delays:        t.delays(),
		WorstKeys:     t.keys.ranking(),
		WorstPaths:    t.paths.ranking(),
		Tenants:       t.tenants.tenants(def.CountsDollars()),
	}
	if t.Requests > 0 {
		rule.Timeline = t.history.timeline(bins)
	}
	if t.Requests > 0 && t.peaks != nil {
		rule.Peaks = t.peaks.peaks()
	}
	return rule
}

// skippedFor says why the engine passed over requests that a rule matched.
func skippedFor(r *rules.Rule) string {
	if r.Shadow {
		return "its key, or a valid cost or limit"
	}
	return "its key"
}
