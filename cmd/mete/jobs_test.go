package main

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

// The examples' rule files, over the JSON API of the real binary.
func TestTheExampleJobs(t *testing.T) {
	serve := func(t *testing.T, example, store string) running {
		rules, err := os.ReadFile("../../examples/" + example + "/rules.yaml")
		if err != nil {
			t.Fatal(err)
		}
		return startNode(t, ownProcess(), "serve", string(rules), "--store", store, "--store-timeout", "10s", "--state-file", "off")
	}
	redis := redistest.Start(t).URL
	for example, job := range map[string]func(a, b running){"saas": quotaJob, "llm-gateway": tokenJob, "login": loginJob} {
		t.Run(example+" on memory", func(t *testing.T) {
			n := serve(t, example, "memory")
			job(n, n)
		})
		t.Run(example+" on two nodes and Redis", func(t *testing.T) { job(serve(t, example, redis), serve(t, example, redis)) })
	}

	t.Run("a killed node leaks no slot", func(t *testing.T) {
		const take = `{"attributes": {"tenant": "hooli", "tokens": 100}, "hold_ms": %d}`
		doomed, other := serve(t, "llm-gateway", redis), serve(t, "llm-gateway", redis)
		began := time.Now()
		kept := doomed.expect(200, "take", take, 60000)
		doomed.expect(200, "take", take, 2000)
		doomed.end(os.Kill)
		other.expect(429, "take", take, 60000)
		var after reply
		redistest.Await(t, "the hold to run out", func() bool {
			after = other.post("take", take, 60000)
			return after.status == 200
		})
		if waited := time.Since(began); waited < 2*time.Second || after.left("tokens-per-month") != 5_000_000-300 {
			t.Errorf("after %v, got %+v; the hold should last, and its estimate stand", waited, after)
		}
		other.expect(429, "take", take, 60000)
		other.expect(200, "settle", `{"ticket": %q}`, kept.Ticket)
		other.expect(200, "take", take, 60000)
	})
}

type reply struct {
	status       int
	Ticket       string
	RetryAfterMS int64 `json:"retry_after_ms"`
	Limits       []struct {
		Rule      string
		Remaining int
		Banned    bool
	}
}

func (r reply) left(rule string) int {
	for _, l := range r.Limits {
		if l.Rule == rule {
			return l.Remaining
		}
	}
	return -1
}

func (r reply) wait() time.Duration { return time.Duration(r.RetryAfterMS) * time.Millisecond }

func (n running) post(verb, format string, args ...any) (r reply) {
	response, err := n.client.Post(n.url(verb), "application/json", strings.NewReader(fmt.Sprintf(format, args...)))
	if err == nil {
		defer response.Body.Close()
		r.status, err = response.StatusCode, json.UnmarshalRead(response.Body, &r, json.MatchCaseInsensitiveNames(true))
	}
	if err != nil {
		n.Error(err)
	}
	return r
}

func (n running) expect(status int, verb, format string, args ...any) reply {
	n.Helper()
	r := n.post(verb, format, args...)
	if r.status != status {
		n.Fatalf("%s %s: got %+v, want %d", verb, fmt.Sprintf(format, args...), r, status)
	}
	return r
}

func quotaJob(a, b running) {
	const take = `{"attributes": {"tenant": "initech", "plan": %q, "billing_day": 15, "zone": "Asia/Tokyo"}}`
	for range 5 {
		a.expect(200, "take", take, "trial")
	}
	wait := b.expect(429, "take", take, "trial").wait()
	tokyo := time.FixedZone("", 9*60*60)
	if reset := time.Now().Add(wait).Round(time.Minute).In(tokyo); reset.Format("02 15:04") != "15 00:00" {
		a.Errorf("the quota resets at %v", reset)
	}
	if r := b.expect(200, "take", take, "pro"); r.left("monthly") != 1_000_000-6 {
		a.Errorf("an upgrade should keep usage: %+v", r)
	}
}

func tokenJob(a, b running) {
	const (
		take   = `{"attributes": {"tenant": "acme", "tokens": %d}, "hold_ms": 60000}`
		settle = `{"ticket": %q, "attributes": {"tokens": %d}}`
	)
	first := a.expect(200, "take", take, 9000).Ticket
	b.expect(429, "take", take, 9000)
	b.expect(200, "renew", `{"ticket": %q}`, first)
	b.expect(200, "settle", settle, first, 500)
	a.expect(200, "settle", settle, first, 500)
	a.expect(404, "settle", settle, first, 1) // another cost is not recorded, and the caller is told
	a.expect(404, "settle", settle, "made-up", 1)

	second := b.expect(200, "take", take, 9000)
	if second.left("tokens-per-month") != 5_000_000-9500 {
		a.Errorf("only the first settle should count: %+v", second)
	}
	a.expect(200, "take", take, 1)
	if r := a.expect(429, "take", take, 1); r.left("in-flight") != 0 {
		a.Errorf("both slots should be held: %+v", r)
	}

	a.expect(200, "settle", settle, second.Ticket, 30000)
	r := b.expect(429, "take", take, 1)
	if r.left("in-flight") != 1 || r.left("tokens-per-month") != 5_000_000-30501 || r.wait() < time.Minute {
		a.Errorf("an overrun should be debt: %+v", r)
	}
}

func loginJob(a, b running) {
	const (
		take   = `{"attributes": {"method": "POST", "path": "/login", "ip": %q, "account": "demo"}}`
		settle = `{"ticket": %q, "status": %d}`
	)
	for range 8 {
		b.expect(200, "settle", settle, a.expect(200, "take", take, "192.0.2.1").Ticket, 200)
	}
	var wg sync.WaitGroup
	tickets := make(chan string, 20)
	for i := range cap(tickets) {
		wg.Go(func() {
			if r := []running{a, b}[i%2].post("take", take, "192.0.2.1"); r.status == 200 {
				tickets <- r.Ticket
			}
		})
	}
	wg.Wait()
	close(tickets)
	if len(tickets) != 5 {
		a.Fatalf("%d parallel guesses were let in", len(tickets))
	}
	for ticket := range tickets {
		b.expect(200, "settle", settle, ticket, 401)
	}
	if r := a.expect(429, "take", take, "192.0.2.1"); !r.Limits[0].Banned || r.wait() < 59*time.Minute || r.wait() > time.Hour {
		a.Errorf("the address should be banned for an hour: %+v", r)
	}
	if r := b.expect(200, "take", take, "192.0.2.2"); r.left("per-account") != 20-6 {
		a.Errorf("the account should have five failures and this attempt: %+v", r)
	}
}
