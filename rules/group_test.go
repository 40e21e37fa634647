package rules_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/alloctest"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// group makes a part of each list of attributes.
func (r *rig) group(parts ...string) *core.Group {
	g := (*core.Engine)(r.Engine).NewGroup(rules.ViaEnvoy)
	for _, attrs := range parts {
		part := g.Add()
		for pair := range strings.FieldsSeq(attrs) {
			name, value, _ := strings.Cut(pair, "=")
			part.Offer(name, value)
		}
	}
	return g
}

func (r *rig) takeGroup(g *core.Group, want mete.Outcome, parts ...mete.Outcome) *rules.Result {
	r.Helper()
	res := (*core.Engine)(r.Engine).TakeGroup(r.Context(), g)
	if res.Outcome != want {
		r.Errorf("the group is %v (%v), want %v", res.Outcome, res.Err, want)
	}
	for i, want := range parts {
		if got := g.Parts()[i].Result().Outcome; got != want {
			r.Errorf("part %d is %v, want %v", i, got, want)
		}
	}
	return res
}

var (
	everyone  = rules.Rule{Name: "all", Limit: perMinute(100)}
	perTenant = rules.Rule{Name: "tenant", Key: []string{"tenant"}, Limit: perMinute(5)}
)

func TestGroupIsAllOrNothingAndChargesEachStateOnce(t *testing.T) {
	r := newRig(t, everyone, perTenant)
	g := r.group("tenant=a", "tenant=a", "tenant=b", "tenant=a")
	parts := g.Parts()
	parts[1].Cost, parts[3].Cost, parts[3].Peek = 3, 5, true
	if res := r.takeGroup(g, mete.Allowed); len(res.Limits) != 3 || res.Limits[2].ShownKey()[0].Value != "b" || parts[0].Result().Remaining != 2 {
		t.Errorf("got %+v", res)
	}
	r.takeGroup(g, mete.Limited, mete.Limited, mete.Limited, mete.Allowed)
	r.remains("tenant=a", 97, 2)
	r.remains("tenant=b", 97, 4)
}

func TestGroupKeepsTheLowerLimitInEitherOrder(t *testing.T) {
	rule := perTenant
	rule.Overrides = []rules.Override{{Match: rules.Match{"plan": {"pro"}}, Limit: perMinute(50)}}
	for _, parts := range [][]string{{"tenant=a plan=pro", "tenant=a"}, {"tenant=a", "tenant=a plan=pro"}} {
		r := newRig(t, rule)
		if res := r.takeGroup(r.group(parts...), mete.Allowed); res.Limit != 5 {
			t.Errorf("%q: limit %d", parts, res.Limit)
		}
	}
}

func TestPartsRateSparesBroaderRules(t *testing.T) {
	r := newRig(t, everyone, perTenant)
	g := r.group("tenant=a")
	g.Parts()[0].Count, g.Parts()[0].Period = 1000, time.Minute
	if res := r.takeGroup(g, mete.Allowed); res.Limits[0].Decision.Limit != 100 || res.Limits[1].Decision.Limit != 1000 {
		t.Errorf("got %+v", res.Limits)
	}
}

func TestRefundNeedsAnAdmittedGroupAndMakesNoKey(t *testing.T) {
	r := newRig(t, perTenant)
	empty := r.store.(*mete.Memory).Bytes()
	g := r.group("tenant=new")
	g.Parts()[0].Refund = true
	if r.takeGroup(g, mete.Allowed); r.store.(*mete.Memory).Bytes() != empty {
		t.Error("a refund made a key")
	}
	r.admits(5, 5, "tenant=a")
	r.admits(5, 5, "tenant=b")
	g = r.group("tenant=a", "tenant=a", "tenant=b")
	g.Parts()[0].Refund, g.Parts()[1].Refund = true, true
	r.takeGroup(g, mete.Limited, mete.Allowed, mete.Allowed, mete.Limited)
	r.remains("tenant=a", 0)
	r.now = r.now.Add(time.Second)
	g.Parts()[2].Refund = true
	r.takeGroup(g, mete.Allowed)
	r.remains("tenant=a", 1)
}

func TestBadPartRefusesTheGroupButLosesNoUsage(t *testing.T) {
	r := newRig(t, perTenant,
		rules.Rule{Name: "priced", Key: []string{"plan"}, Limit: perMinute(5), Cost: rules.CostFrom("tokens")},
		rules.Rule{Name: "used", Key: []string{"user"}, Limit: perMinute(5), Postpaid: true},
		rules.Rule{Name: "slots", Key: []string{"quota"}, Limit: mete.Concurrency(5)})
	for _, bad := range []string{"plan=p tokens=x", "quota=q"} {
		if res := r.takeGroup(r.group("tenant=a user=u", bad), mete.Never, mete.Allowed, mete.Never); !errors.Is(res.Err, mete.ErrInvalid) {
			t.Errorf("%s: the cause is %v", bad, res.Err)
		}
	}
	r.remains("tenant=a user=u", 5, 3)
}

func TestGroupAllocatesNothing(t *testing.T) {
	used := rules.Rule{Name: "used", Key: []string{"tenant"}, Limit: perMinute(1e9), Postpaid: true}
	r := newRig(t, used, rules.Rule{Name: "all", Limit: perMinute(1e9)})
	g := r.group("tenant=a", "tenant=b", "tenant=c")
	g.Parts()[0].Cost, g.Parts()[2].Refund = 7, true
	if allocs := alloctest.Least(func() { (*core.Engine)(r.Engine).TakeGroup(t.Context(), g) }); allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
