package engine

import (
	"slices"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/identity"
)

// WithFilesOnly is for deciding requests of the past. The engine opens only the
// lookups that are files, and what the others would give is unknown; see
// [Request.SetUnknown].
func WithFilesOnly() Option { return func(e *Engine) { e.filesOnly = true } }

// BoundSources holds the sources that are opened from now on to bounds.
func (e *Engine) BoundSources(bounds identity.Bounds) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.bounds = bounds
}

// openSources gives each verifier the old policy's source, if that has the same
// settings, or else a new one.
func (e *Engine) openSources(p, old *policy.Policy) error {
	for i := range p.Verifiers {
		v := &p.Verifiers[i]
		if e.filesOnly && v.Kind != policy.KindFile {
			continue
		}
		same := slices.IndexFunc(old.Verifiers, func(o policy.Verifier) bool { return o.Settings == v.Settings })
		switch {
		case same >= 0:
			v.Source = old.Verifiers[same].Source
			v.Calls = old.Verifiers[same].Calls
		case v.Func != nil:
			v.Calls = new(policy.Calls)
		default:
			source, err := v.Open(e.log, e.bounds)
			if err != nil {
				closeSources(p, old)
				return err
			}
			v.Source = source
		}
	}
	return nil
}

// closeSources closes those of p that kept does not have.
func closeSources(p, kept *policy.Policy) {
	for _, v := range p.Verifiers {
		isKept := slices.ContainsFunc(kept.Verifiers, func(k policy.Verifier) bool { return k.Settings == v.Settings })
		if v.Source != nil && !isKept {
			v.Source.Close()
		}
	}
}

// Close ends the background work of the lookups and the JWT, and has a last look at
// thresholds. It can be repeated.
func (e *Engine) Close() {
	e.closeNotifier()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.closed {
		closeSources(e.Policy(), new(policy.Policy))
	}
	e.closed = true
}

// SourceStats describes a lookup, or the JWT.
type SourceStats struct {
	// Name is the lookup's, or "jwt". Kind is "file", "url", "func" or "jwt".
	Name, Kind string
	identity.Stats
}

// SourceStats returns the counts of the JWT, and then of each lookup.
func (e *Engine) SourceStats() []SourceStats {
	var all []SourceStats
	for _, v := range e.Policy().Verifiers {
		s := SourceStats{Name: v.Name, Kind: v.Kind}
		if v.Source != nil {
			s.Stats = v.Source.Stats()
		}
		if c := v.Calls; c != nil {
			s.Stats = identity.Stats{Hits: c.Hits.Load(), Misses: c.Misses.Load(), Errors: c.Errors.Load()}
		}
		all = append(all, s)
	}
	return all
}
