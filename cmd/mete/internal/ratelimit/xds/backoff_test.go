package xds

import (
	"testing"
	"time"
)

func TestBackoffGrowsToItsMaximum(t *testing.T) {
	const s = time.Second
	for _, c := range []struct {
		backoff  Backoff
		failures int
		want     time.Duration
	}{
		{Backoff{Initial: 10 * s, Max: 60 * s, Factor: 2}, 0, 10 * s},
		{Backoff{Initial: 10 * s, Max: 60 * s, Factor: 2}, 2, 40 * s},
		{Backoff{Initial: 10 * s, Max: 60 * s, Factor: 2}, 5000, 60 * s},
		{Backoff{Initial: 10 * s, Max: 60 * s, Factor: 0.5, Jitter: true}, 3, 10 * s},
		{Backoff{Initial: 10 * s, Max: 5 * s}, 0, 5 * s},
		{Backoff{}, 0, shortestWait},
	} {
		if got := c.backoff.wait(c.failures); got != c.want {
			t.Errorf("%+v after %d failures: %v, want %v", c.backoff, c.failures, got, c.want)
		}
	}
}

func TestJitterStaysWithinTheBackoff(t *testing.T) {
	b := Backoff{Initial: time.Second, Max: time.Minute, Factor: 2, Jitter: true}
	seen := map[time.Duration]bool{}
	for range 100 {
		wait := b.wait(2)
		seen[wait] = true
		if wait < time.Second || wait > 4*time.Second {
			t.Fatalf("waits %v", wait)
		}
	}
	if len(seen) < 2 {
		t.Error("every wait is the same")
	}
}
