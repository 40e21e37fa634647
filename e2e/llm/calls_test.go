package llm

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

func eachClient(t *testing.T, test func(*testing.T, client)) {
	for _, cl := range clients {
		t.Run(cl.name, func(t *testing.T) {
			t.Parallel()
			test(t, cl)
		})
	}
}

func eachClientAndForm(t *testing.T, test func(t *testing.T, cl client, stream bool)) {
	eachClient(t, func(t *testing.T, cl client) {
		t.Run("plain", func(t *testing.T) { test(t, cl, false) })
		t.Run("streamed", func(t *testing.T) { test(t, cl, true) })
	})
}

func (cl client) start(ctx context.Context, c *call) <-chan error {
	done := make(chan error, 1)
	go func() { done <- cl.ask(ctx, c) }()
	return done
}

func expectAnswer(t *testing.T, c *call, err error) {
	t.Helper()
	if err != nil || c.text != opening+ending {
		t.Fatalf("got %q and the error %v", c.text, err)
	}
}

// Every bill has cached and reasoning tokens.
func TestACallCostsWhatTheProviderBills(t *testing.T) {
	eachClientAndForm(t, func(t *testing.T, cl client, stream bool) {
		p := startProvider(t, script{})
		g := startGateway(t, p, "")
		c := g.newCall(stream)
		expectAnswer(t, c, cl.ask(t.Context(), c))

		// 1,201 at $3, 803 at $0.30, 99 at $3.75 and 367 at $15, for a million each.
		want := spend{input: 2103, output: 367, millionths: 9721}
		if cl.name == "gemini" { // which has no cache writes
			want = spend{input: 2004, output: 367, millionths: 9349}
		}
		g.expect(want)

		c = g.newCall(stream)
		c.tool = true
		expectAnswer(t, c, cl.ask(t.Context(), c))
		if c.toolCalled != toolName {
			t.Errorf("the model called the tool %q", c.toolCalled)
		}
		g.expect(p.billed())
	})
}

func TestAnImageIsHeldAsAThousandTokens(t *testing.T) {
	eachClientAndForm(t, func(t *testing.T, cl client, stream bool) {
		gate := newGate(t, 1)
		p := startProvider(t, script{pause: gate.wait})
		g := startGateway(t, p, "")
		c := g.newCall(stream)
		c.image = bytes.Repeat([]byte("pixel"), 60_000)
		done := cl.start(t.Context(), c)

		await(t, "the call", gate.arrived)
		g.expect(bill{fresh: 1100, visible: maxOutput}.spend())
		gate.open()
		expectAnswer(t, c, await(t, "the answer", done))
		g.expect(p.billed())
		if !strings.Contains(p.received()[0], c.imageText()) {
			t.Error("the image did not arrive whole")
		}
	})
}

func TestAStreamIsNotBuffered(t *testing.T) {
	eachClient(t, func(t *testing.T, cl client) {
		gate := newGate(t, 1)
		g := startGateway(t, startProvider(t, script{pause: gate.wait}), "")
		c := g.newCall(true)
		c.onText = sync.OnceFunc(gate.open) // the provider goes on only once the client has the opening
		expectAnswer(t, c, await(t, "the answer", cl.start(t.Context(), c)))
	})
}

func TestAClientThatHangsUpPaysTheWholeBill(t *testing.T) {
	eachClientAndForm(t, func(t *testing.T, cl client, stream bool) {
		gate := newGate(t, 1)
		p := startProvider(t, script{pause: gate.wait})
		g := startGateway(t, p, "")
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		c := g.newCall(stream)
		c.onText = hangUp
		done := cl.start(ctx, c)
		await(t, "the call", gate.arrived)
		if !stream {
			hangUp()
		}
		err := await(t, "the client to leave", done)
		if !errors.Is(err, context.Canceled) {
			t.Fatalf("got the error %v", err)
		}

		time.Sleep(100 * time.Millisecond) // for mete to see that the client has left
		gate.open()
		g.expect(p.billed())
	})
}

func TestAStreamThatFailsCostsItsInputAndWhatPassed(t *testing.T) {
	for name, failure := range map[string]script{"error event": {errorEvent: true}, "broken connection": {cut: true}} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, cl client) {
				g := startGateway(t, startProvider(t, failure), "")
				c := g.newCall(true)
				err := cl.ask(t.Context(), c)
				if err == nil || c.text != opening {
					t.Fatalf("got %q and the error %v", c.text, err)
				}
				if failure.errorEvent && !strings.Contains(err.Error(), "overloaded") {
					t.Errorf("got %v, want the provider's error", err)
				}

				want := bill{fresh: 100, visible: 10}
				if cl.name == "anthropic" { // which reports the input first
					want = bill{fresh: 1201, cached: 803, written: 99, visible: 10}
				}
				g.expect(want.spend())
			})
		})
	}
}

func TestAProvidersErrorIsPassedOnAndRefunded(t *testing.T) {
	eachClientAndForm(t, func(t *testing.T, cl client, stream bool) {
		g := startGateway(t, startProvider(t, script{status: http.StatusUnprocessableEntity}), "")
		err := cl.ask(t.Context(), g.newCall(stream))
		status, _ := reported(err)
		if status != http.StatusUnprocessableEntity {
			t.Fatalf("got the error %v", err)
		}
		g.expect(spend{})
	})
}

func TestASpentBudgetIsTheClientsOwnRateLimitError(t *testing.T) {
	kinds := map[string]string{
		"chat":      "rate_limit_exceeded",
		"responses": "rate_limit_exceeded",
		"anthropic": "rate_limit_error",
		"gemini":    "RESOURCE_EXHAUSTED",
	}
	eachClientAndForm(t, func(t *testing.T, cl client, stream bool) {
		p := startProvider(t, script{})
		// The budget is smaller than one call's estimate, and can still be used.
		g := startGateway(t, p, "  - {name: small, key: [tenant], limit: $0.005/day, cost: llm.dollars}")
		c := g.newCall(stream)
		expectAnswer(t, c, cl.ask(t.Context(), c))
		g.expect(p.billed())

		c = g.newCall(stream)
		err := await(t, "the refusal", cl.start(t.Context(), c))
		status, kind := reported(err)
		if status != http.StatusTooManyRequests || kind != kinds[cl.name] {
			t.Errorf("got %d %q: %v", status, kind, err)
		}
		if c.attempts.Load() != 1 || len(p.received()) != 1 {
			t.Errorf("the client tried %d times, and the provider got %d calls", c.attempts.Load(), len(p.received()))
		}
		g.expect(p.billed())
	})
}

func TestClientsWaitOutAShortRefusal(t *testing.T) {
	eachClient(t, func(t *testing.T, cl client) {
		if !cl.retries {
			return
		}
		p := startProvider(t, script{})
		// Their own backoff gives up within two seconds.
		g := startGateway(t, p, "  - {name: slow, key: [tenant], limit: 1/3s}")
		for range 2 {
			c := g.newCall(false)
			expectAnswer(t, c, cl.ask(t.Context(), c))
		}
		g.expect(p.billed())
	})
}

func TestUnknownKeysAndUnpricedModelsNeverReachTheProvider(t *testing.T) {
	eachClient(t, func(t *testing.T, cl client) {
		p := startProvider(t, script{})
		g := startGateway(t, p, "")
		stranger := g.newCall(false)
		stranger.key = "unknown-dummy"
		unpriced := g.newCall(false)
		unpriced.model = "other-1"

		for want, c := range map[int]*call{http.StatusUnauthorized: stranger, http.StatusBadRequest: unpriced} {
			err := cl.ask(t.Context(), c)
			status, _ := reported(err)
			if status != want {
				t.Errorf("got %v, want the library's error for %d", err, want)
			}
		}
		if len(p.received()) > 0 {
			t.Errorf("the provider got %q", p.received())
		}
		g.expect(spend{})
	})
}
