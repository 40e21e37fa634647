// Package explain says in words what a rule set admits.
package explain

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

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
	secrets := SecretsOf(set)
	for _, r := range set.Rules {
		r.Match = secrets.Hide(r.Match)
		fmt.Fprintf(out, "\n%s\n", show(r.Name))
		write("  ", Rule(&r, nodes))
		for i, o := range r.Overrides {
			fmt.Fprintf(out, "  override %d, for %s%s\n", i+1, Requests(secrets.Hide(o.Match)), until(o.Until, now))
			write("    ", Override(&r, o, nodes))
		}
	}
	return out.Flush()
}

// A Line is one fact about a rule.
type Line struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// Rule describes a rule, without its overrides. nodes is as for [Write].
func Rule(r *rules.Rule, nodes int64) []Line {
	p := &printer{nodes: nodes, dollars: r.CountsDollars()}
	if r.Shadow {
		p.line("shadow", "refuses and delays nothing; it only counts what it would do, by the figures below")
	}
	p.line("applies to", Requests(r.Match))
	p.line("budget", budget(r.Key))
	if r.Require {
		p.line("require", "turns away a request that lacks a part of the key, and charges nothing")
	}
	if r.Scope == rules.ScopeNode {
		p.line("scope", "each node counts alone, so a fleet admits these figures once per node")
	}
	if !r.Unlimited {
		p.line("algorithm", string(r.Limit.Algorithm()))
	}
	p.admits(r, r.Limit, r.Unlimited, r.Cost)
	p.tenants(r)
	p.sharing(r, r.Limit, r.Unlimited, r.Cost, r.Headroom)
	if r.Postpaid {
		p.line("postpaid", "admits any cost while a unit is left, so usage can pass these figures; "+
			"refused requests are charged too")
	}
	p.from("limit", r.From.Limit)
	p.from("burst", r.From.Burst)
	p.from("time zone", r.From.Timezone)
	p.from("reset day", r.From.ResetDay)
	p.responses(r)
	p.usage(r)
	if r.Lease {
		p.line("lease", "with Redis, nodes pay for units ahead; "+
			"the total holds, but a unit may be used up to a second later")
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
	p := &printer{nodes: nodes, dollars: r.CountsDollars()}
	p.admits(r, o.Limit, o.Unlimited, cmp.Or(o.Cost, r.Cost))
	p.sharing(r, o.Limit, o.Unlimited, cmp.Or(o.Cost, r.Cost), cmp.Or(o.Headroom, r.Headroom))
	return p.lines
}

// A printer collects the lines about one rule or override.
type printer struct {
	lines   []Line
	nodes   int64
	dollars bool // the rule's units are millionths of a dollar
}

func (p *printer) amount(n int64) string { return words.Amount(n, p.dollars) }

func (p *printer) line(label, text string) { p.lines = append(p.lines, Line{label, text}) }

func (p *printer) from(field, attribute string) {
	if attribute != "" {
		p.line("from", "the caller's "+show(attribute)+" replaces the "+field+", where given")
	}
}

// usage describes record and notify.
func (p *printer) usage(r *rules.Rule) {
	if r.Record {
		p.line("record", "keeps each budget's usage in each period for "+notation.FormatPeriod(mete.RecordLife)+
			", with its key's values; unlimited plans are counted too")
	}
	var shares []string
	for _, percent := range slices.Compact(slices.Sorted(slices.Values(r.Notify))) {
		shares = append(shares, strconv.Itoa(percent)+"%")
	}
	if len(shares) > 0 {
		p.line("notify", "once a period for each budget, at "+join(shares, " and ")+" of its limit plus grants")
	}
}

// responses describes count_status and ban.
func (p *printer) responses(r *rules.Rule) {
	start := "its first refusal"
	if len(r.CountStatus) > 0 {
		p.line("counts", "only responses with status "+words.Statuses(r.CountStatus)+
			"; any other is refunded when it ends")
		start = "the counted response that uses up the limit"
	}
	if r.Ban > 0 {
		p.line("ban", "refuses a budget for "+notation.FormatPeriod(r.Ban)+", from "+start)
	}
}
