package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// A comparer follows where the verdicts of two sets of rules differ.
type comparer struct {
	player              *player // of the older set
	gaps                []gaps
	invalid             int64
	old                 Counts
	newlyRefused, freed changeTally
}

type changeTally struct {
	requests, keyless int64
	keys              counter
}

func newComparer(old rules.Set, start time.Time, maxMemory int64) (*comparer, error) {
	p, err := newPlayer(old, start, maxMemory)
	if err != nil {
		return nil, err
	}
	p.filler.lenient = true // takes may have attributes that only the new rules declare
	c := &comparer{player: p, gaps: make([]gaps, len(old.Rules))}
	c.newlyRefused.keys.room = mostRoom
	c.freed.keys.room = mostRoom
	return c, nil
}

// add decides a request by the older rules. current is nil if the newer ones
// found it invalid.
func (c *comparer) add(ctx context.Context, logged *accesslog.Request, current *rules.Result) error {
	old, err := c.player.decide(ctx, logged)
	if errors.Is(err, mete.ErrInvalid) {
		c.invalid++
		return nil
	}
	if err != nil {
		return fmt.Errorf("the old rules: %w", err)
	}
	c.old.add(&old.Decision)
	for _, gap := range c.player.gaps() {
		c.gaps[gap.Index].add(gap)
	}
	switch {
	case current == nil:
	case old.Allowed() && refused(&current.Decision):
		c.newlyRefused.add(current)
	case current.Allowed() && refused(&old.Decision):
		c.freed.add(old)
	}
	return nil
}

func (c *changeTally) add(refusal *rules.Result) {
	c.requests++
	for a := range core.Enforced(refusal) {
		if !refused(&a.Decision) {
			continue
		}
		key := c.keys.add(core.KeyValuesHash(seed, a), func() string { return keyName(a) })
		if !slices.Contains(key.rules, a.Rule) {
			key.rules = append(key.rules, a.Rule)
		}
		return
	}
	c.keyless++
}

func (c *changeTally) change() Change {
	return Change{Requests: c.requests, Keyless: c.keyless, Keys: c.keys.distinct(), Worst: c.keys.ranking()}
}

func (c *comparer) comparison() *Comparison {
	return &Comparison{Old: c.old, NewlyRefused: c.newlyRefused.change(), Freed: c.freed.change()}
}
