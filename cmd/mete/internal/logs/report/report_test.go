package report

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/logs/report/reporttest"
)

func TestSizeIsBoundedAndTheWorstRulesAreKept(t *testing.T) {
	s := reporttest.FullSummary("x")
	for i := range int64(1000) {
		s.Rules = append(s.Rules, reporttest.BusyRule(fmt.Sprint("rule", i), i))
		s.Notes = append(s.Notes, fmt.Sprint("note ", i))
	}
	page := reporttest.Render(t, Write, s, Sources{Logs: make([]string, 1000)})
	if len(page) > 700_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	for _, want := range []string{
		`<a href="#rule-2"><bdi>rule999<`,
		"leaves out 803 rules",
		"951 more notes",
		"note 0",
		"note 999",
		"1 rule not evaluated",
		"1000 in all",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
}

func TestInterruptedBeforeAnyRequest(t *testing.T) {
	s := &replay.Summary{Partial: true, Timeline: &replay.Timeline{}, Against: &replay.Comparison{}}
	page := reporttest.Render(t, Write, s, Sources{})
	if !strings.Contains(page, "Partial.") || strings.Contains(page, "0001") {
		t.Error(page)
	}
}

func TestColumnsKeepEachRequestAtItsTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		n, seconds := 1+random.IntN(replay.MaxBins),
			[]int64{1, 2, 5, 64, 600, hour, 4 * hour, day, 32 * day}[random.IntN(9)]
		bins := replay.NewTimeline(time.Unix(random.Int64N(4e9)-1e9, 0), seconds, int64(n))
		i := random.IntN(n)
		bins.Offered[i], bins.Admitted[i] = 5, 3
		joined := columns(bins)
		column := (bins.Start.Unix() + int64(i)*seconds - joined.Start.Unix()) / joined.BinSeconds
		if joined.Offered[column] != 5 || joined.Admitted[column] != 3 || len(joined.Offered) > maxColumns+1 {
			t.Fatalf("bin %d of %d, of %d s from %v: got %+v", i, n, seconds, bins.Start, joined)
		}
		if labels := strings.Count(string(timeline(bins, together).Marks), `class="tick"`); labels < 2 || labels > 7 {
			t.Fatalf("%d bins of %d s have %d labels", n, seconds, labels)
		}
	}
}

func TestTheLimitIsAlwaysInTheChart(t *testing.T) {
	for _, limit := range []int64{0, 1, 1000, 999_999_999_999_999} {
		for _, peak := range []int64{0, 1, 1 << 60} {
			marks := string(spread(&replay.Peaks{Limit: limit, Keys: 1,
				Bins: []replay.PeakBin{{From: peak, To: peak, Keys: 1}}}).Marks)
			_, line, _ := strings.Cut(marks, `<line class="limit" x1="`)
			var x float64
			_, err := fmt.Sscanf(line, "%f", &x)
			if err != nil || !(x > 0 && x < 100) || strings.Contains(marks, "NaN") {
				t.Errorf("limit %d, peak %d: the limit is at %v%%: %v", limit, peak, x, err)
			}
		}
	}
}
