package rules_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

func perMonth(n int64) mete.Limit { return mete.CalendarWindow(n, mete.Month) }

// sold is a quota of 10, or of 100 on the pro plan, or none on the top one.
func sold() rules.Rule {
	return rules.Rule{
		Name: "monthly", Key: []string{"tenant"}, Limit: perMonth(10), Cost: rules.CostFrom("tokens"), Record: true,
		Overrides: []rules.Override{
			{Match: rules.Match{"plan": {"pro"}}, Limit: perMonth(100)},
			{Match: rules.Match{"plan": {"top"}}, Unlimited: true},
		},
	}
}

var acme = map[string]string{"tenant": "acme"}

// onEachStore runs a test that does not move the clock.
func onEachStore(t *testing.T, test func(r *rig)) {
	t.Run("memory", func(t *testing.T) { test(newRig(t, everyone)) })
	t.Run("redis", func(t *testing.T) {
		r := &rig{T: t, now: time.Now()}
		r.useRedisAt(redistest.Start(t).URL, slog.New(slog.DiscardHandler))
		test(r)
	})
}

func (r *rig) records(q rules.RecordQuery) (all []rules.Record) {
	r.Helper()
	q.Rule = "monthly"
	q.Max = 2
	for {
		page, next, err := r.Records(r.Context(), q)
		if err != nil {
			r.Fatal(err)
		}
		all = append(all, page...)
		if next == "" {
			return all
		}
		q.Cursor = next
	}
}

// exports checks rows such as "acme 7+0": the key, what it used, and its grants.
func (r *rig) exports(q rules.RecordQuery, want ...string) {
	r.Helper()
	var got []string
	for _, record := range r.records(q) {
		row := ""
		for _, part := range record.Key {
			row += part.Value + " "
		}
		got = append(got, fmt.Sprintf("%s%d+%d", row, record.Used, record.Granted))
	}
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.Errorf("%+v: exported %q, want %q", q, got, want)
	}
}

func (r *rig) stands(attrs string, want ...rules.Standing) {
	r.Helper()
	got, err := r.Standings(r.Context(), r.request(attrs))
	for i := range got {
		got[i].ResetAfter = 0
	}
	if err != nil || !slices.Equal(got, want) {
		r.Errorf("%q: got %+v, %v; want %+v", attrs, got, err, want)
	}
}

func (r *rig) grant(attributes map[string]string, units int64, id string) rules.GrantResult {
	r.Helper()
	granted, err := r.Grant(r.Context(), "monthly", attributes, units, id)
	if err != nil {
		r.Fatal(err)
	}
	return granted
}

func (r *rig) refused(err error, cause string) {
	r.Helper()
	if !errors.Is(err, mete.ErrInvalid) || !strings.Contains(err.Error(), cause) {
		r.Errorf("error %v, want an invalid input that mentions %q", err, cause)
	}
}

func TestARecordHasEarlierUsageAndOutlastsAReset(t *testing.T) {
	onEachStore(t, func(r *rig) {
		unrecorded := sold()
		unrecorded.Record = false
		r.load(unrecorded)
		r.admits(1, 1, "tenant=acme tokens=4")
		r.exports(rules.RecordQuery{Attributes: acme}, "acme 4+0")
		_, _, err := r.Records(r.Context(), rules.RecordQuery{Rule: "monthly"})
		r.refused(err, "set record: true")

		r.load(sold())
		r.exports(rules.RecordQuery{Attributes: acme}, "acme 4+0")
		r.admits(2, 3, "tenant=acme tokens=3")
		r.grant(acme, 50, "")
		if cleared, err := r.Reset(r.Context(), "monthly", acme); err != nil || !cleared.Usage {
			r.Errorf("the reset found %+v, %v", cleared, err)
		}
		r.admits(1, 1, "tenant=acme tokens=60")
		r.admits(1, 1, "tenant=zed tokens=1")
		r.exports(rules.RecordQuery{}, "acme 70+50", "zed 1+0")
		r.exports(rules.RecordQuery{Attributes: acme, Period: r.now.UTC().Format("2006-01")}, "acme 70+50")
	})
}

func TestAnUnlimitedPlanIsCountedAndNeverAdvertised(t *testing.T) {
	onEachStore(t, func(r *rig) {
		rule := sold()
		rule.Ban = time.Hour
		r.load(rule)
		r.admits(1, 2, "tenant=acme tokens=6") // and is banned

		req := r.request("tenant=acme plan=top tokens=500")
		req.Hold = time.Minute
		res, err := r.Take(r.Context(), req)
		if err != nil {
			r.Fatal(err)
		}
		headers := http.Header{}
		header.Write(headers, res)
		header.WriteLegacy(headers, res, r.now)
		if res.Decision != (mete.Decision{Outcome: mete.Allowed}) || len(res.Limits) > 0 || len(headers) > 0 {
			r.Errorf("got %+v, with the headers %v", res, headers)
		}
		if err := res.Ticket.Settle(r.Context(), rules.Usage{Attributes: map[string]int64{"tokens": 44}}); err != nil {
			r.Fatal(err)
		}
		r.exports(rules.RecordQuery{}, "acme 50+0")
		r.stands("tenant=acme plan=top", rules.Standing{Rule: "monthly", Unlimited: true, Counted: true, Used: 50})
		r.stands("tenant=acme", rules.Standing{Rule: "monthly", Counted: true, Limit: 10, Used: 50})

		r.takeGroup(r.group("tenant=b plan=top tokens=70", "tenant=c tokens=2"), mete.Allowed)
		r.takeGroup(r.group("tenant=b plan=top tokens=70", "tenant=c tokens=9"), mete.Limited)
		r.exports(rules.RecordQuery{}, "acme 50+0", "b 70+0", "c 2+0")
	})
}

func TestAnyTextOfAKeyComesBack(t *testing.T) {
	onEachStore(t, func(r *rig) {
		for _, key := range [][]string{{"tenant"}, {"tenant", "user"}} {
			rule := rules.Rule{Name: "monthly", Key: key, Limit: mete.CalendarWindow(10, mete.Calendar(len(key))), Record: true}
			r.load(rule)
			for _, text := range []string{"", "a,b\n\"", "\x1f", "x\x1e", "\xff\x00é", "(absent) anyone!", strings.Repeat("long", 500)} {
				req := r.NewRequest(rules.ViaAPI)
				for _, name := range key {
					if err := req.Set(name, text); err != nil {
						r.Fatal(err)
					}
				}
				if _, err := r.Take(r.Context(), req); err != nil {
					r.Fatal(err)
				}
				req.Release()
				hasText := func(record rules.Record) bool {
					return record.Key[0].Value == text && record.Key[len(key)-1] == rules.KeyPart{Name: key[len(key)-1], Value: text}
				}
				if !slices.ContainsFunc(r.records(rules.RecordQuery{}), hasText) {
					r.Errorf("%q under %q is not on record", text, key)
				}
			}
		}
	})
}

func TestAStandInIsLimitedAndNotRecorded(t *testing.T) {
	r := newIDRig(t, rules.Rule{Name: "monthly", Key: []string{"tenant"}, Limit: perMonth(2), Record: true})
	r.admits(2, 3, "api_key=invented ip=192.0.2.1")
	r.admits(1, 1, "api_key=k2 ip=192.0.2.1")
	r.grant(map[string]string{"tenant": "(absent) 192.0.2.1"}, 1, "")
	r.admits(1, 2, "api_key=invented ip=192.0.2.1")
	r.exports(rules.RecordQuery{}, "acme 1+0")
}

func TestUsageChargesNothingAndNeedsNoCost(t *testing.T) {
	onEachStore(t, func(r *rig) {
		for _, algorithm := range mete.Algorithms() {
			limit := mete.NewLimit(algorithm, 10, 400*24*time.Hour)
			if algorithm == mete.AlgLeakyBucket {
				limit = limit.WithQueue(9)
			}
			name := string(algorithm)
			r.load(rules.Rule{Name: name, Limit: limit, Cost: rules.CostFrom("tokens")}, rules.Rule{Name: "free", Unlimited: true})
			r.admits(1, 1, "tokens=3")
			for range 2 {
				r.stands("", rules.Standing{Rule: name, Counted: true, Limit: 10, Used: 3, Remaining: 7},
					rules.Standing{Rule: "free", Unlimited: true})
			}
		}
	})
}

func TestAGrantOutlastsThePlanAndCountsOnce(t *testing.T) {
	onEachStore(t, func(r *rig) {
		rule := sold()
		daily := rules.Override{Match: rules.Match{"plan": {"daily"}}, Limit: mete.CalendarWindow(1, mete.Day)}
		rule.Overrides = append(rule.Overrides, daily)
		r.load(rule)
		first, again := r.grant(acme, 20, "order-1"), r.grant(acme, 20, "order-1")
		if first.Repeated || !again.Repeated || again.Granted != 20 || again.Remaining != 30 {
			r.Errorf("got %+v, and then %+v", first, again)
		}
		r.exports(rules.RecordQuery{}, "acme 0+20")

		r.admits(1, 1, "tenant=acme tokens=25")
		res := r.take("tenant=acme tokens=25")
		headers := http.Header{}
		header.Write(headers, res)
		header.WriteLegacy(headers, res, r.now)
		got := headers.Get("RateLimit") + " " + headers.Get("RateLimit-Policy") + " " + headers.Get("X-RateLimit-Limit")
		if !strings.HasPrefix(got, `"monthly";r=5;`) || !strings.HasSuffix(got, ` "monthly";q=30 30`) {
			r.Errorf("the headers are %s", got)
		}
		r.stands("tenant=acme plan=pro",
			rules.Standing{Rule: "monthly", Counted: true, Limit: 100, Used: 25, Granted: 20, Remaining: 95})
		r.remains("tenant=acme plan=daily tokens=0", 21)
	})
}

func TestAGrantPutsOffABanForFailures(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "monthly", Limit: perMonth(1), CountStatus: []int{401}, Ban: time.Hour})
	r.grant(nil, 2, "")
	for range 3 {
		res := r.take("")
		if err := res.Ticket.Settle(t.Context(), rules.Usage{Status: 401}); err != nil || !res.Allowed() {
			t.Fatalf("got %v, %v", res.Outcome, err)
		}
	}
	if !r.take("").Banned {
		t.Error("the limit and the grant are used up, and there is no ban")
	}
}

func TestAGrantFindsTheCallersCalendarOrAsksForIt(t *testing.T) {
	onEachStore(t, func(r *rig) {
		rule := sold()
		rule.From = rules.From{ResetDay: "burst", Limit: "quota"}
		r.load(rule)
		r.admits(1, 1, "tenant=acme burst=15 quota=unlimited tokens=12")
		_, err := r.Grant(r.Context(), "monthly", acme, 5, "")
		r.refused(err, `depends on the attribute "burst"`)
		r.grant(map[string]string{"tenant": "acme", "burst": "15"}, 5, "")
		r.remains("tenant=acme burst=15 tokens=0", 3)
		r.exports(rules.RecordQuery{}, "acme 12+5")
		r.rejects(r.request("tenant=acme quota=5/min tokens=1"), "which record needs")
	})
}

func TestAGrantFindsATenantsCalendarInALookupFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "accounts.csv")
	const rows = "api_key,tenant,plan,quota\nk0,zed,,\nk1,acme,15,7\nk2,acme,15,7\n"
	if err := os.WriteFile(file, []byte(rows), 0o600); err != nil {
		t.Fatal(err)
	}
	rule := rules.Rule{Name: "monthly", Key: []string{"tenant"}, Limit: perMonth(10)}
	rule.From = rules.From{ResetDay: "plan", Limit: "quota"}
	r := newIDRig(t, rule)
	_, err := r.Grant(t.Context(), "monthly", acme, 5, "")
	r.refused(err, `depends on the attribute "plan"`) // a function cannot be searched

	r.set(accountSet(rules.Lookup{File: file}, rule))
	if granted := r.grant(acme, 5, ""); granted.Limit != 7 {
		t.Errorf("got %+v, want the limit of acme's row", granted)
	}
	r.grant(map[string]string{"tenant": "zed"}, 1, "")
	r.admits(12, 13, "api_key=k2")
	r.admits(11, 12, "api_key=k0")
	if cleared, err := r.Reset(t.Context(), "monthly", acme); err != nil || !cleared.Usage {
		t.Errorf("the reset found %+v, %v", cleared, err)
	}
}

func TestPeriodsArePickedByTheirOwnDates(t *testing.T) {
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	if err != nil {
		t.Fatal(err)
	}
	rule := rules.Rule{Name: "monthly", Key: []string{"tenant"}, Limit: perMonth(10).WithTimezone(tokyo), Record: true}
	r := newRig(t, rule)
	r.now = start.AddDate(0, 0, 10)
	r.admits(1, 1, "tenant=acme")
	r.now = start.AddDate(0, 1, 10)
	r.admits(2, 2, "tenant=acme")
	r.exports(rules.RecordQuery{Period: "2026-12"})
	r.exports(rules.RecordQuery{Period: "2027-01"}, "acme 1+0")
	r.exports(rules.RecordQuery{Period: "2027-02-01"}, "acme 2+0")
	r.exports(rules.RecordQuery{Period: "2027-02-02"})
	for _, tenant := range []string{"acme", "unseen"} {
		now := r.records(rules.RecordQuery{Attributes: map[string]string{"tenant": tenant}})[0]
		got := now.Start.Format(time.RFC3339) + " " + now.End.Format(time.RFC3339)
		if got != "2027-02-01T00:00:00+09:00 2027-03-01T00:00:00+09:00" {
			t.Errorf("the period of %s is %s", tenant, got)
		}
	}

	rule.From.Timezone = "plan"
	r.load(rule)
	r.admits(1, 1, "tenant=east plan=Pacific/Auckland")
	r.admits(1, 1, "tenant=west plan=Pacific/Honolulu")
	r.exports(rules.RecordQuery{Period: "2027-02-01"}, "acme 2+0", "east 1+0", "west 1+0")
	r.exports(rules.RecordQuery{Period: "2027-01"}, "acme 1+0")
}

func TestBadGrantsAndQueriesAreRefused(t *testing.T) {
	r := newRig(t, sold(), rules.Rule{Name: "bucket", Limit: mete.TokenBucket(1, time.Second)})
	grant := func(rule string, attributes map[string]string, units int64, id string) error {
		_, err := r.Grant(t.Context(), rule, attributes, units, id)
		return err
	}
	r.refused(grant("montly", acme, 1, ""), "no rule of that name")
	r.refused(grant("bucket", nil, 1, ""), "is token-bucket")
	r.refused(grant("monthly", nil, 1, ""), `"tenant" is missing`)
	r.refused(grant("monthly", acme, 0, ""), "1 or more")
	r.refused(grant("monthly", acme, 1, strings.Repeat("x", 129)), "at most 128")
	_, _, err := r.Records(t.Context(), rules.RecordQuery{Rule: "monthly", Period: "2027-13"})
	r.refused(err, "like 2027-01")
	r.exports(rules.RecordQuery{})

	plain := struct{ mete.Store }{r.store}
	_, err = rules.New(rules.Set{Attributes: attributes, Rules: []rules.Rule{sold()}}, plain)
	r.refused(err, "mete.Bookkeeper")
}

func TestAnOutageFailsGrantsAndUsageButNoUnlimitedPlan(t *testing.T) {
	server := redistest.Start(t)
	r := &rig{T: t, now: time.Now()}
	r.useRedisAt(server.URL, slog.New(slog.DiscardHandler))
	rule := sold()
	rule.OnFailure = mete.FailRefuse
	r.load(rule)
	server.Kill()

	r.admits(0, 1, "tenant=acme tokens=1")
	r.admits(1, 1, "tenant=acme plan=top tokens=1")
	if _, err := r.Grant(t.Context(), "monthly", acme, 1, ""); err == nil || errors.Is(err, mete.ErrInvalid) {
		t.Errorf("a grant got %v", err)
	}
	standings, err := r.Standings(t.Context(), r.request("tenant=acme"))
	if err == nil || errors.Is(err, mete.ErrInvalid) || !slices.Equal(standings, []rules.Standing{{Rule: "monthly", Limit: 10}}) {
		t.Errorf("usage is %+v, %v", standings, err)
	}
}
