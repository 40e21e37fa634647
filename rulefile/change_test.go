package rulefile_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	changeHead = "attributes: {a: {from: caller}, b: {from: caller}, k: {header: K}}\n"
	monthlyA   = "{match: {a: x}, limit: 50/month}"
	dailyB     = "{match: {b: y}, limit: 50/day}"
)

func ruleWith(fields string) string { return changeHead + "rules: [{name: q, " + fields + "}]" }

func dailyWith(overrides ...string) string {
	return ruleWith("key: [a], limit: 9/day, overrides: [" + strings.Join(overrides, ", ") + "]")
}

func TestChangesThatDiscardLongUsageAreNamed(t *testing.T) {
	byHeader := ruleWith("key: [k], limit: 9/h")
	const sliding = "algorithm: sliding-window, "
	for _, c := range []struct{ old, next, want string }{
		{ruleWith("key: [a, b], limit: 9/h"), ruleWith("key: [b, a], limit: 9/h"), "changing key"},
		{ruleWith("key: [a], limit: 9/h"), ruleWith("limit: 9/h"), "changing key"},
		{ruleWith("limit: 9/s, from: {limit: a}"), ruleWith("key: [b], limit: 9/s, from: {limit: a}"), "changing key"},
		{ruleWith("limit: 9/h"), ruleWith("limit: 9/h, scope: node"), "changing scope"},
		{ruleWith("limit: 9/h"), ruleWith("limit: 9/h, algorithm: sliding-log"), "changing algorithm"},
		{ruleWith("limit: 9/day"), ruleWith("limit: 9/24h"), "changing algorithm"},
		{ruleWith("limit: 9/day"), ruleWith("limit: 9/24h, algorithm: fixed-window"), "period of limit"},
		{ruleWith("limit: 9/day"), ruleWith("limit: 9/week"), "period of limit"},
		{ruleWith("limit: 9/day"), ruleWith("limit: 9/day, timezone: Etc/UTC"), "changing timezone"},
		{ruleWith("limit: 9/month"), ruleWith("limit: 9/month, reset_day: 2"), "changing reset_day"},
		{ruleWith("limit: 9/day"), ruleWith("limit: 9/day, from: {timezone: a}"), "from.timezone"},
		{ruleWith("limit: 9/month, from: {reset_day: a}"), ruleWith("limit: 9/month"), "from.reset_day"},
		{ruleWith(sliding + "limit: 9/h"), ruleWith(sliding + "limit: 9/h, buckets: 6"), "changing buckets"},
		{byHeader, strings.Replace(byHeader, "header: K", "header: L", 1), "source of the attribute k"},
		{byHeader, strings.Replace(byHeader, "header: K", "query: K", 1), "source of the attribute k"},
		{byHeader, "client: {ipv6_prefix: 56}\n" + byHeader, "ipv6_prefix"},
		{dailyWith(), dailyWith(monthlyA), "changing overrides"},
		{dailyWith(monthlyA), dailyWith(), "changing overrides"},
		{dailyWith(monthlyA), dailyWith("{match: {a: x}, limit: 50/week}"), "changing overrides"},
		{dailyWith(monthlyA), dailyWith("{match: {a: [x, z]}, limit: 50/month}"), "changing overrides"},
		{dailyWith(monthlyA, dailyB), dailyWith(dailyB, monthlyA), "changing overrides"},
		{dailyWith(monthlyA), dailyWith(dailyB, monthlyA), "changing overrides"},
		{
			ruleWith("key: [a], limit: unlimited, overrides: [" + monthlyA + "]"),
			ruleWith("key: [b], limit: unlimited, overrides: [" + monthlyA + "]"), "changing key",
		},
	} {
		err := parse(t, c.old).Set.CheckChange(parse(t, c.next).Set)
		if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), `rule "q"`) {
			t.Errorf("from %s\nto %s\ngot %v, want %q", c.old, c.next, err, c.want)
		}
	}
}

func TestChangesThatKeepUsageOrAreMeantPass(t *testing.T) {
	byHeader := ruleWith("key: [k], limit: 9/h")
	const unlimitedA = "{match: {a: x}, limit: unlimited}"
	for _, c := range [][2]string{
		{ruleWith("limit: 9/day"), ruleWith("limit: 99/day, timezone: UTC, shadow: true, cost: 2, match: {a: x}")},
		{ruleWith("limit: 9/month"), ruleWith("limit: 9/month, reset_day: 1, algorithm: fixed-window")},
		{ruleWith("limit: 9/h"), ruleWith("limit: 9/2h, burst: 3")},
		{ruleWith("limit: 9/59m"), ruleWith("key: [a], limit: 9/day")},
		{ruleWith("key: [a], limit: 9/day"), ruleWith("limit: unlimited")},
		{ruleWith("limit: 9/day"), changeHead + "rules: [{name: renamed, key: [a], limit: 9/week}]"},
		{ruleWith("key: [a], limit: 9/h"), "client: {ipv6_prefix: 56}\n" + ruleWith("key: [a], limit: 9/h")},
		{byHeader, "client: {ipv6_prefix: 64}\n" + byHeader},
		{byHeader, "attributes: {other: {header: k}}\nrules: [{name: q, key: [other], limit: 9/h}]"},
		{dailyWith(), dailyWith(dailyB)},
		{dailyWith(monthlyA), dailyWith(monthlyA, dailyB)},
		{dailyWith(monthlyA), dailyWith("{match: {a: z}, limit: 1/day}", "{match: {a: x}, limit: 1/month}")},
		{dailyWith(monthlyA), dailyWith("{match: {b: y}, limit: 0/s}", monthlyA)},
		{dailyWith("{match: {a: x}, limit: 5/month, until: 2020-01-01T00:00:00Z}"), dailyWith()},
		{dailyWith(), dailyWith(unlimitedA)},
		{dailyWith(unlimitedA), dailyWith(monthlyA)},
	} {
		if err := parse(t, c[0]).Set.CheckChange(parse(t, c[1]).Set); err != nil {
			t.Errorf("from %s\nto %s\ngot %v", c[0], c[1], err)
		}
	}
}

func TestWatchRefusesToDiscardLongUsageUntilTheRuleIsRenamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const format = "rules:\n  - name: %s\n    limit: 1/h\n    key: [%s]\n"
		w := newWatched(t)
		wrote := w.startOnFakeClock()
		save := func(name, key string) string {
			text := fmt.Sprintf(format, name, key)
			w.write(w.path, text)
			wrote()
			return text
		}
		refuses := func(name, key string) {
			before := w.Status().Text
			save(name, key)
			time.Sleep(time.Second)
			want := fmt.Sprintf("rules.yaml:4: rule %q: changing key", name)
			if s := w.Status(); s.Text != before || s.Err == nil || !strings.Contains(s.Err.Error(), want) {
				t.Fatalf("got %+v, want %s", s, want)
			}
		}
		refuses("x", "ip")
		w.expectInASecond(save("y", "ip"))
		refuses("y", "host") // so the rules in force count, and not the first
	})
}
