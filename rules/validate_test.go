package rules_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

func wantFault(t *testing.T, err error, path, text string) {
	t.Helper()
	fault, ok := errors.AsType[*rules.Error](err)
	if !ok || !errors.Is(err, mete.ErrInvalid) || strings.Join(fault.Path, ".") != path || fault.Fix == "" || !strings.Contains(err.Error(), text) {
		t.Errorf("got %#v, want %q at %s", err, text, path)
	}
}

func TestFaultyRulesAreLocated(t *testing.T) {
	type (
		R = rules.Rule
		O = rules.Override
		M = rules.Match
	)
	ok := perMinute(1)
	for _, c := range []struct {
		rule       R
		path, text string
	}{
		{R{Limit: ok}, "name", "no name"},
		{R{Name: "first", Limit: ok}, "name", "two rules"},
		{R{Name: "a\r\nb", Limit: ok}, "name", "ASCII"},
		{R{Name: "a"}, "limit", "missing"},
		{R{Name: "a", Limit: ok, Unlimited: true}, "limit", "together"},
		{R{Name: "a", Limit: mete.TokenBucket(1, 0)}, "limit", "period"},
		{R{Name: "a", Limit: ok, Key: []string{"ip", "tenat"}}, "key.1", `did you mean "tenant"`},
		{R{Name: "a", Limit: ok, Key: make([]string, 17)}, "key", "at most 16"},
		{R{Name: "a", Limit: ok, Key: []string{"ip", "ip"}}, "key.1", "twice"},
		{R{Name: "a", Limit: mete.TokenBucket(5, time.Second).WithInitial(1), Key: []string{"ip"}}, "initial", "without a key"},
		{R{Name: "a", Limit: ok, Cost: rules.FixedCost(-1)}, "cost", "range"},
		{R{Name: "a", Limit: ok, Cost: rules.CostFrom("path")}, "cost", "not a number"},
		{R{Name: "a", Limit: ok, Cost: rules.CostFrom("")}, "cost", "not declared"},
		{R{Name: "a", Lease: true, Unlimited: true}, "lease", "unlimited"},
		{R{Name: "a", Lease: true, Limit: mete.SlidingLog(1, time.Second)}, "lease", "not sliding-log"},
		{R{Name: "a", Lease: true, Limit: mete.Concurrency(1)}, "lease", "not concurrency"},
		{R{Name: "a", Lease: true, Limit: ok, Scope: rules.ScopeNode}, "lease", "remove lease or scope"},
		{R{Name: "a", Lease: true, Limit: ok, Ban: time.Hour}, "lease", "remove lease or ban"},
		{R{Name: "a", Lease: true, Limit: ok, CountStatus: []int{401}}, "lease", "remove lease or count_status"},
		{R{Name: "a", Lease: true, Unlimited: true, Overrides: []O{{Limit: mete.TokenBucket(9, time.Second).WithWarmup(time.Minute)}}}, "lease", "remove lease or warmup"},
		{R{Name: "a", Limit: ok, Scope: 9}, "scope", "node"},
		{R{Name: "a", Limit: ok, OnFailure: 9}, "on_failure", "local"},
		{R{Name: "a", Limit: ok, From: rules.From{Limit: "api_key"}}, "from.limit", "its own limit"},
		{R{Name: "a", Limit: ok, From: rules.From{Burst: "burst"}}, "from.burst", "token-bucket"},
		{R{Name: "a", Unlimited: true, From: rules.From{Limit: "quota"}}, "from.limit", "unlimited"},
		{R{Name: "a", Limit: ok, Match: M{"colour": {"red"}}}, "match.colour", "declare it"},
		{R{Name: "a", Limit: ok, Match: M{"plan": {}}}, "match.plan", "empty"},
		{R{Name: "a", Limit: ok, Match: M{"ip": {"::1", "10.0.*"}}}, "match.ip.1", "10.0.0.0/8"},
		{R{Name: "a", Limit: ok, Match: M{"path": {"v1/*"}}}, "match.path.0", "start it with /"},
		{R{Name: "a", Limit: ok, Match: M{"path": {"/a?b=c"}}}, "match.path.0", "query"},
		{R{Name: "a", Limit: ok, Match: M{"method": {"GET, POST"}}}, "match.method.0", "list"},
		{R{Name: "a", Limit: ok, Match: M{"host": {"example.test:8080"}}}, "match.host.0", "port"},
		{R{Name: "a", Limit: ok, Match: M{"via": {"https"}}}, "match.via.0", "door"},
		{R{Name: "a", Limit: ok, Overrides: []O{{Match: M{"plan": {"pro"}}}}}, "overrides.0", "nothing"},
		{R{Name: "a", Limit: ok, Overrides: []O{{Limit: mete.SlidingLog(1, time.Second)}}}, "overrides.0.limit", "algorithm"},
		{R{Name: "a", Unlimited: true, Overrides: []O{{Limit: ok}, {Limit: mete.SlidingLog(1, time.Second)}}}, "overrides.1.limit", "algorithm"},
		{R{Name: "a", Limit: ok, Key: []string{"ip"}, Overrides: []O{{Match: M{"path": {"/a"}}, Limit: ok}}}, "overrides.0.match.path", "add path to the key"},
	} {
		set := rules.Set{Attributes: attributes, Rules: []R{{Name: "first", Limit: ok}, c.rule}}
		wantFault(t, set.Validate(), "rules.1."+c.path, c.text)
	}
}

func TestFaultyDeclarationsAreLocated(t *testing.T) {
	declare := func(a ...rules.Attribute) rules.Set { return rules.Set{Attributes: a} }
	for _, c := range []struct {
		set        rules.Set
		path, text string
	}{
		{rules.Set{}, "rules", "no rules"},
		{rules.Set{Client: rules.Client{IPv6Prefix: 129}}, "client.ipv6_prefix", "129"},
		{rules.Set{Client: rules.Client{TrustedProxies: []netip.Prefix{{}}}}, "client.trusted_proxies.0", "range"},
		{declare(rules.Attribute{Name: "ip"}), "attributes.ip", "built in"},
		{declare(rules.Attribute{Name: "a"}, rules.Attribute{Name: "a"}), "attributes.a", "twice"},
		{declare(rules.Attribute{Name: "a", Field: "X-A"}), "attributes.a", "header"},
		{declare(rules.Attribute{Name: "a", From: rules.FromQuery}), "attributes.a.query", "which query"},
		{declare(rules.Attribute{Name: "a", From: rules.FromHeader, Field: "X-A:"}), "attributes.a.header", "name alone"},
		{declare(rules.Attribute{Name: "a", From: rules.FromHeader, Field: "host"}), "attributes.a.header", "built-in"},
	} {
		wantFault(t, c.set.Validate(), c.path, c.text)
	}
}

func TestRulesThatADoorCannotServeAreRejected(t *testing.T) {
	for path, rule := range map[string]rules.Rule{
		"key.0":                    {Key: []string{"tenant"}},
		"match.tenant":             {Match: rules.Match{"tenant": {"acme"}}},
		"cost":                     {Cost: rules.CostFrom("tenant")},
		"from.limit":               {From: rules.From{Limit: "tenant"}},
		"overrides.0.match.tenant": {Overrides: []rules.Override{{Match: rules.Match{"tenant": {"acme"}}, Unlimited: true}}},
	} {
		rule.Name, rule.Limit = "api", perMinute(1)
		r := newRig(t, rule)
		wantFault(t, (*core.Engine)(r.Engine).CheckDoor(rules.ViaHTTP), "rules.0."+path, "tenant")
		if err := (*core.Engine)(r.Engine).CheckDoor(rules.ViaHTTP, "tenant"); err != nil {
			t.Errorf("with tenant given: %v", err)
		}
		for attr, other := range map[string]string{"via": "api", "domain": "edge"} {
			rule.Match = rules.Match{attr: {other}}
			if err := (*core.Engine)(newRig(t, rule).Engine).CheckDoor(rules.ViaHTTP); err != nil {
				t.Errorf("kept to %s %s: %v", attr, other, err)
			}
		}
	}
}
