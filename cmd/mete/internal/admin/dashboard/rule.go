package dashboard

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rules"
)

// ruleDetail is one rule in words.
type ruleDetail struct {
	Words     []explain.Line        `json:"words"`
	Overrides paging.List[override] `json:"overrides"`
	// Values is the shown part of the longest list of values in a match, if any is long.
	Values paging.List[string] `json:"values"`
}

type override struct {
	Number int            `json:"number"`
	For    string         `json:"for"`
	Until  time.Time      `json:"until,omitzero"`
	Words  []explain.Line `json:"words"`
}

func (d *Dashboard) serveRule(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	overrides, ok := readWindow(w, query)
	if !ok {
		return
	}
	values, ok := readWindow(w, url.Values{"offset": query["values_offset"], "n": query["values_n"]})
	if !ok {
		return
	}
	set := d.node.Engine.Rules()
	name := query.Get("name")
	i := slices.IndexFunc(set.Rules, func(r rules.Rule) bool { return r.Name == name })
	if i < 0 {
		wire.Problem(w, http.StatusNotFound, fmt.Sprintf("no rule in force is named %.64q", name))
		return
	}
	v := view{filter: filterOf(r), secret: explain.SecretsOf(set), overrides: overrides, values: values}
	writeJSON(w, v.describe(set.Rules[i], time.Now()))
}

// A view says which match values may be shown, and which are looked for.
type view struct {
	secret    explain.Secrets
	filter    paging.Filter
	overrides paging.Window
	values    paging.Window       // of each long list in a match
	longest   paging.List[string] // of those shown so far
}

func (v *view) describe(rule rules.Rule, now time.Time) ruleDetail {
	all := rule.Overrides
	rule.Match = v.shown(rule.Match)
	detail := ruleDetail{Words: explain.Rule(&rule, 0)}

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
	found := paging.Cut(append(ending, others...), v.overrides)
	detail.Overrides = paging.Map(found, func(i int) override {
		o := all[i]
		return override{
			Number: i + 1,
			For:    explain.Requests(v.shown(o.Match)),
			Until:  o.Until,
			Words:  explain.Override(&rule, o, 0),
		}
	})
	detail.Values = v.longest
	return detail
}

// finds never looks in a secret, which a filter could otherwise spell out.
func (v *view) finds(m rules.Match) bool {
	for name, values := range m {
		inValues := !v.secret[name] && slices.ContainsFunc(values, v.filter.Passes)
		if inValues || v.filter.Passes(name) {
			return true
		}
	}
	return v.filter == ""
}

// shown returns the match without its secrets, and with long lists cut short.
func (v *view) shown(m rules.Match) rules.Match {
	shown := v.secret.Hide(m)
	for name, values := range shown {
		if len(values) <= paging.First {
			continue
		}
		found := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return !v.filter.Passes(value) })
		if len(found) == 0 { // the filter is for something else
			found = values
		}
		part := paging.Cut(found, v.values)
		if part.Total > v.longest.Total {
			v.longest = part
		}
		if more := len(values) - len(part.Items); more > 0 {
			shown[name] = slices.Concat(part.Items, []string{"(+" + humanize.Comma(int64(more)) + ")"})
		}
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
