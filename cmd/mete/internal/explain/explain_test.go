package explain

import (
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
)

// demand asks a real limiter for all that it will give on each tick, starting
// offset ticks into a window. It returns what each tick admitted.
func demand(t *testing.T, l mete.Limit, offset, ticks int64) (admitted []int64, longest time.Duration) {
	t.Helper()
	now := time.UnixMicro(1e6*l.Period().Microseconds() + offset)
	limiter, err := mete.New(l, mete.WithClock(func() time.Time { return now }))
	if err != nil {
		t.Fatal(err)
	}
	admitted = make([]int64, ticks)
	for i := range admitted {
		for {
			d, err := limiter.Take(1)
			if err != nil {
				t.Fatal(err)
			}
			if !d.Allowed() {
				break
			}
			admitted[i]++
			longest = max(longest, d.Delay)
		}
		now = now.Add(time.Microsecond)
	}
	return admitted, longest
}

// peak returns the largest sum of width neighbours.
func peak(admitted []int64, width int64) (most int64) {
	var sum int64
	for i, n := range admitted {
		sum += n
		if int64(i) >= width {
			sum -= admitted[int64(i)-width]
		}
		most = max(most, sum)
	}
	return most
}

func TestFiguresAreThoseOfTheRealLimiter(t *testing.T) {
	const period, ticks = time.Millisecond, 1000
	limits := []mete.Limit{
		mete.TokenBucket(10, period).WithBurst(1),
		mete.TokenBucket(7, period).WithBurst(30),
		mete.SlidingWindow(7, period).WithBuckets(1),
		mete.SlidingWindow(7, period).WithBuckets(100),
	}
	for _, a := range mete.Algorithms() {
		if a == mete.AlgConcurrency {
			continue // it has no rate
		}
		for _, n := range []int64{1, 2, 10, 37} {
			l := mete.NewLimit(a, n, period)
			if a == mete.AlgLeakyBucket {
				l = l.WithQueue(5)
			}
			limits = append(limits, l)
		}
	}
	for _, l := range limits {
		t.Run(l.String(), func(t *testing.T) {
			want := boundsOf(l)
			var atOnce, inPeriod int64
			var delay time.Duration
			for _, offset := range []int64{0, 1, 99, 333, 500, 900, ticks - 2, ticks - 1} {
				admitted, longest := demand(t, l, offset, 3*ticks)
				atOnce, inPeriod = max(atOnce, peak(admitted, 2)), max(inPeriod, peak(admitted, ticks))
				delay = max(delay, longest)
			}
			if atOnce != want.atOnce || inPeriod != want.inPeriod {
				t.Errorf("admitted %d at once and %d in a period, want %d and %d", atOnce, inPeriod, want.atOnce,
					want.inPeriod)
			}
			if l.Algorithm() == mete.AlgLeakyBucket && delay != longestDelay(l) {
				t.Errorf("the longest delay was %v, want %v", delay, longestDelay(l))
			}

			const spans = 12
			width := spans * want.span.Microseconds()
			admitted, _ := demand(t, l, 0, 2*ticks+width)
			if got := peak(admitted[2*ticks:], width); got != spans*want.sustained {
				t.Errorf("sustained %d in %d spans of %v, want %d in each", got, spans, want.span, want.sustained)
			}
		})
	}
}

func TestWorstCaseHoldsAboveAUnitPerMicrosecond(t *testing.T) {
	for _, a := range []mete.Algorithm{mete.AlgTokenBucket, mete.AlgSlidingCounter} {
		l := mete.NewLimit(a, 2500, time.Millisecond)
		admitted, _ := demand(t, l, 999, 3000)
		if got, want := peak(admitted, 1000), boundsOf(l).inPeriod; got != want {
			t.Errorf("%v admitted %d in a period, want %d", l, got, want)
		}
	}
}

func TestWriteDescribesRulesAndOverrides(t *testing.T) {
	f, err := rulefile.Parse("rules.yaml", []byte(`
attributes: {plan: {from: caller}, tokens: {from: caller}, quota: {from: caller}}
rules:
  - name: bucket
    key: [ip, host]
    match: {method: [GET, POST], path: /v1/*}
    limit: 10/min
    overrides:
      - {match: {plan: "\e[2J"}, limit: unlimited, until: 2020-01-01T00:00:00Z}
      - {match: {plan: banned}, limit: 0/s, until: 2040-01-01T00:00:00Z}
      - {match: {plan: heavy}, cost: 11}
      - {match: {plan: light}, cost: 5}
  - {name: log, algorithm: sliding-log, limit: 10/min, on_failure: allow, scope: node}
  - {name: daily, limit: 5000/day, cost: tokens, from: {limit: quota}}
  - {name: paced, algorithm: leaky-bucket, limit: 2/s, queue: 3}
  - {name: window, algorithm: sliding-window, limit: 10/min}
  - name: monthly
    limit: 900/month
    timezone: Asia/Tokyo
    reset_day: 31
    from: {timezone: plan, reset_day: quota}
    overrides: [{match: {plan: a}, limit: 7/week}]
  - {name: slots, algorithm: concurrency, limit: 200, adaptive: {min: 10}, scope: node}
  - {name: warm, limit: 10/min, warmup: 30s, ban: 5m}
  - {name: login, algorithm: sliding-log, limit: 5/15m, count_status: [401, 403], ban: 1h}
`))
	if err != nil {
		t.Fatal(err)
	}
	const want = `
bucket
  applies to  requests where method is GET or POST, and path is /v1/*
  budget      one for each ip and host
  algorithm   token-bucket
  sustained   10 per minute
  at worst    10 at once, and 19 in any minute
  override 1, for requests where plan is "\x1b[2J", expired at 2020-01-01T00:00:00Z
    admits      everything
  override 2, for requests where plan is banned, until 2040-01-01T00:00:00Z
    admits      nothing
  override 3, for requests where plan is heavy
    admits      nothing, as the cost of 11 can never fit in 10
  override 4, for requests where plan is light
    cost        5 units a request; the figures below are units
    sustained   10 per minute
    at worst    10 at once, and 19 in any minute

log
  applies to  every request
  budget      one for all
  scope       each node counts alone, so a fleet admits these figures once per node
  algorithm   sliding-log
  sustained   10 per minute
  at worst    10 at once, and 10 in any minute
  on failure  admits what cannot be counted, beyond these figures

daily
  applies to  every request
  budget      one for all
  algorithm   fixed-window
  cost        the value of tokens; the figures below are its units
  sustained   5,000 per calendar day
  resets      at midnight, UTC time
  at worst    10,000 at once (across a reset)
  from        the caller's quota replaces the limit, where given

paced
  applies to  every request
  budget      one for all
  algorithm   leaky-bucket
  sustained   2 per second
  at worst    4 at once, and 5 in any second
  delay       up to 1.5 seconds, so that they go evenly spaced

window
  applies to  every request
  budget      one for all
  algorithm   sliding-window
  sustained   about 9.1 per minute, under the limit of 10 per minute
  at worst    10 at once, and 10 in any minute

monthly
  applies to  every request
  budget      one for all
  algorithm   fixed-window
  sustained   900 per calendar month
  resets      at midnight on the 31st (or a shorter month's last day), Asia/Tokyo time
  at worst    1,800 at once (across a reset)
  from        the caller's plan replaces the time zone, where given
  from        the caller's quota replaces the reset day, where given
  override 1, for requests where plan is a
    sustained   7 per calendar week
    resets      at midnight on Monday, Asia/Tokyo time
    at worst    14 at once (across a reset)

slots
  applies to  every request
  budget      one for all
  scope       each node counts alone, so a fleet admits these figures once per node
  algorithm   concurrency
  in flight   200 at once, at whatever rate they finish
  adaptive    each node moves that between 10 and 200, by the latency and failures that it sees

warm
  applies to  every request
  budget      one for all
  algorithm   token-bucket
  sustained   10 per minute
  at worst    10 at once, and 19 in any minute
  warm-up     a new or long idle budget admits one request, then climbs from a third of the rate over 30 seconds
  ban         refuses a budget for 5 minutes, from its first refusal

login
  applies to  every request
  budget      one for all
  algorithm   sliding-log
  sustained   5 per 15 minutes
  at worst    5 at once, and 5 in any 15 minutes
  counts      only responses with status 401 or 403; any other is refunded when it ends
  ban         refuses a budget for 1 hour, from the counted response that uses up the limit
`
	var got strings.Builder
	if err := Write(&got, f.Set, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), 0); err != nil {
		t.Fatal(err)
	}
	if got.String() != want {
		t.Errorf("got:%s\nwant:%s", &got, want)
	}
}
