//go:build soak

package soak

import (
	"maps"
	"slices"
	"testing"
	"time"
)

// checkAnswers checks that every call was answered, and no new key was limited.
func checkAnswers(t *testing.T, answers map[string][]answer) {
	for _, path := range slices.Sorted(maps.Keys(answers)) {
		outcomes := map[string]int{}
		var slowest time.Duration
		for _, a := range answers[path] {
			if a.err != nil {
				if outcomes["error"]++; outcomes["error"] == 1 {
					t.Errorf("%s on node %d: %v", path, a.node, a.err)
				}
			}
			outcomes[a.Outcome]++
			slowest = max(slowest, a.received.Sub(a.sent))
		}
		t.Logf("%-15s %6d calls, slowest %4d ms, %v", path, len(answers[path]), slowest.Milliseconds(), outcomes)
		allNew := path == "/churn" || path == "/login" || path == "/neighbour"
		if allNew && outcomes["allowed"] != len(answers[path]) {
			t.Errorf("%s: a new key was refused", path)
		}
	}
}

// A bound returns the greatest part of itself that some admissions used. They
// are in the order sent.
type bound func(admitted []answer) float64

func checkBounds(t *testing.T, answers map[string][]answer, losses []time.Time) {
	// Each of these names the budget that admitted an answer, or gives -1.
	byNode := func(a answer) int { return a.node }
	byProxy := func(answer) int { return 0 }
	byShare := func(a answer) int {
		if !a.Degraded {
			return -1
		}
		return a.node
	}
	byRedis := func(a answer) int { // one that restarts empty is another budget
		era, _ := slices.BinarySearchFunc(losses, a.sent, time.Time.Compare)
		if a.Degraded || era < len(losses) && a.received.After(losses[era]) {
			return -1
		}
		return era
	}
	for _, c := range []struct {
		path, text string
		budget     func(answer) int
		bound      bound
	}{
		{"/bucket", "B + r·T in any span", byRedis, bucket(20, 20)},
		{"/log", "N in any span P", byRedis, log(30, 3*time.Second)},
		{"/leased-bucket", "B + r·t since first use", byRedis, sinceFirstUse(60, 60)},
		{"/leased-window", "N in each window", byRedis, window(120, 2*time.Second)},
		{"/share-bucket", "B + r·T from Redis", byRedis, bucket(15, 15)},
		{"/share-bucket", "(B + r·T)/n from a share", byShare, bucket(15/nodes, 15/nodes)},
		{"/share-window", "N a window from Redis", byRedis, window(30, 2*time.Second)},
		{"/share-window", "N/n a window from a share", byShare, window(30/nodes, 2*time.Second)},
		{"/node", "B + r·T on a node", byNode, bucket(5, 5)},
		{"/slots", "N held at once", byRedis, slots(4)},
		{"/ban", "N, then none during the ban", byRedis, log(3, 4*time.Second)},
		{"/proxy-bucket", "B + r·T in any span", byProxy, bucket(20, 20)},
		{"/known", "B + r·t in a flooded rule", byProxy, sinceFirstUse(100, 100/(24*time.Hour).Seconds())},
	} {
		budgets := map[int][]answer{}
		for _, a := range answers[c.path] {
			if id := c.budget(a); id >= 0 && a.Outcome == "allowed" {
				budgets[id] = append(budgets[id], a)
			}
		}
		used := 0.0
		for _, admitted := range budgets {
			slices.SortFunc(admitted, func(a, b answer) int { return a.sent.Compare(b.sent) })
			used = max(used, c.bound(admitted))
		}
		t.Logf("%-15s reached %5.1f%% of %s", c.path, 100*used, c.text)
		if used > 1 {
			t.Errorf("%s admitted more than %s", c.path, c.text)
		} else if used < 0.8 {
			t.Errorf("%s never came near its bound, so the run shows nothing about it", c.path)
		}
	}
}

// fromFirst sets each run of admissions that starts with the first, and lasts
// less than longest, against the most that its span allows.
func fromFirst(admitted []answer, longest time.Duration, most func(seconds float64) float64) (used float64) {
	var span time.Duration
	for i, a := range admitted {
		if span = max(span, a.received.Sub(admitted[0].sent)); span >= longest {
			break
		}
		used = max(used, float64(i+1)/most(span.Seconds()))
	}
	return used
}

func inAnySpan(longest time.Duration, most func(seconds float64) float64) bound {
	return func(admitted []answer) (used float64) {
		for i := range admitted {
			used = max(used, fromFirst(admitted[i:], longest, most))
		}
		return used
	}
}

func bucket(burst, rate float64) bound {
	return inAnySpan(time.Minute, func(seconds float64) float64 { return burst + rate*seconds })
}

func log(n float64, period time.Duration) bound {
	return inAnySpan(period, func(float64) float64 { return n })
}

func sinceFirstUse(burst, rate float64) bound {
	return func(admitted []answer) float64 {
		return fromFirst(admitted, *length, func(seconds float64) float64 { return burst + rate*seconds })
	}
}

func window(n float64, period time.Duration) bound {
	return func(admitted []answer) (used float64) {
		counts := map[int64]float64{}
		for _, a := range admitted {
			if w := a.sent.UnixNano() / int64(period); w == a.received.UnixNano()/int64(period) {
				counts[w]++
				used = max(used, counts[w]/n)
			}
		}
		return used
	}
}

func slots(n float64) bound {
	return func(admitted []answer) (used float64) {
		slices.SortFunc(admitted, func(a, b answer) int { return a.received.Compare(b.received) })
		var held []answer
		for _, a := range admitted {
			held = slices.DeleteFunc(append(held, a), func(h answer) bool { return !h.released.After(a.received) })
			used = max(used, float64(len(held))/n)
		}
		return used
	}
}
