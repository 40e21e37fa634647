package replay

import (
	"encoding/json/v2"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func summarize(t *testing.T, yaml string, options Options, log string) *Summary {
	t.Helper()
	options.MaxMemory = mete.DefaultMaxMemory
	s, err := run(t, yaml, options, log)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAgainst(t *testing.T) {
	old := parse(t, "rules: [{name: was, key: ip, match: {path: /old}, limit: 1/h}]")
	log := strings.Repeat(logLine("192.0.2.1", 1, "/old"), 2) + strings.Repeat(logLine("192.0.2.2", 1, "/"), 5) +
		strings.Repeat(logLine("192.0.2.3", 1, "/"), 3) + `{"time":1,"attributes":{"ip":"::1","plan":"new"}}`
	s := summarize(t, "attributes: {plan: {from: caller}}\nrules: [{name: is, key: ip, limit: 2/h}]",
		Options{Against: &old}, log)
	want := &Comparison{
		Old:          Counts{Requests: 11, Allowed: 10, Refused: 1},
		NewlyRefused: Change{4, 0, Distinct{Count: 2}, Ranking{Top: []Ranked{{"is: 192.0.2.2", 3}, {"is: 192.0.2.3", 1}}}},
		Freed:        Change{1, 0, Distinct{Count: 1}, Ranking{Top: []Ranked{{"was: 192.0.2.1", 1}}}},
	}
	if !reflect.DeepEqual(s.Against, want) || !strings.Contains(s.String(), "Newly refused: 4 requests of 2 keys") {
		t.Errorf("got %+v\n%s", s.Against, s)
	}
}

func TestLoggedTextIsShownSafely(t *testing.T) {
	s := summarize(t, "attributes: {k: {query: key}}\nrules: [{name: a, key: k, limit: 0/s}, {name: b, key: [ip, "+
		"path], limit: 0/s}]", Options{},
		logLine("a.test", 1, "/%1b[2J%e2%80%ae%0a%c2%9b%ff?key=hunter2")+
			logLine("a.test", 1, "http://u:hunter2@a.test/"+strings.Repeat("x", 9000)))
	data, err := json.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{s.String(), string(data)} {
		if strings.Contains(text, "hunter2") || !strings.Contains(text, `\u202e`) || len(text) > 4000 ||
			strings.ContainsFunc(text, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }) {
			t.Errorf("got %q", text)
		}
	}
}

func TestPeakAdmittedRateIsAfterDelays(t *testing.T) {
	s := summarize(t, "rules: [{name: r, algorithm: leaky-bucket, limit: 2/s, queue: 400}]", Options{},
		strings.Repeat(takeLine("1", ""), 301))
	if want := (Delays{300, 75250, 150000}); s.PeakPerSecond != 2 || s.Rules[0].Delays != want {
		t.Errorf("got %d and %+v", s.PeakPerSecond, s.Rules[0].Delays)
	}
}

func TestWholeSecondsAreNotedWhereTheyMatter(t *testing.T) {
	for limit, want := range map[string]bool{
		"2/s":                          true,
		"120/min, burst: 2":            true,
		"2/h":                          false,
		"2/s, algorithm: fixed-window": false,
		"9/s":                          false,
	} {
		yaml := "rules: [{name: r, limit: " + limit + "}]"
		coarse := summarize(t, yaml, Options{}, strings.Repeat(logLine("a", 1, "/"), 3))
		fine := summarize(t, yaml, Options{}, strings.Repeat(takeLine("0.999", ""), 30)+takeLine("1", ""))
		if got := strings.Contains(coarse.String(), "exaggerates"); got != want || len(fine.Notes) > 0 {
			t.Errorf("%s: got %q and %q", limit, coarse.Notes, fine.Notes)
		}
	}
}

func TestChartsAgreeWithCountingByHand(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var log strings.Builder
	times := map[int][]int64{}
	now := int64(1800000007)
	for range 5000 {
		key := random.IntN(1 + random.IntN(40))
		now += random.Int64N(3)
		times[key] = append(times[key], now)
		fmt.Fprintf(&log, `{"time":%d,"attributes":{"ip":"c%d"}}`+"\n", now, key)
	}
	const yaml = "rules: [{name: r, key: ip, algorithm: sliding-log, limit: 6/min}]"
	s := summarize(t, yaml, Options{Charts: true}, log.String())
	line, r := s.Timeline, s.Rules[0]
	offered, bins := make([]int64, len(line.Offered)), make([]int64, len(r.Peaks.Bins))
	for _, own := range times {
		peak := 0
		for i, at := range own {
			offered[(at-line.Start.Unix())/line.BinSeconds]++
			from, _ := slices.BinarySearch(own, at-59)
			peak = max(peak, i-from+1)
		}
		bins[slices.IndexFunc(r.Peaks.Bins, func(b PeakBin) bool { return b.To >= int64(peak) })]++
	}
	var admitted int64
	for _, n := range line.Admitted {
		admitted += n
	}
	if len(offered) > MaxBins || !slices.Equal(offered, line.Offered) || admitted != s.Allowed ||
		!reflect.DeepEqual(line, r.Timeline) {
		t.Errorf("got %+v", line)
	}
	// A sliding log refuses just the keys that offer more than its limit.
	if !slices.EqualFunc(bins, r.Peaks.Bins, func(n int64, b PeakBin) bool { return n == b.Keys }) ||
		r.Peaks.Over != r.KeysRefused.Count {
		t.Errorf("got %+v, want %v and %d over", r.Peaks, bins, r.KeysRefused.Count)
	}
	s = summarize(t, yaml, Options{}, log.String())
	if s.Timeline != nil || s.Rules[0].Peaks != nil {
		t.Error("charts that nobody asked for")
	}
}

func TestAFloodOfKeysIsCountedInBoundedRoom(t *testing.T) {
	const flood, room = 200_000, 4096
	c, p := counter{room: room}, newPeakFinder(&rules.Rule{Limit: mete.TokenBucket(1, time.Hour)}, room)
	for i := range flood {
		c.add(maphash.Comparable(seed, i), func() string { return "light" })
		p.add(maphash.Comparable(seed, i), 1, int64(i), int64(i)+time.Hour.Microseconds(), func() string { return "" })
		if i >= flood/2 && i%500 == 0 {
			c.add(maphash.Comparable(seed, -1), func() string { return "late and heavy" })
		}
	}
	near := func(n int64) bool { return n > flood*0.85 && n < flood*1.15 }
	r, d := c.ranking(), c.distinct()
	top := r.Top[0]
	if len(c.entries) > room || !r.AtLeast || top.Name != "late and heavy" || top.Requests > 200 ||
		top.Requests < 150 || !d.Estimated || !near(d.Count) {
		t.Errorf("got %+v of %+v", r, d)
	}
	peaks := p.peaks()
	if len(p.keys) > 2*room || len(p.offers) > 2*room || peaks.SampledOneIn == 1 || !near(peaks.Keys) {
		t.Errorf("got %+v", peaks)
	}
}

func TestALongLogDoesNotFillTheStore(t *testing.T) {
	var log strings.Builder
	for i := range 50_000 {
		fmt.Fprintf(&log, `{"time":%d,"attributes":{"ip":"c%d"}}`+"\n", i/50, i)
	}
	if s, err := run(t, onePerTen, Options{MaxMemory: 256 << 10}, log.String()); err != nil || s.Allowed != 50_000 {
		t.Errorf("got %v, %v", s, err)
	}
}
