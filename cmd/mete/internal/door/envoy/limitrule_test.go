package envoy

import (
	"log/slog"
	"math"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const perTenant = "[{name: tenants, key: [tenant], limit: 9/min}]"

func startWithLimitRule(t *testing.T, store mete.Store, list string, opts ...rules.Option) (*rig, *rules.Engine) {
	const attributes = "attributes: {tenant: {from: caller}, envoy.limit: {from: caller}}\nrules: "
	set := must(rulefile.Parse("rules.yaml", []byte(attributes+list))).Set
	engine := must(rules.New(WithLimitRule(set), store, opts...))
	return start(t, must(New(engine, access.Token{}, slog.New(slog.DiscardHandler)))), engine
}

func yearly(entries string, n uint32) *common.RateLimitDescriptor {
	return limited(entries, n, envoytype.RateLimitUnit_YEAR)
}

func TestALimitWithNoRuleIsCountedByDomainAndEntries(t *testing.T) {
	redis := must(redisstore.Open(redistest.Start(t).URL, redisstore.WithTimeout(10*time.Second)))
	defer redis.Close()
	for _, store := range []mete.Store{frozen(), redis} {
		r, _ := startWithLimitRule(t, store, perTenant)
		const first = "OK: OK envoy.limit 0/1 YEAR"
		r.expect(first, call(yearly("a=b c=d", 1)))
		r.expect("OVER_LIMIT: OVER_LIMIT envoy.limit 0/1 YEAR", call(yearly("a=b c=d", 1)))
		r.expect("OK: OK envoy.limit 1/3 YEAR", call(yearly("a=b c=d", 3)))
		for _, other := range []string{"c=d a=b", "a=b c=D", "a,c=b,d", "a=b,d c=", "a=b c=,d", "a=b%2Cd c=", ""} {
			r.expect(first, call(yearly(other, 1)))
		}
		elsewhere := call(yearly("a=b c=d", 1))
		elsewhere.Domain = "other"
		r.expect(first, elsewhere)

		r.expect("OK: OK", call(describe("a=b c=d")))
		r.expect("OK: OK", call(describe("envoy.limit=0/s envoy.entries=a envoy.values=b")))
	}
}

func TestALimitWithNoRuleHasAnyUnitAndCount(t *testing.T) {
	r, _ := startWithLimitRule(t, frozen(), perTenant)
	for _, name := range []string{"SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "YEAR"} {
		unit := envoytype.RateLimitUnit(envoytype.RateLimitUnit_value[name])
		r.expect("OK: OK envoy.limit 1/2 "+name, call(limited("a=b", 2, unit)))
		r.expect("OK: OK envoy.limit 4294967294/4294967295 "+name, call(limited("a=c", math.MaxUint32, unit)))
		r.expect("OVER_LIMIT: OVER_LIMIT envoy.limit 0/0 "+name, call(limited("a=d", 0, unit)))
	}
}

func TestALimitWithNoUnitIsRefusedAndChargesNothing(t *testing.T) {
	r, _ := startWithLimitRule(t, frozen(), perTenant)
	for _, unit := range []envoytype.RateLimitUnit{envoytype.RateLimitUnit_UNKNOWN, 99} {
		response := r.expect("OVER_LIMIT: OK envoy.limit 1/1 YEAR, OVER_LIMIT", call(yearly("a=b", 1), limited("a=c", 5, unit)))
		if !strings.Contains(string(response.RawBody), "no known unit") {
			t.Errorf("the body is %q", response.RawBody)
		}
	}
	r.expect("OK: OK tenants 8/9 MINUTE", call(limited("tenant=a", 5, envoytype.RateLimitUnit_UNKNOWN)))
}

func TestWhichRuleTakesALimit(t *testing.T) {
	for list, want := range map[string]string{
		perTenant: "OK: OK tenants 1/2 YEAR",
		"[{name: exempt, match: {tenant: a}, limit: unlimited}]":   "OK: OK",
		"[{name: trial, key: [tenant], limit: 9/s, shadow: true}]": "OK: OK envoy.limit 1/2 YEAR",
		"[{name: unkeyed, key: [ip], limit: 9/s}]":                 "OK: OK envoy.limit 1/2 YEAR",
		"[{name: own, limit: 9/s, from: {limit: envoy.limit}, match: {envoy.limit: '*'}}, " +
			"{name: envoy.limit, match: {via: api}, limit: unlimited}]": "OK: OK own 1/2 YEAR",
	} {
		r, _ := startWithLimitRule(t, frozen(), list)
		r.expect(want, call(yearly("tenant=a", 2)))
	}
	r, _ := startWithLimitRule(t, frozen(), perTenant, rules.WithShadow())
	r.expect("OK: OK, OK", call(yearly("a=b", 0), limited("a=b", 1, envoytype.RateLimitUnit_UNKNOWN)))
}

func TestALimitWithNoRuleHoldsInAnOutage(t *testing.T) {
	absent := "redis://127.0.0.1:" + redistest.FreePort(t)
	store := must(redisstore.Open(absent, redisstore.WithNodes(2), redisstore.WithLogger(slog.New(slog.DiscardHandler))))
	defer store.Close()
	r, _ := startWithLimitRule(t, store, perTenant)
	admitted := 0
	for range 10 {
		if must(r.ShouldRateLimit(t.Context(), call(yearly("a=b", 10)))).OverallCode.String() == "OK" {
			admitted++
		}
	}
	if admitted != 5 {
		t.Errorf("one node of two admitted %d of 10", admitted)
	}
}

func TestAFloodOfLimitsStaysInMemoryAndSparesOtherRules(t *testing.T) {
	memory := must(mete.NewMemory(mete.WithMaxMemory(1 << 20)))
	r, engine := startWithLimitRule(t, memory, perTenant)
	for i := range 300 {
		flood := call()
		for j := range maxDescriptors {
			flood.Descriptors = append(flood.Descriptors, yearly("a="+string(rune(256+i))+string(rune(256+j)), 1000))
		}
		must(r.ShouldRateLimit(t.Context(), flood))
	}
	r.expect("OK: OK tenants 8/9 MINUTE", call(describe("tenant=a")))
	stats := engine.Stats()
	if memory.Bytes() > memory.MaxBytes() || stats[0].Local != 0 || stats[1].Local == 0 {
		t.Errorf("%d bytes are used, and the counts are %+v", memory.Bytes(), stats)
	}
}
