package rules

import (
	"fmt"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// usage compiles record and notify, for a rule whose key and limits are compiled.
func (c compiler) usage(r *policy.Rule, src *Rule, at site) error {
	r.Record = src.Record
	r.Notify = slices.Compact(slices.Sorted(slices.Values(src.Notify)))
	for t := range r.AllTerms {
		if t.Limited {
			r.Boundless = t.Limit.WithCount(mete.MaxUnits)
			break
		}
	}
	if src.Record {
		if err := c.checkRecord(r, at); err != nil {
			return err
		}
	}
	if len(src.Notify) == 0 {
		return nil
	}
	for i, percent := range src.Notify {
		if percent < 1 || percent > 100 {
			return at.Field("notify").Item(i).Fault(
				fmt.Sprintf("a threshold of %d%% is out of range", percent), "use 1% to 100%, such as 80%")
		}
	}
	return checkCalendar(r, "notify", at)
}

func (c compiler) checkRecord(r *policy.Rule, at site) error {
	if err := checkCalendar(r, "record", at); err != nil {
		return err
	}
	at = at.Field("record")
	if r.OnNode {
		return at.Fault("record cannot go with scope: node, since each node would know only its own part",
			"remove record or scope")
	}
	for _, attr := range r.Key {
		switch a := &c.Attributes[attr]; {
		case !c.IsTrusted(attr):
			return at.Fault(fmt.Sprintf("record needs a trusted key, and a client can choose %.64q", a.Name),
				"use attributes that are declared from: caller, or come from a lookup or a jwt")
		case a.Secret:
			return at.Fault(fmt.Sprintf("record keeps the key's values, and those of %.64q are hidden", a.Name),
				"use a key that is no secret, such as a tenant, or declare it with show: true")
		}
	}
	return nil
}

// checkCalendar refuses a field unless the rule has limits, all for calendar periods.
func checkCalendar(r *policy.Rule, field string, at site) error {
	problem := field + " is only for a calendar day, week or month"
	const fix = "use a fixed-window limit such as 1000/month, or remove "
	if !hasCalendar(r.Boundless) {
		return at.Field(field).Fault(problem, fix+field)
	}
	for i := range r.Overrides {
		if o := &r.Overrides[i]; o.Limited && !hasCalendar(o.Limit) {
			return at.Field("overrides").Item(i).Field("limit").Fault(problem, fix+field)
		}
	}
	return nil
}
