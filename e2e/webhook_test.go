package e2e

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rules"
)

const notifyRules = `
attributes: {tenant: {from: caller}}
rules:
  - {name: monthly, key: [tenant], limit: 100/month, notify: [80%, 100%]}
`

// verifiedEvents returns a URL that fails its first call, and the events that it then takes.
func verifiedEvents(t *testing.T) (url string, events chan rules.Event) {
	const secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
	t.Setenv("METE_WEBHOOK_SECRET", secret)
	verifier, err := standardwebhooks.NewWebhook(secret)
	if err != nil {
		t.Fatal(err)
	}
	events = make(chan rules.Event, 10)
	var calls atomic.Int64
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short body fails below
		if err := verifier.Verify(body, r.Header); err != nil {
			t.Errorf("%v: %v %s", err, r.Header, body)
		}
		var event rules.Event
		err := json.Unmarshal(body, &event, json.RejectUnknownMembers(true))
		if _, password, _ := r.BasicAuth(); err != nil || event.ID != r.Header.Get("webhook-id") || password != "hunter2" {
			t.Errorf("%v: %v %s", err, r.Header, body)
		}
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		events <- event
	}))
	t.Cleanup(receiver.Close)
	return strings.Replace(receiver.URL, "://", "://me:hunter2@", 1), events
}

func wantEvent(t *testing.T, events chan rules.Event, threshold int, used int64) {
	t.Helper()
	select {
	case e := <-events:
		if e.Threshold != threshold || e.Used != used || e.Limit != 100 || e.Attributes["tenant"] != "acme" {
			t.Errorf("%+v, want %d%% at %d", e, threshold, used)
		}
	case <-time.After(30 * time.Second):
		t.Fatalf("no event for %d%%", threshold)
	}
}

func TestTheWebhookGetsOneSignedEventThroughARestart(t *testing.T) {
	url, events := verifiedEvents(t)
	flags := []string{"--webhook", url, "--state-file", filepath.Join(t.TempDir(), "state")}
	node := metetest.Serve(t, notifyRules, flags...)
	node.Post("/v1/take", `{"attributes": {"tenant": "acme"}, "cost": 80}`)
	node.AwaitLog(`threshold reached.*threshold=80(?s:.*)answered 502`)
	node.Stop() // which does not wait for the retry's time
	wantEvent(t, events, 80, 80)
	if log := node.Log(); strings.Contains(log, "hunter2") || strings.Contains(log, "MfKQ") {
		t.Errorf("the log has a secret:\n%s", log)
	}

	node = metetest.Serve(t, notifyRules, flags...)
	node.Post("/v1/take", `{"attributes": {"tenant": "acme"}, "cost": 20}`)
	node.Stop()
	wantEvent(t, events, 100, 100)
	if len(events) > 0 {
		t.Errorf("another event: %+v", <-events)
	}
}

func TestNodesOnRedisPostOneEventForSettledUsage(t *testing.T) {
	url, events := verifiedEvents(t)
	flags := []string{"--webhook", url, "--store", redistest.Start(t).URL, "--store-timeout", "10s"}
	one, two := metetest.Serve(t, notifyRules, flags...), metetest.Serve(t, notifyRules, flags...)
	var held struct {
		Ticket string `json:"ticket"`
	}
	answer := one.Post("/v1/take", `{"attributes": {"tenant": "acme"}, "cost": 70, "hold_ms": 600000}`)
	if err := json.Unmarshal([]byte(answer.Body), &held); err != nil {
		t.Fatal(err)
	}
	two.Post("/v1/take", `{"attributes": {"tenant": "acme"}, "cost": 20}`)
	time.Sleep(500 * time.Millisecond) // for both to look at the 90
	two.Post("/v1/settle", `{"ticket": "`+held.Ticket+`", "cost": 65}`)
	wantEvent(t, events, 80, 85)
	one.Stop()
	two.Stop()
	if len(events) > 0 {
		t.Errorf("another event: %+v", <-events)
	}
}
