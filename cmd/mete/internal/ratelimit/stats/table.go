package stats

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
)

// Clients choose the values in requested names, and each name costs up to five series.
const (
	maxRequestedNames = 10_000
	maxRequestedBytes = 1024
)

// A table holds the counters of every stat name.
type table struct {
	otherLimits  *Counters // for requested names that have no room
	otherDomains *Counters
	warnFull     func()

	mu           sync.RWMutex
	byName       map[string]*Counters
	fromRequests int
}

func newTable(log *slog.Logger) *table {
	t := &table{byName: map[string]*Counters{}}
	t.otherLimits = t.configured("_other._other")
	t.otherDomains = t.configured("_other")
	t.warnFull = sync.OnceFunc(func() {
		log.Warn("metrics have no room for more request values; new ones are counted without them",
			"names", maxRequestedNames)
	})
	return t
}

func (t *table) configured(name string) *Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[name] == nil {
		t.byName[name] = &Counters{name: name}
	}
	return t.byName[name]
}

// requested returns nil for a name that has no room.
func (t *table) requested(name []byte) *Counters {
	t.mu.RLock()
	found := t.byName[string(name)]
	full := t.fromRequests == maxRequestedNames
	t.mu.RUnlock()
	if found != nil || len(name) > maxRequestedBytes {
		return found
	}
	if full {
		t.warnFull()
		return nil
	}
	return t.insert(string(name))
}

func (t *table) insert(name string) *Counters {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[name] == nil && t.fromRequests < maxRequestedNames {
		t.byName[name] = &Counters{name: name}
		t.fromRequests++
	}
	return t.byName[name]
}

func (t *table) all() []*Counters {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.byName))
}
