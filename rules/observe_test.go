package rules_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

func keyedBy(name, attr string, n int64) rules.Rule {
	return rules.Rule{Name: name, Key: []string{attr}, Limit: perMinute(n)}
}

func (r *rig) peekAt(attrs string) {
	req := r.request(attrs)
	req.Peek = true
	if _, err := r.Take(r.Context(), req); err != nil {
		r.Fatal(err)
	}
}

func TestObserversHearOfEachDecisionInTurn(t *testing.T) {
	r := newRig(t, keyedBy("users", "user", 1))
	var heard []string
	for _, name := range []string{"a", "b"} {
		r.Observe(func(_ context.Context, res *rules.Result) {
			heard = append(heard, fmt.Sprint(name, " ", res.Via, " ", res.Outcome, res.Peek, len(res.Limits)))
		})
	}
	r.take("user=ann")
	r.peekAt("user=ann")
	bad := r.request("user=bob")
	bad.Cost = -1
	if _, err := r.Take(t.Context(), bad); err == nil {
		t.Error("a negative cost was taken")
	}
	g := (*core.Engine)(r.Engine).NewGroup(rules.ViaEnvoy)
	for _, user := range []string{"bob", "cy"} {
		if err := g.Add().Set("user", user); err != nil {
			t.Fatal(err)
		}
	}
	(*core.Engine)(r.Engine).TakeGroup(t.Context(), g)
	want := []string{
		"a api allowed false 1", "b api allowed false 1", "a api limited true 1", "b api limited true 1",
		"a envoy allowed false 2", "b envoy allowed false 2",
	}
	if !slices.Equal(heard, want) {
		t.Errorf("got %q, want %q", heard, want)
	}
}

func TestStatsCountSkippedRequests(t *testing.T) {
	r := newRig(t, keyedBy("users", "user", 1))
	r.take("tenant=acme")
	r.peekAt("tenant=acme")
	r.take("user=ann")
	if got := r.Stats(); !slices.Equal(got, []rules.Stats{{Rule: "users", Skipped: 1}}) {
		t.Errorf("got %+v", got)
	}
}

// A lineLog keeps a decision log's lines, without time and level.
type lineLog chan string

func (l lineLog) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	l <- text
	return len(line), nil
}

func (l lineLog) fresh() (lines []string) {
	for synctest.Wait(); len(l) > 0; synctest.Wait() {
		lines = append(lines, <-l)
	}
	return lines
}

func (r *rig) logDecisions(options rules.LogOptions) (*rules.DecisionLog, lineLog) {
	lines := make(lineLog, 1) // so the log is blocked between calls of fresh
	log := rules.NewDecisionLog(slog.New(slog.NewTextHandler(lines, nil)), options)
	r.Observe(log.Observe)
	r.Cleanup(log.Close)
	return log, lines
}

func TestADecisionsLineNamesTheRuleThatExplainsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		trial := keyedBy("trial", "user", 1)
		trial.Shadow = true
		r := newRig(t, trial, keyedBy("loose", "user", 9), keyedBy("tight", "user", 2), keyedBy("keys", "api_key", 0))
		_, refused := r.logDecisions(rules.LogOptions{})
		_, all := r.logDecisions(rules.LogOptions{All: true})
		r.take("")
		r.admits(2, 3, "user=ann")
		r.peekAt("user=ann")
		want := []string{
			"decision outcome=allowed via=api",
			"decision outcome=allowed via=api rule=trial key.user=ann cost=1 limit=1 remaining=0 shadow=allowed",
			"decision outcome=allowed via=api rule=trial key.user=ann cost=1 limit=1 remaining=0 shadow=limited retry_after=1m0s",
			"decision outcome=limited via=api rule=tight key.user=ann cost=1 limit=2 remaining=0 retry_after=1m0s",
		}
		if got := all.fresh(); !slices.Equal(got, want) {
			t.Errorf("all: got %q", got)
		}
		if got := refused.fresh(); !slices.Equal(got, want[2:]) {
			t.Errorf("refused: got %q", got)
		}
		r.take("api_key=s3cret")
		if got := all.fresh(); len(got) != 1 || !strings.Contains(got[0], "key.api_key=digest:") || strings.Contains(got[0], "s3cret") {
			t.Errorf("a secret: got %q", got)
		}
	})
}

func TestAFloodIsSampledAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, keyedBy("users", "user", 0), keyedBy("tenants", "tenant", 0))
		log, lines := r.logDecisions(rules.LogOptions{All: true, PerSecond: 2})
		expect := func(count int, last string) {
			t.Helper()
			if got := lines.fresh(); len(got) != count || !strings.Contains(got[count-1], last) {
				t.Fatalf("want %d lines ending in %q, got %q", count, last, got)
			}
		}
		r.admits(0, 1000, "user=ann")
		r.admits(25, 25, "")
		r.take("tenant=acme")
		expect(20+20+1, "rule=tenants")

		time.Sleep(time.Second) // with no further request
		expect(1, `"decisions left out" refused=980 admitted=5`)

		r.admits(0, 9, "user=ann")
		expect(2, "rule=users")
		log.Close()
		expect(1, "refused=7 admitted=0")
	})
}

func TestABlockedLogHoldsUpNobodyAndOwnsUpToItsLosses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, keyedBy("users", "user", 0))
		log, lines := r.logDecisions(rules.LogOptions{PerSecond: 1000})
		began := time.Now()
		r.admits(0, 5000, "user=ann")
		log.Close()
		if took := time.Since(began); took > time.Second {
			t.Errorf("took %v", took)
		}
		got := lines.fresh()
		if want := fmt.Sprintf(`"lines lost while the log was blocked" count=%d`, 5001-len(got)); got[len(got)-1] != want {
			t.Errorf("got %s, want %s", got[len(got)-1], want)
		}
	})
}
