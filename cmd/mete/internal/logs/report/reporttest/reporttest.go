// Package reporttest has made-up summaries for the tests of the report.
package reporttest

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

var noon = time.Date(2026, time.March, 3, 12, 0, 7, 0, time.UTC)

// BusyRule has every part that a rule can have, and text in each place for it.
func BusyRule(text string, refused int64) replay.Rule {
	bins := replay.NewTimeline(noon, 1, replay.MaxBins-1)
	for i := range bins.Offered {
		bins.Offered[i] = 3
		bins.Admitted[i] = 2
		bins.Refused[i] = 1
	}
	worst := replay.Ranking{Top: []replay.Ranked{{Name: text, Requests: refused}}}
	traffic := replay.Traffic{Offered: 1_234_567_890, Admitted: 1_000_000_000, ForFairness: 234_567_890}
	return replay.Rule{
		Name: text, Limit: text, Terms: []string{text}, Key: []string{text},
		Evaluated: true, Lacks: []string{text}, Unevaluated: 1,
		Figures: &replay.Figures{
			Requests: traffic.Offered, Allowed: traffic.Offered - refused, Refused: refused,
			KeysRefused: replay.Distinct{Count: 12_345_678, Estimated: true},
			WorstKeys:   worst, WorstPaths: worst, Timeline: bins,
			Tenants: &replay.Tenants{Total: traffic, List: []replay.Tenant{{Name: text, Weight: 1, Traffic: traffic}}},
			Peaks: &replay.Peaks{
				Limit: 5, PeriodSeconds: 60, Keys: 40, Over: 1, SampledOneIn: 1,
				Bins:    []replay.PeakBin{{From: 1, To: 5, Keys: 39}, {From: 6, To: 9, Keys: 1}},
				Highest: []replay.KeyPeak{{Name: text, Peak: 9, At: noon}},
			},
		},
	}
}

// FullSummary has every part that a summary can have, and text in each place for it.
func FullSummary(text string) *replay.Summary {
	rule := BusyRule(text, 234_567_890)
	change := replay.Change{Requests: 7, Worst: rule.WorstKeys}
	faults := replay.Faults{Count: 2, First: []string{text}}
	return &replay.Summary{
		Partial: true, First: noon, Last: noon.Add(10 * time.Minute), Counts: rule.Counts, Timeline: rule.Timeline,
		Rules: []replay.Rule{
			rule,
			{Name: "unseen", Lacks: []string{text}},
			{Name: "idle", Evaluated: true, Figures: &replay.Figures{}},
		},
		Against: &replay.Comparison{Old: rule.Counts, NewlyRefused: change, Freed: change},
		Notes:   []string{text}, Unreadable: faults, Late: faults, Invalid: faults,
	}
}

// Render returns the page that write makes of a summary, and fails the test if a
// figure went wrong in it. write is report.Write, whose own tests import this package.
func Render[S any](t testing.TB, write func(io.Writer, *replay.Summary, S) error, s *replay.Summary, from S) string {
	t.Helper()
	var page strings.Builder
	if err := write(&page, s, from); err != nil {
		t.Fatal(err)
	}
	for _, fault := range []string{"NaN", "Inf", "ZgotmplZ", "%!"} {
		if strings.Contains(page.String(), fault) {
			t.Errorf("the page has %s", fault)
		}
	}
	return page.String()
}
