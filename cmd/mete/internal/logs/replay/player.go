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
	uncounted           int // requests that the store had no room for
}

// A full store is slow on a log's clock, and its figures say little of the rules.
const mostUncounted = 100_000

var errFull = errors.New("stopped, as there was no room to count over 100,000 requests; raise --max-memory")

func allCounted(result *rules.Result) bool {
	for i := range result.Limits {
		if !result.Limits[i].Counted {
			return false
		}
	}
	return true
}

type response struct {
	ticket *rules.Ticket
	status int
}

func newPlayer(set rules.Set, start time.Time, maxMemory int64) (*player, error) {
	p := &player{set: set, filler: NewFiller(set), now: start, sweepEvery: max(maxMemory>>9, 256)}
	clock := func() time.Time { return p.now }
	var err error
	if p.store, err = mete.NewMemory(mete.WithClock(clock), mete.WithMaxMemory(maxMemory)); err != nil {
		return nil, err
	}
	p.engine, err = rules.New(steady(set), p.store, rules.WithClock(clock), core.WithLocalKeys())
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
	if p.request, err = p.filler.Request(p.engine, logged); err != nil {
		return nil, err
	}
	result, err := p.engine.Take(ctx, p.request)
	if err == nil && !allCounted(result) {
		if p.uncounted++; p.uncounted > mostUncounted {
			return nil, errFull
		}
	}
	// A take's ticket is never settled: it runs out after hold_ms.
	if err != nil || result.Ticket == nil || logged.Take != nil {
		return result, err
	}
	lasts := min(result.Delay+min(logged.Duration, rules.MaxHold), rules.MaxHold-time.Second)
	if lasts >= rules.DefaultHold {
		err = result.Ticket.Renew(ctx, rules.Usage{Hold: lasts + time.Second})
	}
	r := response{ticket: result.Ticket}
	if logged.Status >= 100 && logged.Status <= 599 {
		r.status = logged.Status
	}
	p.running.add(logged.UnixMicro+lasts.Microseconds(), r)
	return result, err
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
	if p.unswept++; p.unswept >= p.sweepEvery {
		p.store.Sweep()
		p.unswept = 0
	}
	return nil
}

func isAdaptive(l mete.Limit) bool {
	_, adaptive := l.Adaptive()
	return adaptive
}

// steady stops limits from adapting, since logged latency cannot answer to them.
func steady(set rules.Set) rules.Set {
	fix := func(l *mete.Limit) {
		if isAdaptive(*l) {
			*l = mete.Concurrency(l.Count())
		}
	}
	set.Rules = slices.Clone(set.Rules)
	for i := range set.Rules {
		r := &set.Rules[i]
		fix(&r.Limit)
		r.Overrides = slices.Clone(r.Overrides)
		for j := range r.Overrides {
			fix(&r.Overrides[j].Limit)
		}
	}
	return set
}
