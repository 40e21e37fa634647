package rules_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/alloctest"
	"github.com/mete/mete/rules"
)

func TestRefusalByOneRuleChargesNoOther(t *testing.T) {
	team := rules.Rule{Name: "team", Limit: perMinute(10)}
	member := rules.Rule{Name: "member", Key: []string{"user"}, Limit: perMinute(4)}
	for _, order := range []struct {
		rules []rules.Rule
		left  []int64
	}{{[]rules.Rule{team, member}, []int64{2, 0}}, {[]rules.Rule{member, team}, []int64{0, 2}}} {
		r := newRig(t, order.rules...)
		r.admits(4, 20, "user=x")
		r.admits(4, 4, "user=y")
		r.remains("user=y", order.left...)
	}
}

func TestRulesOnOneKeyKeepTheirOwnUsage(t *testing.T) {
	key := []string{"user"}
	r := newRig(t,
		rules.Rule{Name: "all", Key: key, Limit: perMinute(500)},
		rules.Rule{Name: "writes", Key: key, Match: rules.Match{"method": {"POST"}}, Limit: perMinute(6)})
	r.admits(6, 10, "user=x method=POST")
	r.remains("user=x method=GET", 494)

	r = newRig(t,
		rules.Rule{Name: "minute", Key: key, Limit: perMinute(2)},
		rules.Rule{Name: "day", Key: key, Limit: mete.FixedWindow(10, 24*time.Hour)})
	for minute := range 7 {
		r.now = start.Add(time.Duration(minute) * time.Minute)
		r.admits(2*min(max(5-minute, 0), 1), 3, "user=x")
	}
}

func TestShortWindowsLeaveLongOnesAlone(t *testing.T) {
	r := newRig(t,
		rules.Rule{Name: "second", Key: []string{"user"}, Limit: mete.FixedWindow(10, time.Second)},
		rules.Rule{Name: "hour", Key: []string{"tenant"}, Limit: mete.FixedWindow(30, time.Hour)})
	for i := range int64(10) {
		if got := r.take("user=x tenant=y").Limits[1].Decision.Remaining; got != 29-i {
			t.Errorf("call %d: %d left in the hour", i+1, got)
		}
		r.now = r.now.Add(300 * time.Millisecond)
	}
}

func TestRaisedLimitKeepsUsage(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "api", Limit: mete.FixedWindow(5, time.Hour)})
	r.admits(5, 30, "")
	r.load(rules.Rule{Name: "api", Limit: mete.FixedWindow(12, time.Hour)})
	if res := r.take(""); res.Limit != 12 || res.Remaining != 6 {
		t.Errorf("after the raise: %+v", res.Decision)
	}
	r.admits(6, 29, "")
}

func TestKeysAreExactAndTheirPartsStayApart(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "api", Key: []string{"tenant", "user"}, Limit: perMinute(1)})
	for _, attrs := range []string{"tenant=a user=bc", "tenant=ab user=c", "tenant=abc user=", "tenant= user=abc", "tenant=a user=BC"} {
		r.admits(1, 2, attrs)
	}
}

func TestSpellingsOfBuiltInAttributesShareAKey(t *testing.T) {
	for attr, groups := range map[string][][]string{
		"ip": {
			{"192.0.2.1", "192.0.2.1:80", "::ffff:c000:201", "[::ffff:192.0.2.1]:443", "64:ff9b::c000:201"},
			{"192.0.2.2", "64:ff9b::c000:202"},
			{"2001:db8:0:1::/64", "2001:db8:0:1::192.0.2.1", "[2001:DB8:0:1::5]:80", "[2001:db8:0:1::6]"},
			{"fe80::/64", "fe80::1%eth0", "[fe80::2%eth1]:80"},
		},
		"path": {
			{"/a/b", "/A/B/", "//a/./b", "/x/../a/b", "/%61%2Fb?q=1", "/../a/b#top", "http://example.test/a/b", "a/b"},
			{"/", "", "/..", "http://example.test", "/?a=http://b/c"},
			{"/%zz/a%", "/%zz/%61%"},
			{"/%61", "/%2561"},
			{"/é", "/%C3%89"},
		},
		"host":   {{"example.test", "EXAMPLE.test:8080", "example.test.", "example.test.:"}, {"::1", "[::1]:80"}},
		"method": {{"POST", "post"}},
	} {
		r := newRig(t, rules.Rule{Name: "api", Key: []string{attr}, Limit: perMinute(1)})
		for _, group := range groups {
			for i, spelling := range group[1:] {
				res := r.take(attr + "=" + spelling)
				if got := res.Limits[0].ShownKey()[0].Value; strings.Fields(got)[0] != group[0] || res.Allowed() != (i == 0) {
					t.Errorf("%s %q: key %q, %v; want %q", attr, spelling, got, res.Outcome, group[0])
				}
			}
		}
	}
}

func TestMatching(t *testing.T) {
	for _, c := range []struct{ attr, pattern, yes, no string }{
		{"path", "/v1/*", "/v1/a /V1/a/b /v1/ /v1 /x/../v1/a /v1/../a", "/v10 /v2/a /x/../a"},
		{"path", "/Login/", "/login /LOGIN/ /login?next=/", "/login/x"},
		{"path", "/caf%C3%A9", "/café /CAF%c3%a9", "/cafe"},
		{"path", "/a/*/c", "/a/b/c /a/b/b/c", "/a/c /a/b/d"},
		{"path", "*.PHP", "/a.php /a/b.php?x", "/a.phps"},
		{"path", "/*", "/ /a", ""},
		{"method", "get", "GET HEAD head", "POST"},
		{"method", "HEAD", "HEAD", "GET"},
		{"host", "*.Example.test", "a.example.test A.example.test:443", "example.test aexample.test"},
		{"ip", "192.0.2.9/24", "192.0.2.1 ::ffff:192.0.2.1", "192.0.3.1 ::c000:201"},
		{"ip", "::ffff:10.0.0.0/104", "10.1.2.3", "11.0.0.1"},
		{"ip", "2001:db8::1", "2001:db8::1", "2001:db8::2"},
		{"ip", "*", "192.0.2.1 ::1", ""},
		{"tenant", "ab*ba", "abba ab-ba", "aba ABBA"},
		{"tenant", "*", "a *", ""},
	} {
		r := newRig(t, rules.Rule{Name: "shut", Match: rules.Match{c.attr: {c.pattern}}, Limit: perMinute(0)})
		r.admits(1, 1, "")
		for want, values := range []string{c.yes, c.no} {
			for value := range strings.FieldsSeq(values) {
				r.admits(want, 1, c.attr+"="+value)
			}
		}
	}
}

func TestAbsentKeyAttributeSkipsTheRuleAndIsCounted(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "api", Key: []string{"api_key"}, Limit: perMinute(1)})
	r.admits(3, 3, "ip=192.0.2.1")
	r.admits(1, 3, "api_key=k")
	if got := r.Stats(); !slices.Equal(got, []rules.Stats{{Rule: "api", Skipped: 3}}) {
		t.Errorf("stats %+v", got)
	}
}

func TestFirstOverrideWinsUntilItEnds(t *testing.T) {
	end := start.Add(30 * time.Second)
	r := newRig(t, rules.Rule{Name: "api", Key: []string{"tenant"}, Limit: perMinute(2), Overrides: []rules.Override{
		{Match: rules.Match{"ip": {"192.0.2.0/24"}}, Unlimited: true},
		{Match: rules.Match{"tenant": {"acme"}}, Limit: perMinute(100), Until: end},
		{Match: rules.Match{"plan": {"pro"}}, Limit: perMinute(10)},
		{Match: rules.Match{"path": {"/search"}}, Cost: rules.FixedCost(2)},
		{Match: rules.Match{"path": {"/free"}}, Cost: rules.FixedCost(0)},
	}})
	r.admits(9, 9, "tenant=a ip=192.0.2.1")
	r.admits(9, 9, "tenant=a path=/free")
	r.admits(1, 9, "tenant=a path=/search")
	r.admits(8, 20, "tenant=a plan=pro path=/search")
	r.admits(7, 7, "tenant=acme plan=pro")
	r.now = end.Add(-time.Microsecond)
	r.remains("tenant=acme plan=pro", 93)
	r.now = end
	r.remains("tenant=acme plan=pro", 3)
}

func TestUnlimitedRuleIsLimitedByItsOverrides(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "api", Unlimited: true, Overrides: []rules.Override{
		{Match: rules.Match{"plan": {"free"}}, Limit: perMinute(2)},
		{Match: rules.Match{"plan": {"pro"}}, Cost: rules.FixedCost(5)},
	}})
	r.admits(5, 5, "plan=pro")
	r.admits(2, 5, "plan=free")
}

func TestBadCostsChargeNothing(t *testing.T) {
	r := newRig(t,
		rules.Rule{Name: "calls", Limit: perMinute(3)},
		rules.Rule{Name: "tokens", Match: rules.Match{"path": {"/chat"}}, Limit: perMinute(100), Cost: rules.CostFrom("tokens")})
	for _, cost := range []int64{-5, mete.MaxUnits + 1} {
		req := r.request("")
		req.Cost = cost
		r.rejects(req, "cost")
	}
	r.rejects(r.request("path=/chat"), "absent")
	for _, tokens := range []string{"", "-1", "1.5", "many", "1000000000000000", "99999999999999999999"} {
		r.rejects(r.request("path=/chat tokens="+tokens), "whole number")
	}
	r.admits(1, 2, "path=/chat tokens=60")
	r.remains("path=/chat tokens=0", 2, 40)
	r.admits(2, 3, "")
}

func TestSetRejectsWhatNoRuleCouldRead(t *testing.T) {
	req := newRig(t, rules.Rule{Name: "api", Limit: perMinute(1)}).request("")
	for _, c := range [][2]string{{"tenat", "a"}, {"via", "http"}, {"ip", "example.test"}, {"ip", ""}, {"ip", "192.0.2.1:http"}} {
		if err := req.Set(c[0], c[1]); !errors.Is(err, mete.ErrInvalid) || !strings.Contains(err.Error(), c[0]) {
			t.Errorf("Set%q: %v", c, err)
		}
	}
}

func TestCallerGivesTheLimit(t *testing.T) {
	base := mete.TokenBucket(10, time.Minute).WithBurst(2)
	r := newRig(t, rules.Rule{Name: "api", Key: []string{"tenant"}, Limit: base, From: rules.From{Limit: "quota", Burst: "burst"},
		Overrides: []rules.Override{{Match: rules.Match{"plan": {"trial"}}, Limit: mete.TokenBucket(1, time.Minute)}}})
	for attrs, want := range map[string]mete.Limit{
		"":                    base,
		"quota=50":            mete.TokenBucket(50, time.Minute).WithBurst(10),
		"quota=5/s":           mete.TokenBucket(5, time.Second).WithBurst(60),
		"burst=7":             base.WithBurst(7),
		"quota=50 burst=7":    mete.TokenBucket(50, time.Minute).WithBurst(7),
		"quota=0 burst=7":     mete.TokenBucket(0, time.Minute),
		"quota=50 plan=trial": mete.TokenBucket(1, time.Minute),
	} {
		if got := r.take("tenant=a " + attrs).Limits[0].Limit; got != want {
			t.Errorf("%q: limit %v, want %v", attrs, got, want)
		}
	}
	r.admits(20, 20, "tenant=b quota=unlimited")
	for _, attrs := range []string{"quota=-1", "quota=lots", "quota=5/0s", "quota=", "burst=0", "burst=x"} {
		r.rejects(r.request("tenant=b "+attrs), attrs[:5])
	}
	r.remains("tenant=b", 2)
}

func TestCallersLimitKeepsTheRulesShape(t *testing.T) {
	for limit, want := range map[mete.Limit]mete.Limit{
		mete.SlidingWindow(10, time.Minute).WithBuckets(6): mete.SlidingWindow(3, time.Minute).WithBuckets(6),
		mete.TokenBucket(10, time.Minute).WithInitial(5):   mete.TokenBucket(3, time.Minute).WithInitial(3),
	} {
		r := newRig(t, rules.Rule{Name: "api", Limit: limit, From: rules.From{Limit: "quota"}})
		if got := r.take("quota=3").Limits[0].Limit; got != want {
			t.Errorf("limit %v, want %v", got, want)
		}
	}
}

func TestLimitZeroIsNeverEvenWhenFailuresAreAllowed(t *testing.T) {
	for _, algorithm := range mete.Algorithms() {
		for cost := range int64(2) {
			r := newRig(t, rules.Rule{Name: "shut", Limit: mete.NewLimit(algorithm, 0, time.Second), Cost: rules.FixedCost(cost), OnFailure: mete.FailAllow})
			if res := r.take(""); res.Outcome != mete.Never || res.RetryAfter != 0 || res.Err != nil {
				t.Errorf("%s, cost %d: %+v", algorithm, cost, res)
			}
		}
	}
}

func TestFullStoreLiftsNoLimit(t *testing.T) {
	for _, policy := range []mete.FailurePolicy{mete.FailRefuse, mete.FailAllow} {
		r := &rig{T: t, now: start}
		r.useMemory(8 << 10)
		r.load(rules.Rule{Name: "api", Key: []string{"user"}, Limit: mete.FixedWindow(1, time.Hour), OnFailure: policy})
		r.admits(1, 1, "user=first")
		var roomless uint64
		for i := range 1000 {
			switch res := r.take(fmt.Sprint("user=", i)); {
			case policy == mete.FailAllow && res.Allowed() && res.Degraded,
				policy != mete.FailAllow && res.Outcome == mete.Unavailable && errors.Is(res.Err, mete.ErrFull):
				roomless++
			case !res.Allowed():
				t.Fatalf("policy %d: %+v", policy, res)
			}
		}
		r.admits(0, 1, "user=first")
		if got := r.Stats()[0].Undecided; got != roomless || got < 500 {
			t.Errorf("policy %d: %d counted, %d without room", policy, got, roomless)
		}
	}
}

type brokenStore struct{ mete.Store }

func (brokenStore) Take(context.Context, []mete.Charge, []mete.Decision) error {
	return errors.ErrUnsupported
}

func TestStoreThatGivesNoAnswerIsUnavailable(t *testing.T) {
	r := &rig{T: t, store: brokenStore{}}
	r.load(rules.Rule{Name: "api", Limit: perMinute(1)})
	if res := r.take(""); res.Outcome != mete.Unavailable || !errors.Is(res.Err, errors.ErrUnsupported) {
		t.Errorf("%+v", res)
	}
}

func TestReleasedRequestKeepsNothing(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "api", Limit: perMinute(100), Overrides: []rules.Override{{Match: rules.Match{"plan": {"pro"}}, Unlimited: true}}})
	for i := range int64(10) {
		req := r.request("plan=pro")
		req.Cost, req.Peek = 9, true
		req.Release()
		if res := r.take(""); res.Remaining != 99-i {
			t.Fatalf("%+v", res)
		}
	}
}

func TestConcurrentRequestsAdmitExactlyTheLimit(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "all", Limit: perMinute(700)}, rules.Rule{Name: "each", Key: []string{"user"}, Limit: perMinute(100)})
	var allowed atomic.Int64
	var wg sync.WaitGroup
	for user := range 8 {
		wg.Go(func() {
			for range 300 {
				req := r.request(fmt.Sprint("user=", user))
				if res, err := r.Take(t.Context(), req); err == nil && res.Allowed() {
					allowed.Add(1)
				}
				req.Release()
			}
		})
	}
	wg.Wait()
	if got := allowed.Load(); got != 700 {
		t.Errorf("%d allowed, want 700", got)
	}
}

func TestTakeDoesNotAllocate(t *testing.T) {
	rule := rules.Rule{Name: "api", Match: rules.Match{"path": {"/v1/*"}}, Key: []string{"ip", "tenant", "api_key"}, Limit: perMinute(1e9), Cost: rules.CostFrom("tokens")}
	for i := range 20 {
		rule.Overrides = append(rule.Overrides, rules.Override{Match: rules.Match{"ip": {fmt.Sprintf("2001:db8:%d::/48", i)}}, Limit: perMinute(1e8), Until: start.Add(time.Hour)})
	}
	r := newRig(t, rule, rules.Rule{Name: "all", Limit: perMinute(1e9)})
	req := r.NewRequest(rules.ViaHTTP) // not released, as the race detector makes pools forget
	allocs := alloctest.Least(func() {
		err := errors.Join(req.Set("ip", "[2001:db8:7::1]:443"), req.Set("path", "/v1/chat?x=1"), req.Set("tenant", "acme"), req.Set("tokens", "900"))
		if res, _ := r.Take(t.Context(), req); err != nil || !res.Allowed() || res.Limit != 1e8 {
			t.Fatal(res, err)
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
