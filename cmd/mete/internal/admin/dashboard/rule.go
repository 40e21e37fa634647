package dashboard

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rules"
)

// ruleDetail is one rule in words.
type ruleDetail struct {
	Words     []explain.Line `json:"words"`
	Total     int            `json:"total"`
	Overrides []override     `json:"overrides"`
}

type override struct {
	Number int            `json:"number"`
	For    string         `json:"for"`
	Until  time.Time      `json:"until,omitzero"`
	Words  []explain.Line `json:"words"`
}

func (d *Dashboard) serveRule(w http.ResponseWriter, r *http.Request) {
	set := d.node.Engine.Rules()
	name := r.URL.Query().Get("name")
	i := slices.IndexFunc(set.Rules, func(r rules.Rule) bool { return r.Name == name })
	if i < 0 {
		wire.Problem(w, http.StatusNotFound, fmt.Sprintf("no rule in force is named %.64q", name))
		return
	}
	v := view{filter: filterOf(r), secret: explain.SecretsOf(set)}
	writeJSON(w, v.describe(set.Rules[i], time.Now()))
}

// A view says which match values may be shown, and which are looked for.
type view struct {
	secret explain.Secrets
	filter filter
}

func (v view) describe(rule rules.Rule, now time.Time) ruleDetail {
	all := rule.Overrides
	rule.Match = v.shown(rule.Match)
	detail := ruleDetail{Words: explain.Rule(&rule, 0), Total: len(all), Overrides: []override{}}

	// Those that are yet to end come first, as they are what somebody did lately.
	var ending, others []int
	for i := range all {
		o := &all[i]
		if !v.finds(o.Match) {
			continue
		}
		if now.Before(o.Until) {
			ending = append(ending, i)
		} else {
			others = append(others, i)
		}
	}
	slices.SortStableFunc(ending, func(a, b int) int { return all[a].Until.Compare(all[b].Until) })
	found := append(ending, others...)
	for _, i := range found[:min(len(found), mostShown)] {
		o := all[i]
		detail.Overrides = append(detail.Overrides, override{
			Number: i + 1,
			For:    explain.Requests(v.shown(o.Match)),
			Until:  o.Until,
			Words:  explain.Override(&rule, o, 0),
		})
	}
	return detail
}

// finds never looks in a secret, which a filter could otherwise spell out.
func (v view) finds(m rules.Match) bool {
	for name, values := range m {
		inValues := !v.secret[name] && slices.ContainsFunc(values, v.filter.passes)
		if inValues || v.filter.passes(name) {
			return true
		}
	}
	return v.filter == ""
}

// shown returns the match without its secrets, and with long lists cut short.
func (v view) shown(m rules.Match) rules.Match {
	shown := v.secret.Hide(m)
	for name, values := range shown {
		more := len(values) - mostShown
		if more <= 0 {
			continue
		}
		// The part that is kept has the first value that the filter finds.
		first := max(slices.IndexFunc(values, v.filter.passes), 0)
		first = min(first, more)
		kept := slices.Clone(values[first : first+mostShown])
		shown[name] = append(kept, "(+"+humanize.Comma(int64(more))+")")
	}
	return shown
}

// ruleTerms sums a rule up, as in "100 per minute for each ip".
func ruleTerms(r *rules.Rule) string {
	if r.Unlimited {
		return "unlimited"
	}
	limit := words.Limit(r.Limit, r.CountsDollars())
	if len(r.Key) == 0 {
		return limit + " in all"
	}
	return limit + " for each " + strings.Join(r.Key, " and ")
}
