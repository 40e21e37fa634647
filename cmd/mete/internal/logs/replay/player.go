package replay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// A player decides logged requests under one set of rules, on the log's clock.
type player struct {
	set    rules.Set
	filler *Filler
	store  *mete.Memory
	engine *rules.Engine
	now    time.Time

	request *rules.Request // the last, whose result is in use
	running agenda[response]
	// The store has no timer on a log's clock. A sweep takes as long as the
	// store is large, so they are that many requests apart.
	sweepEvery, unswept int64
	uncounted           int              // requests that the store had no room for
	turnedAway          map[string]int64 // by the rule whose require they failed
}

// A full store is slow on a log's clock, and its figures say little of the rules.
const mostUncounted = 100_000

var errFull = errors.New("stopped, as there was no room to count over 100,000 requests; raise --max-memory")

func allCounted(result *rules.Result) bool {
	for i := range result.Limits {
		if l := &result.Limits[i]; !l.Counted || l.Decision.Degraded {
			return false
		}
	}
	return true
}

// A response is one that has yet to end, on the log's clock.
type response struct {
	ticket *rules.Ticket
	status int
}

func newPlayer(set rules.Set, start time.Time, maxMemory int64) (*player, error) {
	p := &player{set: set, filler: NewFiller(set), now: start, sweepEvery: max(maxMemory>>9, 256)}
	p.turnedAway = map[string]int64{}
	clock := func() time.Time { return p.now }
	var err error
	p.store, err = mete.NewMemory(mete.WithClock(clock), mete.WithMaxMemory(maxMemory))
	if err != nil {
		return nil, err
	}
	p.engine, err = rules.New(steady(set), p.store, rules.WithClock(clock), core.WithLocalKeys(), core.WithFilesOnly())
	return p, err
}

// decide returns a result that holds until the next call. An error that wraps
// [mete.ErrInvalid] means a bad request.
func (p *player) decide(ctx context.Context, logged *accesslog.Request) (*rules.Result, error) {
	if err := p.advance(ctx, logged.UnixMicro); err != nil {
		return nil, err
	}
	if p.request != nil {
		p.request.Release()
	}
	var err error
	p.request, err = p.filler.Request(p.engine, logged)
	if err != nil {
		return nil, err
	}
	result, err := p.engine.Take(ctx, p.request)
	if lack, ok := errors.AsType[*rules.RequiredError](err); ok {
		p.turnedAway[lack.Rule]++
		return &rules.Result{Outcome: mete.Never}, nil
	}
	if err != nil {
		return nil, err
	}
	if !allCounted(result) {
		p.uncounted++
		if p.uncounted > mostUncounted {
			return nil, errFull
		}
	}
	// A take's ticket is never settled: it runs out after hold_ms.
	if result.Ticket == nil || logged.Take != nil {
		return result, nil
	}
	return result, p.startResponse(ctx, result, logged)
}

// startResponse keeps the ticket for as long as the logged response took.
func (p *player) startResponse(ctx context.Context, result *rules.Result, logged *accesslog.Request) error {
	const margin = time.Second // by which a hold outlasts its response
	lasts := result.Delay + min(logged.Duration, rules.MaxHold)
	lasts = min(lasts, rules.MaxHold-margin)
	r := response{ticket: result.Ticket}
	if logged.Status >= 100 && logged.Status <= 599 {
		r.status = logged.Status
	}
	p.running.add(logged.UnixMicro+lasts.Microseconds(), r)
	if lasts < rules.DefaultHold {
		return nil
	}
	return result.Ticket.Renew(ctx, rules.Usage{Hold: lasts + margin})
}

// gaps returns the rules that the last decision left out.
func (p *player) gaps() []core.Gap { return (*core.Request)(p.request).Gaps() }

// advance moves the clock to now, and settles each response on the way.
func (p *player) advance(ctx context.Context, now int64) error {
	for p.running.hasDue(now) {
		end := p.running.next()
		p.now = time.UnixMicro(end.at)
		err := end.thing.ticket.Settle(ctx, rules.Usage{Status: end.thing.status})
		if err != nil && !errors.Is(err, rules.ErrNoTicket) {
			return err
		}
	}
	p.now = time.UnixMicro(now)
	p.unswept++
	if p.unswept >= p.sweepEvery {
		p.store.Sweep()
		p.unswept = 0
	}
	return nil
}

// steady stops limits from adapting, since logged latency cannot answer to them. It
// also drops record and notify, which change no decision and take the limits' memory.
func steady(set rules.Set) rules.Set {
	fix := func(l *mete.Limit) {
		if _, adaptive := l.Adaptive(); adaptive {
			*l = mete.Concurrency(l.Count())
		}
	}
	set.Rules = slices.Clone(set.Rules)
	for i := range set.Rules {
		r := &set.Rules[i]
		r.Record = false
		r.Notify = nil
		fix(&r.Limit)
		r.Overrides = slices.Clone(r.Overrides)
		for j := range r.Overrides {
			fix(&r.Overrides[j].Limit)
		}
	}
	return set
}
