package watch

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

const (
	// fresh is how long a key's figures need no second reading.
	fresh = time.Second
	// mostRefreshed bounds the keys that are read in that time, however many people look.
	mostRefreshed = 100
)

// Usage is a key's figures. Quota leaves out grants, and is 0 if there is none, or none is known.
type Usage struct{ Used, Granted, Quota int64 }

// Part returns how much of the quota and grants is used, which debt takes past 1.
func (u Usage) Part() float64 { return float64(u.Used) / float64(max(u.Quota+u.Granted, 1)) }

// A Key is one rule's key, as it was last seen.
type Key struct {
	Rule  *policy.Rule
	Shown []rules.KeyPart
	Usage
	Limit mete.Limit // zero if there is none, or none is known
	Seen  time.Time
	Free  time.Time // when nothing is in use any more

	id    mete.Key
	order int // of arrival, which settles ties
}

func (k *Key) update(d *mete.Decision, now time.Time) {
	k.Usage = Usage{Used: d.Used, Granted: d.Granted, Quota: k.Limit.Count()}
	k.Seen = now
	k.Free = now.Add(d.ResetAfter)
}

// A Ranking keeps the keys with the highest scores.
type Ranking struct {
	engine *core.Engine
	score  func(Usage) float64

	mu      sync.Mutex
	keys    map[mete.Key]*Key
	arrived int
	floor   float64 // the score that a new key must pass
	cut     bool

	refreshing sync.Mutex
	turn       time.Time // when refreshed was last 0
	refreshed  int
}

func newRanking(engine *core.Engine, score func(Usage) float64) *Ranking {
	return &Ranking{engine: engine, score: score, keys: map[mete.Key]*Key{}}
}

func (r *Ranking) offer(rule *policy.Rule, a *rules.Applied) {
	d := &a.Decision
	score := r.score(Usage{Used: d.Used, Granted: d.Granted, Quota: a.Limit.Count()})
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.keys[a.Key]
	if k == nil {
		if score <= r.floor {
			return
		}
		r.arrived++
		k = &Key{Rule: rule, Shown: a.ShownKey(), id: a.Key, order: r.arrived}
		r.keys[a.Key] = k
	}
	if a.Limit.Count() > 0 { // a record may not know what a request has told
		k.Limit = a.Limit
	}
	k.update(d, time.Now())
	if len(r.keys) >= 2*Kept {
		r.trim()
	}
}

func (r *Ranking) sorted() []*Key {
	return slices.SortedFunc(maps.Values(r.keys), func(a, b *Key) int {
		return cmp.Or(cmp.Compare(r.score(b.Usage), r.score(a.Usage)), cmp.Compare(a.order, b.order))
	})
}

func (r *Ranking) trim() {
	all := r.sorted()
	for _, k := range all[Kept:] {
		delete(r.keys, k.id)
	}
	r.floor = r.score(all[Kept-1].Usage)
	r.cut = true
}

// List returns the keys that fit, the highest first, and whether any had to be left out.
func (r *Ranking) List(fits func(*Key) bool) (found []*Key, cut bool) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.keys, func(_ mete.Key, k *Key) bool { return k.Used == 0 || now.After(k.Free) })
	all := r.sorted()
	// Resets, grants and the turn of a period make room for lower scores.
	if len(all) < Kept {
		r.floor = 0
	} else {
		r.floor = min(r.floor, r.score(all[Kept-1].Usage))
	}
	for _, k := range all {
		if fits(k) {
			found = append(found, k)
		}
	}
	return found, r.cut
}

// Copy returns a listed key as it is now. Only its Rule and Shown may be read without.
func (r *Ranking) Copy(k *Key) Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return *k
}

// Refresh reads listed keys from the store, which also knows of other nodes' requests,
// settlements, resets and grants. It reports whether any usage had changed.
func (r *Ranking) Refresh(ctx context.Context, keys []*Key) (changed bool, err error) {
	r.refreshing.Lock()
	defer r.refreshing.Unlock()
	if time.Since(r.turn) >= fresh {
		r.turn = time.Now()
		r.refreshed = 0
	}
	for _, k := range keys {
		was := r.Copy(k)
		if was.Limit == noLimit || time.Since(was.Seen) < fresh || r.refreshed >= mostRefreshed {
			continue
		}
		r.refreshed++
		d, err := r.engine.Look(ctx, was.Rule, was.id, was.Limit)
		if err != nil {
			return changed, err
		}
		r.mu.Lock()
		k.update(&d, time.Now())
		changed = changed || k.Usage != was.Usage
		r.mu.Unlock()
	}
	return changed, nil
}
