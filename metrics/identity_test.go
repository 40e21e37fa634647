package metrics_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mete/mete"
	"github.com/mete/mete/jwtverify"
	"github.com/mete/mete/rules"
)

// planned is a set whose one rule needs the plan that the lookup finds for a user.
func planned(lookup rules.Lookup) rules.Set {
	lookup.Name = "accounts"
	lookup.By = "user"
	s := set(rules.Rule{Name: "plan", Key: []string{"plan"}, Limit: mete.TokenBucket(100, time.Minute)})
	s.Attributes = append(s.Attributes, rules.Attribute{Name: "plan", From: rules.FromLookup, Field: "accounts"})
	s.Lookups = []rules.Lookup{lookup}
	return s
}

// ask is take for a request that may go undecided.
func (r rig) ask(user string) {
	req := r.engine.NewRequest(rules.ViaAPI)
	defer req.Release()
	if err := req.Set("user", user); err != nil {
		r.Fatal(err)
	}
	if _, err := r.engine.Take(r.Context(), req); err != nil && !errors.Is(err, rules.ErrIdentity) {
		r.Error(err)
	}
}

func (r rig) reload(s rules.Set) {
	if err := r.engine.SetRules(s); err != nil {
		r.Fatal(err)
	}
	r.Cleanup(r.engine.Close)
}

func TestALookupThatAReloadAddsIsCountedUntilItGoes(t *testing.T) {
	r := newRig(t, perUser("plain", 1))
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(r.Collector)
	r.reload(planned(rules.Lookup{Func: func(_ context.Context, user string) (*rules.Row, error) {
		switch user {
		case "ann":
			return &rules.Row{Fields: map[string]string{"plan": "pro"}}, nil
		case "bob":
			return nil, nil
		}
		return nil, errors.New("the database is down")
	}}))
	for _, user := range []string{"ann", "ann", "ann", "bob", "bob", "cy"} {
		r.ask(user)
	}
	must(registry.Gather())
	const labels = `{kind="func",source="accounts"} `
	r.expect("mete_identity_hits_total"+labels+"3", "mete_identity_misses_total"+labels+"2",
		"mete_identity_errors_total"+labels+"1")
	r.load(perUser("plain", 1))
	if strings.Contains(r.scrape(), "mete_identity") {
		t.Error("the series outlast their lookup")
	}
}

func TestAFailingServiceShowsInTheMetrics(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer server.Close()
	r := newRig(t, perUser("plain", 1))
	r.reload(planned(rules.Lookup{URL: server.URL}))
	const labels = `{kind="url",source="accounts"} `
	r.expect("mete_identity_failing" + labels + "0")
	r.ask("ann")
	r.expect("mete_identity_failing"+labels+"1", "mete_identity_errors_total"+labels+"1",
		"mete_identity_misses_total"+labels+"0")
	if strings.Contains(r.scrape(), "mete_identity_age_seconds") {
		t.Error("a service that never answered has an age")
	}
}

func TestRejectedTokensAreCountedByReason(t *testing.T) {
	r := newRig(t, perUser("plain", 1))
	s := set(rules.Rule{Name: "sub", Key: []string{"sub"}, Limit: mete.TokenBucket(100, time.Minute)})
	s.Attributes = append(s.Attributes, rules.Attribute{Name: "sub", From: rules.FromJWT, Field: "sub"})
	s.JWT = &rules.JWT{Secret: []byte(strings.Repeat("s", 32)), Token: "user", Verifier: jwtverify.Verifier}
	r.reload(s)
	r.ask("not-a-token")
	r.expect(`mete_jwt_rejected_total{reason="malformed"} 1`, `mete_jwt_rejected_total{reason="expired"} 0`,
		`mete_identity_misses_total{kind="jwt",source="jwt"} 1`)
}
