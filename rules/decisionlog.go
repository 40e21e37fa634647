package rules

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/logqueue"
)

const (
	// Rules this many places apart share an allowance, which bounds the whole log.
	logAllowances = 32
	// An allowance saves up this many seconds' lines.
	logBurstSeconds = 10
)

// LogOptions configure a [DecisionLog].
type LogOptions struct {
	// All logs admitted requests too. Without it only refusals are logged, those
	// of shadow rules among them.
	All bool
	// PerSecond is how many lines a flood gets, after ten times as many at once.
	// The default is 10. Each rule's refusals have an allowance of their own, as
	// admitted requests do, so one flood hides no other.
	PerSecond int
}

// A DecisionLog writes a line at the info level for each decision but a peek.
// It samples floods, and each second logs how many decisions it left out. Keys
// are as an [Applied] shows them. No decision waits for the log.
type DecisionLog struct {
	options LogOptions
	queue   *logqueue.Handler
	log     *slog.Logger
	stop    func()
	ticking sync.WaitGroup

	// The lines asked of each allowance and not yet earned back. Those past the
	// burst were left out.
	refused  [logAllowances]atomic.Int64
	admitted atomic.Int64
}

// NewDecisionLog returns a log that must be closed. Give its Observe method to
// [Engine.Observe].
func NewDecisionLog(to *slog.Logger, options LogOptions) *DecisionLog {
	if options.PerSecond <= 0 {
		options.PerSecond = 10
	}
	l := &DecisionLog{options: options, queue: logqueue.New(to.Handler())}
	l.log = slog.New(l.queue)
	var ctx context.Context
	ctx, l.stop = context.WithCancel(context.Background())
	l.ticking.Go(func() { l.refillEachSecond(ctx) })
	return l
}

// refillEachSecond refills once more when ctx ends, to report the last count.
func (l *DecisionLog) refillEachSecond(ctx context.Context) {
	tick := time.Tick(time.Second)
	for {
		select {
		case <-tick:
			l.refill()
		case <-ctx.Done():
			l.refill()
			return
		}
	}
}

// Close writes what is waiting and the last count, taking at most a second.
// Later decisions are not logged.
func (l *DecisionLog) Close() {
	l.stop()
	l.ticking.Wait()
	l.queue.Close()
}

func (l *DecisionLog) burst() int64 { return int64(l.options.PerSecond) * logBurstSeconds }

// refill gives each allowance a second's lines, and reports those that it lacked.
func (l *DecisionLog) refill() {
	settle := func(lines *atomic.Int64) (leftOut int64) {
		for {
			asked := lines.Load()
			spent := min(asked, l.burst())
			if lines.CompareAndSwap(asked, max(spent-int64(l.options.PerSecond), 0)) {
				return asked - spent
			}
		}
	}
	admitted := settle(&l.admitted)
	var refused int64
	for i := range l.refused {
		refused += settle(&l.refused[i])
	}
	if refused+admitted > 0 {
		l.log.Info("decisions left out", "refused", refused, "admitted", admitted)
	}
}

// Observe is an [Observer].
func (l *DecisionLog) Observe(ctx context.Context, res *Result) {
	if res.Peek {
		return
	}
	a := engine.Weightiest(res)
	lines := &l.admitted
	switch {
	case a != nil && engine.VerdictOf(a) != engine.Admits:
		lines = &l.refused[a.Index%logAllowances]
	case !res.Allowed(): // a group with a bad part, which no rule explains
		a = nil
		lines = &l.refused[logAllowances-1]
	case !l.options.All:
		return
	}
	asked := lines.Add(1)
	if asked <= l.burst() && l.log.Enabled(ctx, slog.LevelInfo) {
		l.log.LogAttrs(ctx, slog.LevelInfo, "decision", logAttrs(res, a)...)
	}
}

// logAttrs leaves out the result's error, which may quote the request.
func logAttrs(res *Result, a *Applied) []slog.Attr {
	attrs := []slog.Attr{slog.String("outcome", res.Outcome.String()), slog.String("via", string(res.Via))}
	if res.Degraded {
		attrs = append(attrs, slog.Bool("degraded", true))
	}
	if a == nil {
		return attrs
	}
	d := &a.Decision
	attrs = append(attrs, slog.String("rule", a.Rule), partsAttr("key", a.ShownKey()), partsAttr("tenant", a.ShownTenant()))
	attrs = append(attrs, slog.Int64("cost", a.Cost), slog.Int64("limit", d.Limit))
	if a.Counted {
		attrs = append(attrs, slog.Int64("remaining", d.Remaining))
	}
	if a.Shadow {
		attrs = append(attrs, slog.String("shadow", d.Outcome.String()))
	}
	if d.Reason != mete.BudgetFull {
		attrs = append(attrs, slog.String("reason", d.Reason.String()))
	}
	if d.Outcome == mete.Limited {
		attrs = append(attrs, slog.Duration("retry_after", d.RetryAfter))
	}
	if d.Banned {
		attrs = append(attrs, slog.Bool("banned", true))
	}
	return attrs
}

// partsAttr returns a group, which handlers leave out if it is empty.
func partsAttr(name string, parts []KeyPart) slog.Attr {
	var attrs []slog.Attr
	for _, part := range parts {
		attrs = append(attrs, slog.String(part.Name, part.Value))
	}
	return slog.GroupAttrs(name, attrs...)
}
