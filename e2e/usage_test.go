package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// useLastMonth makes the usage that the page exports, on a clock that is set back.
func useLastMonth(t *testing.T, ruleText, redisURL string, then time.Time) {
	clock := func() time.Time { return then }
	store := must(redisstore.Open(redisURL, redisstore.WithClock(clock), redisstore.WithTimeout(10*time.Second)))
	defer store.Close()
	file := must(rulefile.Parse("rules.yaml", []byte(ruleText)))
	engine := must(rules.New(file.Set, store, rules.WithClock(clock)))
	defer engine.Close()

	must(engine.Grant(t.Context(), "monthly", map[string]string{"tenant": "globex"}, 5000, "order-977"))
	for tenant, cost := range map[string]int64{"acme": 9400, "globex": 12500} {
		request := engine.NewRequest(rules.ViaAPI)
		request.Cost = cost
		if err := request.Set("tenant", tenant); err != nil {
			t.Fatal(err)
		}
		if result := must(engine.Take(t.Context(), request)); !result.Allowed() {
			t.Fatalf("%s was refused: %+v", tenant, result)
		}
		request.Release()
	}
}

// receiveEvents is a webhook's receiver, which passes on the bodies that the secret signed.
func receiveEvents(t *testing.T, secret string) (url string, events <-chan []byte) {
	key := must(base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_")))
	bodies := make(chan []byte, 16)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(r.Header.Get("Webhook-Id") + "." + r.Header.Get("Webhook-Timestamp") + "." + string(body)))
		if r.Header.Get("Webhook-Signature") != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
			t.Errorf("%s is not signed with the page's secret", body)
		}
		bodies <- body
	}))
	t.Cleanup(server.Close)
	return server.URL, bodies
}

// expectOutput holds what a command printed to a console block. Lines may come in any order.
func expectOutput(t *testing.T, b doctest.Block, got string) {
	t.Helper()
	lines := func(text string) []string {
		text = regexp.MustCompile(`"reset_after_ms":\d+`).ReplaceAllString(text, "")
		return slices.Sorted(strings.Lines(text))
	}
	_, want, _ := strings.Cut(b.Text, "\n")
	if !slices.Equal(lines(got), lines(want)) {
		t.Errorf("%s: got\n%swant\n%s", b, got, want)
	}
}

func TestAQuotaFromWarningToInvoice(t *testing.T) {
	now := time.Now().UTC()
	thisMonth := time.Date(now.Year(), now.Month(), 1, 0, 0, 0, 0, time.UTC)
	month := func(n int) string { return thisMonth.AddDate(0, n, 0).Format("2006-01") }
	// The page is set in January 2027.
	today := strings.NewReplacer("2026-12", month(-1), "2027-01", month(0), "2027-02", month(1))
	blocks := doctest.Own(t, "docs/reference/usage.md")
	for i := range blocks {
		blocks[i].Text = today.Replace(blocks[i].Text)
	}
	ruleText, start, show, event, grant, export := blocks[0].Text, blocks[1], blocks[2], blocks[3], blocks[4], blocks[5]

	t.Chdir(t.TempDir())
	metetest.Write(t, "rules.yaml", ruleText)
	redis := redistest.Start(t)
	useLastMonth(t, ruleText, redis.URL, thisMonth.AddDate(0, 0, -10))

	setSecret, _, _ := strings.Cut(start.Text, "\n")
	secret := string(must(exec.CommandContext(t.Context(), "sh", "-ec", setSecret+`; printf %s "$METE_WEBHOOK_SECRET"`).Output()))
	receiver, events := receiveEvents(t, secret)
	start.Text = strings.NewReplacer("redis://localhost:6379", redis.URL, "https://billing.example", receiver).Replace(start.Text)
	serve := meteCalls(t, start)[0]
	t.Setenv("METE_WEBHOOK_SECRET", secret)
	node := metetest.Start(t, append(serve, "--store-timeout", "10s")...)
	t.Setenv("METE_ADMIN", node.Admin)

	take := func(cost string, want int) {
		t.Helper()
		if got := node.Post("/v1/take", `{"attributes": {"tenant": "acme"}, "cost": `+cost+`}`); got.Status != want {
			t.Fatalf("a cost of %s got %+v, want %d", cost, got, want)
		}
	}
	run := func(b doctest.Block) string {
		t.Helper()
		result := metetest.Run(t, "", meteCalls(t, b)[0]...)
		if result.Code != 0 || result.Stderr != "" {
			t.Fatalf("%s: %+v", b, result)
		}
		return result.Stdout
	}

	take("7999", http.StatusOK)
	call, _, _ := strings.Cut(strings.TrimPrefix(show.Text, "$ "), "\n")
	expectOutput(t, show, curl(t, call, node.Listen))

	take("1", http.StatusOK)
	select {
	case body := <-events:
		if got, want := withoutID(t, body), withoutID(t, []byte(event.Text)); !reflect.DeepEqual(got, want) {
			t.Errorf("got the event %v, want %v", got, want)
		}
	case <-time.After(30 * time.Second):
		t.Fatalf("no event came:\n%s", node.Log())
	}

	expectOutput(t, grant, run(grant))
	if again := run(grant); !strings.Contains(again, "not repeated") {
		t.Errorf("the second run says %s", again)
	}
	take("12001", http.StatusTooManyRequests)
	take("12000", http.StatusOK)

	expectOutput(t, export, run(export))
}

func withoutID(t *testing.T, body []byte) (event map[string]any) {
	t.Helper()
	if err := json.Unmarshal(body, &event); err != nil || event["id"] == nil {
		t.Fatalf("%s has no id: %v", body, err)
	}
	delete(event, "id")
	return event
}
