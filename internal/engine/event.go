package engine

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"time"
)

// An Event says that a key has reached one of its rule's thresholds.
type Event struct {
	// ID names the rule, attributes, period, threshold and limit.
	ID   string `json:"id"`
	Rule string `json:"rule"`
	// Attributes are the key, as [Applied.ShownKey] gives it.
	Attributes map[string]string `json:"attributes"`
	// Threshold is a percentage of Limit.
	Threshold int   `json:"threshold"`
	Used      int64 `json:"used"`
	// Limit includes the period's grants.
	Limit     int64     `json:"limit"`
	PeriodEnd time.Time `json:"period_end"`
}

// OnThreshold adds a function that hears of each event that this engine claims.
func (e *Engine) OnThreshold(f func(Event)) {
	e.notifier.mu.Lock()
	defer e.notifier.mu.Unlock()
	e.notifier.handlers = append(e.notifier.handlers, f)
}

// newEvent makes its ID only of what it shows, since a plain digest of a secret
// value would let whoever saw it try guesses.
func newEvent(rule string, key []KeyPart, c crossing, used int64) Event {
	attributes := make(map[string]string, len(key))
	for _, part := range key {
		attributes[part.Name] = part.Value
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %s", rule, key, c))
	return Event{
		ID:         fmt.Sprintf("evt_%x", id[:16]),
		Rule:       rule,
		Attributes: attributes,
		Threshold:  c.percent,
		Used:       used,
		Limit:      c.total,
		PeriodEnd:  time.UnixMicro(c.end).UTC(),
	}
}

// announce logs the event, and gives it to the handlers, one call at a time.
func (e *Engine) announce(event Event) {
	cmp.Or(e.log, slog.Default()).Info("threshold reached",
		"id", event.ID, "rule", event.Rule, "attributes", event.Attributes, "threshold", event.Threshold,
		"used", event.Used, "limit", event.Limit, "period_end", event.PeriodEnd)

	n := &e.notifier
	n.mu.Lock()
	handlers := n.handlers
	n.mu.Unlock()
	n.announcing.Lock()
	defer n.announcing.Unlock()
	for _, handle := range handlers {
		own := event
		own.Attributes = maps.Clone(event.Attributes)
		handle(own)
	}
}
