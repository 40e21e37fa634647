package rules

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/notation"
)

// A use is a way in which rules read a column of a lookup file. A cell that would fail
// there is refused when the file loads, and not on its customer's requests.
type use struct {
	as        string         // a field of from, or "cost"
	algorithm mete.Algorithm // of a limit
	recorded  bool           // whether that must be for a calendar period
	dollars   bool           // whether a limit or a burst is in those
}

// columnUses has each column's.
type columnUses [][]use

func (c compiler) usesOf(columns []int) columnUses {
	all := make(columnUses, len(columns))
	note := func(attr int, u use) {
		if i := slices.Index(columns, attr); i >= 0 && !slices.Contains(all[i], u) {
			all[i] = append(all[i], u)
		}
	}
	for i := range c.Rules {
		r := &c.Rules[i]
		note(r.From.Limit, use{as: "limit", algorithm: r.Limit.Algorithm(), recorded: r.Record, dollars: r.Dollars})
		note(r.From.Burst, use{as: "burst", dollars: r.Dollars})
		note(r.From.Timezone, use{as: "timezone"})
		note(r.From.ResetDay, use{as: "reset_day"})
		for t := range r.AllTerms {
			if t.Cost.Source == policy.CostOfAttribute {
				note(t.Cost.Attr, use{as: "cost"})
			}
		}
	}
	return all
}

func (all columnUses) check(column int, text string) error {
	if text == "" {
		return nil
	}
	for _, u := range all[column] {
		if err := u.check(text); err != nil {
			return err
		}
	}
	return nil
}

// check quotes no part of the text, which may be a key in the wrong column.
func (u use) check(text string) error {
	if u.as == "limit" || u.as == "burst" {
		if err := notation.CheckUnit(text, u.dollars); err != nil {
			return err
		}
	}
	n, err := strconv.ParseUint(text, 10, 64)
	isCount := err == nil && n <= mete.MaxUnits
	switch {
	case u.as == "limit" && !isCount:
		return u.checkLimit(text)
	case u.as == "timezone":
		return checkZone(text)
	case u.as == "reset_day" && (!isCount || n < 1 || n > 31):
		return errors.New("a reset_day must be from 1 to 31")
	case u.as == "burst" && u.dollars:
		return checkDollarBurst(text)
	case u.as == "burst" && (!isCount || n == 0):
		return errors.New("a burst must be a whole number from 1 to below 10^15")
	case !isCount:
		return errors.New("a cost must be a whole number from 0 to below 10^15")
	}
	return nil
}

func checkZone(text string) error {
	if _, err := zones.Parse(text); err != nil {
		return errors.New("it is not a time zone such as Europe/Paris or UTC")
	}
	return nil
}

func checkDollarBurst(text string) error {
	if n, err := notation.ParseDollars(text); err != nil || n == 0 {
		return errors.New("a burst must be an amount above $0, like $5 or $0.50")
	}
	return nil
}

func (u use) checkLimit(text string) error {
	rate, err := notation.ParseLimit(text)
	switch {
	case err != nil && u.dollars:
		return errors.New("it is no limit; write it like $500, $0.50/day or unlimited")
	case err != nil || rate.Count > mete.MaxUnits:
		return errors.New("it is no limit; write it like 1000, 100/min or unlimited")
	case rate.Unlimited || rate.Period == 0:
		return nil
	case u.recorded && !rate.Calendar:
		return errors.New("its rule has record, which needs a calendar period; write it like 1000 or 1000/month")
	}
	limit, err := rate.Limit(u.algorithm)
	switch {
	case err == nil && limit.Err() == nil:
		return nil
	case u.algorithm == mete.AlgConcurrency:
		return errors.New("concurrency counts requests in flight, and has no period; write a number alone")
	case err != nil:
		return fmt.Errorf("only fixed-window can follow calendar months, and its rule is %s; write 30d", u.algorithm)
	}
	return fmt.Errorf("its count or its period is out of range for %s; a period is from 1 ms to 400 days", u.algorithm)
}
