package replay

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

const overridesListed = 5

// phrases are the short forms of terms, of which mete check has the long ones.
type phrases []string

func (p *phrases) addIf(holds bool, phrase string) {
	if holds {
		*p = append(*p, phrase)
	}
}

// limitInWords has the limit's options, as in "60 per minute (token-bucket, burst 5)".
func limitInWords(l mete.Limit, unlimited, dollars bool) string {
	if unlimited {
		return "unlimited"
	}
	algorithm := l.Algorithm()
	initial, hasInitial := l.Initial()
	least, adapts := l.Adaptive()
	hasBurst := algorithm == mete.AlgTokenBucket && l.Capacity() != l.Count()

	var options phrases
	options.addIf(algorithm != mete.AlgConcurrency, string(algorithm))
	options.addIf(hasBurst, "burst "+words.Amount(l.Capacity(), dollars))
	options.addIf(algorithm == mete.AlgLeakyBucket && l.Count() > 0, "queue "+words.Amount(l.Capacity()-1, dollars))
	options.addIf(algorithm == mete.AlgSlidingWindow, words.Plural(int64(l.Buckets()), "bucket"))
	options.addIf(hasInitial, "initial "+words.Amount(initial, dollars))
	options.addIf(l.Warmup() > 0, "warm-up "+l.Warmup().String())
	options.addIf(adapts, "adaptive, down to "+comma(least))
	options.addIf(l.Calendar() != 0, l.Timezone().String())
	options.addIf(l.ResetDay() > 1, "resets on day "+strconv.Itoa(l.ResetDay()))
	if len(options) == 0 {
		return words.Limit(l, dollars)
	}
	return words.Limit(l, dollars) + " (" + strings.Join(options, ", ") + ")"
}

// termsInWords has all of a rule but its name, limit, key and shadow.
func termsInWords(r *rules.Rule, secrets explain.Secrets) []string {
	terms := phrases{}
	terms.addIf(len(r.Match) > 0, "only "+matchInWords(r.Match, secrets))
	terms.addIf(r.Require, "requires its key")
	terms.addCharge(r.Cost, r.Headroom, r.CountsDollars())
	terms.addIf(len(r.CountStatus) > 0, "counts only status "+words.Statuses(r.CountStatus))
	if r.Ban > 0 {
		terms = append(terms, "bans for "+notation.FormatPeriod(r.Ban))
	}
	terms.addIf(len(r.Fair.By) > 0, "fair by "+english.WordSeries(r.Fair.By, "and"))
	terms.addIf(r.Fair.Weight != "", "weight from "+r.Fair.Weight)
	terms.addIf(r.From.Limit != "", "limit from "+r.From.Limit)
	terms.addIf(r.From.Burst != "", "burst from "+r.From.Burst)
	terms.addIf(r.From.Timezone != "", "time zone from "+r.From.Timezone)
	terms.addIf(r.From.ResetDay != "", "reset day from "+r.From.ResetDay)
	terms.addIf(r.Postpaid, "postpaid")
	terms.addIf(r.Lease, "leased")
	terms.addIf(r.Scope == rules.ScopeNode, "on each node")
	terms.addIf(r.OnFailure == mete.FailAllow, "allows on failure")
	terms.addIf(r.OnFailure == mete.FailRefuse, "refuses on failure")
	terms.addIf(r.Record, "recorded")
	for _, percent := range r.Notify {
		terms = append(terms, fmt.Sprintf("notifies at %d%%", percent))
	}
	for _, o := range r.Overrides[:min(len(r.Overrides), overridesListed)] {
		terms = append(terms, overrideInWords(o, r.CountsDollars(), secrets))
	}
	more := int64(len(r.Overrides) - overridesListed)
	terms.addIf(more > 0, words.Plural(more, "more override"))
	return terms
}

func (p *phrases) addCharge(cost rules.Cost, headroom int, dollars bool) {
	units, fixed := cost.Fixed()
	if fixed {
		*p = append(*p, "cost "+words.Amount(units, dollars))
	}
	p.addIf(cost.Attribute() != "", "cost from "+cost.Attribute())
	p.addIf(cost.ResponseHeader() != "", "cost from the response's "+cost.ResponseHeader())
	p.addIf(headroom > 0, fmt.Sprintf("headroom %d%%", headroom))
}

func overrideInWords(o rules.Override, dollars bool, secrets explain.Secrets) string {
	var changes phrases
	if o.Unlimited || o.Limit != (mete.Limit{}) {
		changes = append(changes, limitInWords(o.Limit, o.Unlimited, dollars))
	}
	changes.addCharge(o.Cost, o.Headroom, dollars)
	changes.addIf(!o.Until.IsZero(), "until "+o.Until.Format(time.RFC3339))
	return "for " + matchInWords(o.Match, secrets) + ": " + strings.Join(changes, ", ")
}

func matchInWords(m rules.Match, secrets explain.Secrets) string {
	return printable(explain.Requests(secrets.Hide(m)))
}
