// Package explain says in words what a rule set admits.
package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// Write describes each rule and override of a valid set. now tells which
// overrides have expired. Unless nodes is 0, it adds each limit's worst case over
// so many nodes that share a Redis.
func Write(w io.Writer, set rules.Set, now time.Time, nodes int64) error {
	out := bufio.NewWriter(w)
	write := func(indent string, lines []Line) {
		for _, l := range lines {
			fmt.Fprintf(out, "%s%-11s %s\n", indent, l.Label, l.Text)
		}
	}
	secret := map[string]bool{}
	for _, a := range set.Attributes {
		secret[a.Name] = a.Secret()
	}
	for _, r := range set.Rules {
		r.Match = withoutSecrets(r.Match, secret)
		fmt.Fprintf(out, "\n%s\n", show(r.Name))
		write("  ", Rule(&r, nodes))
		for i, o := range r.Overrides {
			fmt.Fprintf(out, "  override %d, for %s%s\n", i+1, Requests(withoutSecrets(o.Match, secret)), until(o.Until, now))
			write("    ", Override(&r, o, nodes))
		}
	}
	return out.Flush()
}

// withoutSecrets keeps a match's secret values out of the logs of CI.
func withoutSecrets(m rules.Match, secret map[string]bool) rules.Match {
	shown := maps.Clone(m)
	for name, values := range m {
		if secret[name] && !slices.Equal(values, []string{"*"}) {
			shown[name] = []string{"(hidden)"}
		}
	}
	return shown
}

// A Line is one fact about a rule.
type Line struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// Rule describes a rule, without its overrides. nodes is as for [Write].
func Rule(r *rules.Rule, nodes int64) []Line {
	p := &printer{nodes: nodes}
	if r.Shadow {
		p.line("shadow", "refuses and delays nothing; it only counts what it would do, by the figures below")
	}
	p.line("applies to", Requests(r.Match))
	p.line("budget", budget(r.Key))
	if r.Scope == rules.ScopeNode {
		p.line("scope", "each node counts alone, so a fleet admits these figures once per node")
	}
	if !r.Unlimited {
		p.line("algorithm", string(r.Limit.Algorithm()))
	}
	p.admits(r, r.Limit, r.Unlimited, r.Cost)
	if r.Postpaid {
		p.line("postpaid", "admits any cost while a unit is left, so usage can pass these figures; refused requests are charged too")
	}
	p.from("limit", r.From.Limit)
	p.from("burst", r.From.Burst)
	p.from("time zone", r.From.Timezone)
	p.from("reset day", r.From.ResetDay)
	p.responses(r)
	if r.Lease {
		p.line("lease", "with Redis, nodes pay for units ahead; the total holds, but a unit may be used up to a second later")
	}
	switch r.OnFailure {
	case mete.FailAllow:
		p.line("on failure", "admits what cannot be counted, beyond these figures")
	case mete.FailRefuse:
		p.line("on failure", "answers unavailable to what cannot be counted")
	case mete.FailLocal: // the default goes without saying
	}
	return p.lines
}

// Override describes what one of a rule's overrides admits.
func Override(r *rules.Rule, o rules.Override, nodes int64) []Line {
	if o.Limit == (mete.Limit{}) && !o.Unlimited {
		o.Limit, o.Unlimited = r.Limit, r.Unlimited
	}
	p := &printer{nodes: nodes}
	p.admits(r, o.Limit, o.Unlimited, cmp.Or(o.Cost, r.Cost))
	return p.lines
}

type printer struct {
	lines []Line
	nodes int64
}

func (p *printer) line(label, text string) { p.lines = append(p.lines, Line{label, text}) }

func (p *printer) from(field, attribute string) {
	if attribute != "" {
		p.line("from", "the caller's "+show(attribute)+" replaces the "+field+", where given")
	}
}

// responses describes count_status and ban.
func (p *printer) responses(r *rules.Rule) {
	start := "its first refusal"
	if len(r.CountStatus) > 0 {
		statuses := make([]string, len(r.CountStatus))
		for i, status := range r.CountStatus {
			statuses[i] = strconv.Itoa(status)
		}
		p.line("counts", "only responses with status "+join(statuses, " or ")+"; any other is refunded when it ends")
		start = "the counted response that uses up the limit"
	}
	if r.Ban > 0 {
		p.line("ban", "refuses a budget for "+notation.FormatPeriod(r.Ban)+", from "+start)
	}
}

func (p *printer) admits(r *rules.Rule, l mete.Limit, unlimited bool, cost rules.Cost) {
	units, fixed := cost.Fixed()
	switch {
	case unlimited:
		p.line("admits", "everything")
		return
	case l.Count() == 0:
		p.line("admits", "nothing")
		return
	case fixed && units == 0 && !r.Postpaid:
		p.line("admits", "everything, as the cost is 0")
		return
	case fixed && units > l.Capacity() && !r.Postpaid:
		p.line("admits", fmt.Sprintf("nothing, as the cost of %s can never fit in %s", comma(units), comma(l.Capacity())))
		return
	case fixed && units > 1:
		p.line("cost", comma(units)+" units a request; the figures below are units")
	case cost.Attribute() != "":
		p.line("cost", "the value of "+show(cost.Attribute())+"; the figures below are its units")
	}

	switch {
	case l.Algorithm() == mete.AlgConcurrency:
		p.slots(l)
	case l.Calendar() != 0:
		p.quota(l)
	default:
		p.rate(l)
	}
	if p.nodes > 0 {
		p.fleet(r, l, cost)
	}
}

func (p *printer) slots(l mete.Limit) {
	p.line("in flight", comma(l.Count())+" at once, at whatever rate they finish")
	if floor, ok := l.Adaptive(); ok {
		p.line("adaptive", "each node moves that between "+comma(floor)+" and "+comma(l.Count())+", by the latency and failures that it sees")
	}
}

// quota gives no figure for "any day", as calendar periods differ in length.
func (p *printer) quota(l mete.Limit) {
	period, day := "day", ""
	switch l.Calendar() {
	case mete.Day:
	case mete.Week:
		period, day = "week", " on Monday"
	case mete.Month:
		period, day = "month", " on the "+humanize.Ordinal(l.ResetDay())
		if l.ResetDay() > 28 {
			day += " (or a shorter month's last day)"
		}
	}
	p.line("sustained", comma(l.Count())+" per calendar "+period)
	p.line("resets", "at midnight"+day+", "+show(l.Timezone().String())+" time")
	p.line("at worst", comma(2*l.Count())+" at once (across a reset)")
}

func (p *printer) rate(l mete.Limit) {
	b := boundsOf(l)
	sustained := comma(b.sustained) + " per " + words.Period(b.span)
	if l.Algorithm() == mete.AlgSlidingWindow { // its span is odd, such as 26.4 hours
		perPeriod, scale := float64(b.sustained)*float64(l.Period())/float64(b.span), 1.0
		if perPeriod < 100 {
			scale = 10
		}
		sustained = "about " + humanize.Commaf(math.Round(perPeriod*scale)/scale) + " per " + words.Period(l.Period())
	}
	if b.sustained != l.Count() || b.span != l.Period() {
		sustained += ", under the limit of " + comma(l.Count()) + " per " + words.Period(l.Period())
	}
	p.line("sustained", sustained)

	worst := comma(b.atOnce) + " at once"
	if l.Algorithm() == mete.AlgFixedWindow {
		worst += " (across the end of a window)"
	}
	p.line("at worst", worst+", and "+comma(b.inPeriod)+" in any "+words.Period(l.Period()))

	if l.Algorithm() == mete.AlgLeakyBucket && l.Capacity() > 1 {
		p.line("delay", "up to "+notation.FormatPeriod(longestDelay(l))+", so that they go evenly spaced")
	}
	if w := l.Warmup(); w > 0 {
		p.line("warm-up", "a new or long idle budget admits one request, then climbs from a third of the rate over "+notation.FormatPeriod(w))
	}
	if initial, given := l.Initial(); given {
		p.line("at start", comma(initial)+" at once")
	}
}

// longestDelay is the time that a full queue takes to drain, rounded up.
func longestDelay(l mete.Limit) time.Duration {
	micros := big.NewInt(l.Capacity() - 1)
	micros.Mul(micros, big.NewInt(l.Period().Microseconds()))
	micros.Add(micros, big.NewInt(l.Count()-1))
	return time.Duration(micros.Quo(micros, big.NewInt(l.Count())).Int64()) * time.Microsecond
}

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

func comma(n int64) string { return humanize.Comma(n) }

func join(values []string, with string) string {
	shown := make([]string, len(values))
	for i, word := range values {
		shown[i] = show(word)
	}
	return strings.Join(shown, with)
}

// show quotes text that a terminal would act on, or that would blur into the sentence.
func show(text string) string {
	if quoted := strconv.Quote(text); text == "" || len(quoted) != len(text)+2 || strings.Contains(text, " ") {
		return quoted
	}
	return text
}
