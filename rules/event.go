package rules

import "github.com/mete/mete/internal/engine"

// An Event says that a key has reached one of the thresholds in [Rule.Notify]. As JSON
// it is the body that mete's webhook posts.
//
//	ID         string             names the rule, attributes, period, threshold and limit
//	Rule       string             the rule's name
//	Attributes map[string]string  the key, as it may be shown; see [Applied]
//	Threshold  int                a percentage of Limit
//	Used       int64              the usage that reached it
//	Limit      int64              the limit, with the period's grants
//	PeriodEnd  time.Time          when the period ends
type Event = engine.Event

// OnThreshold adds a function that is called for each event, for the rest of the engine's
// life. Of all the engines on one store, just one hears of an event, so give each the
// same function before its first request.
//
// It is called in the background, one call at a time. A slow one delays other events and
// no decision. [Engine.Close] waits for it, so it must not call that.
func (e *Engine) OnThreshold(f func(Event)) { e.core().OnThreshold(f) }
