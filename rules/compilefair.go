package rules

import (
	"fmt"
	"slices"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// fair compiles who the rule's tenants are.
func (c compiler) fair(r *policy.Rule, src Fair, algorithm mete.Algorithm, at site) (err error) {
	r.Fair.Weight = policy.NoAttr
	if len(src.By) == 0 && src.Weight == "" {
		return nil
	}
	if err := checkSharing(r, "fair", algorithm, at); err != nil {
		return err
	}
	r.Fair.By, err = c.parts("by", src.By, at.Field("by"))
	if err != nil {
		return err
	}
	isBeyondKey := func(attr int) bool { return !slices.Contains(r.Key, attr) }
	switch {
	case len(src.By) == 0:
		return at.Fault("fair does not say who the tenants are", "name them, such as by: [tenant]")
	case !slices.ContainsFunc(r.Fair.By, isBeyondKey):
		return at.Field("by").Fault("the key already gives each tenant a budget of its own, so nothing is shared",
			"take the tenant out of the key, or remove fair")
	case src.Weight == "":
		return nil
	}
	r.Fair.Weight, err = c.trusted(src.Weight, "weight", at.Field("weight"))
	return err
}

// checkHeadrooms checks the rule's headroom and its overrides', and gives the rule's to
// those that have none.
func checkHeadrooms(r *policy.Rule, algorithm mete.Algorithm, at site) error {
	if err := checkHeadroom(r, r.Headroom, &r.Terms, algorithm, at); err != nil {
		return err
	}
	for i := range r.Overrides {
		o := &r.Overrides[i]
		at := at.Field("overrides").Item(i)
		terms, _ := o.Over(r)
		switch {
		case o.Headroom == 0:
			o.Headroom = r.Headroom
		case terms.Unlimited:
			return at.Field("headroom").Fault("headroom means nothing when the limit is unlimited",
				"remove it, or give a limit such as 100/s")
		case 0 < o.Headroom && o.Headroom < r.Headroom:
			return at.Field("headroom").Fault(
				fmt.Sprintf("an override can only raise its rule's headroom, which is %d%%", r.Headroom),
				"give the rule the least headroom, and more to the requests that matter less")
		}
		if err := checkHeadroom(r, o.Headroom, terms, algorithm, at); err != nil {
			return err
		}
	}
	return nil
}

func checkHeadroom(r *policy.Rule, percent int, terms *policy.Terms, algorithm mete.Algorithm, at site) error {
	if percent == 0 {
		return nil
	}
	at = at.Field("headroom")
	floor, adapts := terms.Limit.Adaptive()
	switch {
	case percent < 0 || percent > 100:
		return at.Fault(fmt.Sprintf("a headroom of %d%% is out of range", percent), "use 1% to 100%")
	case adapts && floor*int64(100-percent) < 100:
		const format = "a headroom of %d%% leaves no slot when the adaptive limit is at its min of %d, " +
			"and a limit that admits nothing cannot learn to rise"
		return at.Fault(fmt.Sprintf(format, percent, floor), "raise min, or lower the headroom")
	}
	return checkSharing(r, "headroom", algorithm, at)
}

// checkSharing refuses what cannot go with the field, which is fair or headroom.
func checkSharing(r *policy.Rule, field string, algorithm mete.Algorithm, at site) error {
	switch {
	case algorithm == "":
		return at.Fault(field+" means nothing when the limit is unlimited", "remove it, or give a limit such as 100/s")
	case algorithm != mete.AlgTokenBucket && algorithm != mete.AlgConcurrency:
		return at.Fault(field+" is only for token-bucket and concurrency, not "+string(algorithm), fixAlgorithm)
	case r.Lease:
		return at.Fault(field+" cannot go with lease, since nodes that hold units would not see what is left",
			"remove "+field+" or lease")
	case r.Postpaid:
		return at.Fault(field+" cannot go with postpaid, which charges even the requests that it refuses",
			"remove "+field+" or postpaid")
	case r.Ban > 0:
		return at.Fault(field+" cannot go with ban, since giving way to others would start one",
			"remove "+field+" or ban")
	}
	return nil
}
