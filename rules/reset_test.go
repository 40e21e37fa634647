package rules_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func ExampleEngine_Reset() {
	store, _ := mete.NewMemory()
	engine, _ := rules.New(rules.Set{Rules: []rules.Rule{
		{Name: "login", Key: []string{"ip"}, Limit: mete.SlidingLog(1, time.Hour), Ban: time.Hour},
	}}, store)
	request := engine.NewRequest(rules.ViaAPI)
	defer request.Release()
	(*core.Request)(request).Offer(rules.AttrIP, "192.0.2.7")
	for range 2 {
		_, _ = engine.Take(context.Background(), request)
	}
	cleared, err := engine.Reset(context.Background(), "login", map[string]string{"ip": "192.0.2.7"})
	fmt.Printf("%+v %v", cleared, err)
	// Output: {Usage:true Ban:true} <nil>
}

func shownOf(a *rules.Applied) map[string]string {
	shown := map[string]string{}
	for _, part := range a.ShownKey() {
		shown[part.Name] = part.Value
	}
	return shown
}

func attributesOf(pairs string) map[string]string {
	all := map[string]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		all[name] = value
	}
	return all
}

func (r *rig) resets(want rules.Cleared, attributes map[string]string, also ...mete.Limit) {
	r.Helper()
	if got, err := r.Reset(r.Context(), "r", attributes, also...); got != want || err != nil {
		r.Errorf("resetting %q: %+v, %v; want %+v", attributes, got, err, want)
	}
}

// FuzzShownKeysReadBack has one engine show a key, and another read it.
func FuzzShownKeysReadBack(f *testing.F) {
	for _, text := range []string{"", "acme", " acme", "a b", "\x1b[2J", "a\u202eb", "\xff", "/%2561?x", "A.:80", "a..", strings.Repeat("é", 500),
		"(absent) 192.0.2.1", "digest:AAAAAAAAAAAAAAAAAAAAAA", "x digest:", "192.0.2", "<b>", "(absent)"} {
		for _, client := range []string{"192.0.2.1", "2001:db8::1", "64:ff9b::1:0:0:1", "host.test", text} {
			f.Add(text, client, false)
			f.Add(text, client, true)
		}
	}
	set := rules.Set{Attributes: []rules.Attribute{{Name: "tenant"},
		{Name: "secret", From: rules.FromHeader, Field: "S"}, {Name: "open", From: rules.FromHeader, Field: "O", Show: true}}}
	for _, key := range []string{"", "ip", "tenant", "secret", "open", "path", "host", "method", "via", "ip secret open tenant", "open secret"} {
		set.Rules = append(set.Rules, rules.Rule{Name: "by " + key, Key: strings.Fields(key), Limit: perMinute(0)})
	}
	store, _ := mete.NewMemory()
	shower, _ := rules.New(set, store)
	reader, _ := rules.New(set, store)
	f.Fuzz(func(t *testing.T, text, client string, absent bool) {
		req := shower.NewRequest(rules.ViaHTTP)
		(*core.Request)(req).Offer(rules.AttrIP, client)
		for _, name := range []string{"tenant", "path", "host", "method"} {
			(*core.Request)(req).Offer(name, text)
		}
		if !absent {
			(*core.Request)(req).Offer("secret", "s3cret"+text)
			(*core.Request)(req).Offer("open", text)
		}
		res, _ := shower.Take(t.Context(), req)
		if len(res.Limits) != len(set.Rules) {
			t.Fatalf("%d rules applied", len(res.Limits))
		}
		for _, a := range res.Limits {
			shown := shownOf(&a)
			if key, err := reader.Key(a.Rule, shown); err != nil || key != a.Key {
				t.Errorf("%s: %q is not read back: %v", a.Rule, shown, err)
			}
			for name, value := range shown {
				if len(value) > 128 || !utf8.ValidString(value) || strings.ContainsFunc(value, func(c rune) bool { return !strconv.IsPrint(c) }) ||
					name == "secret" && !absent && (len(value) != 35 || !strings.HasPrefix(value, "digest:")) {
					t.Errorf("%s: %s is shown as %q", a.Rule, name, value)
				}
			}
		}
	})
}

func TestResetClearsEveryStateOfAKey(t *testing.T) {
	server := redistest.Start(t)
	hourly, usage := mete.FixedWindow(1, time.Hour), rules.Cleared{Usage: true}
	for i, c := range []struct {
		rule  rules.Rule
		takes []string // the attributes, beside the key, of calls that each admit one
		given string
		also  []mete.Limit
		want  rules.Cleared
	}{
		{rule: rules.Rule{Limit: mete.TokenBucket(1, time.Hour)}, want: usage},
		{rule: rules.Rule{Limit: mete.TokenBucket(5, time.Hour).WithWarmup(time.Hour)}, want: usage},
		{rule: rules.Rule{Limit: mete.SlidingLog(1, time.Hour), Ban: time.Hour}, want: rules.Cleared{Usage: true, Ban: true}},
		{rule: rules.Rule{Limit: hourly, Ban: time.Hour, CountStatus: []int{401}}, want: rules.Cleared{Usage: true, Ban: true}},
		{rule: rules.Rule{Limit: mete.Concurrency(1)}, want: usage},
		{rule: rules.Rule{Limit: hourly, Lease: true}, want: usage},
		{rule: rules.Rule{Limit: hourly, Scope: rules.ScopeNode}, want: usage},
		{rule: rules.Rule{Limit: hourly, Overrides: []rules.Override{{Match: rules.Match{"plan": {"pro"}}, Limit: perMinute(1)}}},
			takes: []string{"", "plan=pro"}, want: usage},
		{rule: rules.Rule{Limit: hourly, From: rules.From{Limit: "quota"}},
			takes: []string{"quota=1/2h", "quota=1/min"}, given: "quota=1/2h", also: []mete.Limit{perMinute(1)}, want: usage},
		{rule: rules.Rule{Limit: mete.CalendarWindow(1, mete.Month), From: rules.From{ResetDay: "quota"}},
			takes: []string{"", "quota=9"}, given: "quota=9", want: usage},
	} {
		for _, onRedis := range []bool{false, true} {
			t.Run(fmt.Sprint(i, onRedis), func(t *testing.T) {
				c.rule.Name, c.rule.Key = "r", []string{"tenant", "api_key"}
				r := newRig(t, c.rule)
				if onRedis {
					store, err := redisstore.Open(server.URL, redisstore.WithTimeout(5*time.Second), redisstore.WithClock(r.clock))
					if err != nil {
						t.Fatal(err)
					}
					defer store.Close()
					r.store = store
					r.load(c.rule)
				}
				if c.takes == nil {
					c.takes = []string{""}
				}
				key, other := fmt.Sprintf("tenant=%d api_key=k ", i), fmt.Sprintf("tenant=%d api_key=other ", i)
				var shown map[string]string
				useUp := func(key string) {
					for _, more := range c.takes {
						res := r.take(key + more)
						if shown = shownOf(&res.Limits[0]); !res.Allowed() {
							t.Fatalf("%s is %v", key+more, res.Outcome)
						}
						if c.rule.CountStatus != nil {
							if err := res.Ticket.Settle(t.Context(), rules.Usage{Status: http.StatusUnauthorized}); err != nil {
								t.Fatal(err)
							}
						}
						r.admits(0, 2, key+more)
					}
				}
				useUp(other)
				useUp(key)
				maps.Copy(shown, attributesOf(c.given))
				tenant := shown["tenant"]
				shown["tenant"] = "another"
				r.resets(rules.Cleared{}, shown, c.also...)
				shown["tenant"] = tenant
				r.resets(c.want, shown, c.also...)
				r.resets(rules.Cleared{}, shown, c.also...)
				useUp(key)
				r.resets(c.want, attributesOf(key+c.given), c.also...)
				useUp(key)
				r.admits(0, 1, other+c.takes[0])
			})
		}
	}
}

func TestResetNamesTheFix(t *testing.T) {
	r := newRig(t, rules.Rule{Name: "r", Key: []string{"ip", "api_key"}, Limit: perMinute(1)})
	for pairs, want := range map[string]string{
		"ip=192.0.2.1":                     `"api_key" is missing; the key of rule "r" needs a value for ip and api_key`,
		"ip=192.0.2.1 apikey=s3cret":       `"apikey" is not declared`,
		"ip=192.0.2 api_key=s3cret":        "not one client",
		"ip=192.0.2.0/24 api_key=s3cret":   "not one client",
		"ip=2001:db8::/48 api_key=s3cret":  "an IPv6 range of /64",
		"ip=192.0.2.1 api_key=digest:AAAA": "cut short",
	} {
		_, err := r.Reset(t.Context(), "r", attributesOf(pairs))
		if !errors.Is(err, mete.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: %v, want %s", pairs, err, want)
		}
	}
	if _, err := r.Reset(t.Context(), "s3cret", nil); !errors.Is(err, rules.ErrNoRule) || strings.Contains(err.Error(), "s3cret") {
		t.Errorf("an unknown rule: %v", err)
	}
}

func TestResetInAnOutageClearsTheShareAndFails(t *testing.T) {
	server := redistest.Start(t)
	store, err := redisstore.Open(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	server.Kill()
	rule := rules.Rule{Name: "r", Limit: mete.TokenBucket(2, time.Hour)}
	r := newRig(t, rule)
	r.store = store
	r.load(rule)
	r.admits(2, 3, "")
	if _, err := r.Reset(t.Context(), "r", nil); err == nil || errors.Is(err, mete.ErrInvalid) {
		t.Errorf("the error is %v, want the store's", err)
	}
	r.admits(2, 3, "")
}

func TestResetWorksInAFullTable(t *testing.T) {
	for _, limit := range []mete.Limit{perMinute(1), mete.Concurrency(1)} {
		rule := rules.Rule{Name: "r", Key: []string{"user"}, Limit: limit}
		r := newRig(t, rule)
		r.useMemory(1 << 20)
		r.load(rule)
		refused := ""
		for i := 0; i < 100_000 && refused == ""; i++ {
			if user := "user=" + strconv.Itoa(i); !r.take(user).Allowed() {
				refused = user
			}
		}
		r.resets(rules.Cleared{}, attributesOf(refused))
		r.resets(rules.Cleared{Usage: true}, attributesOf("user=0"))
	}
}
