package report

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

var noon = time.Date(2026, time.March, 3, 12, 0, 7, 0, time.UTC)

// busyRule has every part that a rule can have, and text in each place for it.
func busyRule(text string, refused int64) replay.Rule {
	bins := &replay.Timeline{Start: noon, BinSeconds: 1}
	for range replay.MaxBins - 1 {
		bins.Offered, bins.Admitted = append(bins.Offered, 3), append(bins.Admitted, 2)
	}
	worst := replay.Ranking{Top: []replay.Ranked{{Name: text, Requests: refused}}}
	return replay.Rule{Name: text, Limit: text, Key: []string{text}, Evaluated: true, Lacks: []string{text},
		Unevaluated: 1, Figures: &replay.Figures{
			Requests: 2000, Allowed: 2000 - refused, Refused: refused, WorstKeys: worst, WorstPaths: worst,
			Timeline: bins,
			Peaks: &replay.Peaks{Limit: 5, PeriodSeconds: 60, Keys: 40, Over: 1, SampledOneIn: 1,
				Bins: []replay.PeakBin{{From: 1, To: 5, Keys: 39}, {From: 6, To: 9, Keys: 1}}},
		}}
}

func fullSummary(text string) *replay.Summary {
	rule := busyRule(text, 7)
	change, faults := replay.Change{Requests: 7, Worst: rule.WorstKeys}, replay.Faults{Count: 2, First: []string{text}}
	return &replay.Summary{
		Partial: true, First: noon, Last: noon.Add(10 * time.Minute), Counts: rule.Counts, Timeline: rule.Timeline,
		Rules: []replay.Rule{rule, {Name: "unseen", Lacks: []string{text}},
			{Name: "idle", Evaluated: true, Figures: &replay.Figures{}}},
		Against: &replay.Comparison{Old: rule.Counts, NewlyRefused: change, Freed: change},
		Notes:   []string{text}, Unreadable: faults, Late: faults, Invalid: faults,
	}
}

func render(t *testing.T, s *replay.Summary, from Sources) string {
	t.Helper()
	var page strings.Builder
	if err := Write(&page, s, from); err != nil {
		t.Fatal(err)
	}
	for _, fault := range []string{"NaN", "Inf", "ZgotmplZ", "%!"} {
		if strings.Contains(page.String(), fault) {
			t.Errorf("the page has %s", fault)
		}
	}
	return page.String()
}

func TestSizeIsBoundedAndTheWorstRulesAreKept(t *testing.T) {
	s := fullSummary("x")
	for i := range int64(1000) {
		s.Rules = append(s.Rules, busyRule(fmt.Sprint("rule", i), i))
		s.Notes = append(s.Notes, fmt.Sprint("note ", i))
	}
	page := render(t, s, Sources{Logs: make([]string, 1000)})
	if len(page) > 700_000 {
		t.Errorf("the page has %d bytes", len(page))
	}
	for _, want := range []string{
		`<a href="#rule-1"><bdi>rule999<`,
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
	page := render(t, &replay.Summary{Partial: true, Timeline: &replay.Timeline{}, Against: &replay.Comparison{}},
		Sources{})
	if !strings.Contains(page, "Partial.") || strings.Contains(page, "0001") {
		t.Error(page)
	}
}

func TestColumnsKeepEachRequestAtItsTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		n, seconds := 1+random.IntN(replay.MaxBins),
			[]int64{1, 2, 5, 64, 600, hour, 4 * hour, day, 32 * day}[random.IntN(9)]
		bins := replay.Timeline{Start: time.Unix(random.Int64N(4e9)-1e9, 0), BinSeconds: seconds,
			Offered: make([]int64, n), Admitted: make([]int64, n)}
		i := random.IntN(n)
		bins.Offered[i], bins.Admitted[i] = 5, 3
		joined := columns(&bins)
		column := (bins.Start.Unix() + int64(i)*seconds - joined.Start.Unix()) / joined.BinSeconds
		if joined.Offered[column] != 5 || joined.Admitted[column] != 3 || len(joined.Offered) > maxColumns+1 {
			t.Fatalf("bin %d of %d, of %d s from %v: got %+v", i, n, seconds, bins.Start, joined)
		}
		if labels := strings.Count(string(timeline(&bins).Marks), `class="tick"`); labels < 2 || labels > 7 {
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
