package policy

import (
	"context"
	"log/slog"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/identity"
)

// The kinds of [Verifier].
const (
	KindJWT  = "jwt"
	KindFile = "file"
	KindURL  = "url"
	KindFunc = "func"
)

// A Verifier is a compiled lookup, or the set's JWT. It turns the value of one
// attribute into trusted values of others.
type Verifier struct {
	Name, Kind string
	// By is the attribute that it is asked about, and Fields are those that it gives.
	By     int
	Fields []int
	// Settings are equal in two verifiers if one's source will do for the other.
	Settings string
	// Open returns its source. A verifier of [KindFunc] has Func instead.
	Open func(*slog.Logger, identity.Bounds) (identity.Source, error)
	Func LookupFunc

	// The engine sets one of these, unless it is not to ask this kind.

	Source identity.Source
	Calls  *Calls
}

// A LookupFunc is the Func of a rules.Lookup.
type LookupFunc func(ctx context.Context, value string) (*Row, error)

// A Row is what a [LookupFunc] knows of one value.
type Row struct {
	Fields map[string]string
	Limits map[string]mete.Limit
}

// Verifiers is a set of places in [Policy.Verifiers].
type Verifiers uint64

// MaxLookups leaves room in [Verifiers] for the JWT.
const MaxLookups = 63

// Only returns the set of the i-th verifier alone.
func Only(i int) Verifiers { return 1 << i }

// First returns the lowest place in a set that is not empty.
func (s Verifiers) First() int { return bits.TrailingZeros64(uint64(s)) }

// A Gate is a rule whose match cannot be tested until some verifiers are asked.
type Gate struct {
	Rule *Rule
	// Rest is the part of the match that can.
	Rest  match.Matcher
	Needs Verifiers
}

// prepareVerifiers works out which rules need which verifiers.
func (p *Policy) prepareVerifiers() {
	var rests []match.Matcher
	for i := range p.Rules {
		r := &p.Rules[i]
		r.Needs = p.needsOf(r)
		p.AnyRequires = p.AnyRequires || r.Require
		if needs := p.needsOfMatch(r.Match) & r.Needs; needs != 0 {
			rest := slices.DeleteFunc(slices.Clone(r.Match), func(c match.Condition) bool { return p.Needs(c.Attr) != 0 })
			p.Gates = append(p.Gates, Gate{Rule: r, Rest: rest, Needs: needs})
			rests = append(rests, rest)
		}
	}
	p.GateIndex = match.NewIndex(rests)
}

func (p *Policy) needsOf(r *Rule) Verifiers {
	needs := p.Needs(r.Key...) | p.Needs(r.From.Limit, r.From.Burst, r.From.Timezone, r.From.ResetDay)
	needs |= p.Needs(r.Fair.By...) | p.Needs(r.Fair.Weight)
	canRefuse := r.Require
	for t := range r.AllTerms {
		needs |= p.needsOfMatch(t.Match) | p.Needs(t.Cost.Attr)
		canRefuse = canRefuse || t.Limited
	}
	if !canRefuse {
		return 0
	}
	return needs
}

func (p *Policy) needsOfMatch(m match.Matcher) (needs Verifiers) {
	for i := range m {
		needs |= p.Needs(m[i].Attr)
	}
	return needs
}

// Needs returns the verifiers on which the attributes' values depend. Any may be [NoAttr].
func (p *Policy) Needs(attrs ...int) (needs Verifiers) {
	for _, attr := range attrs {
		if attr != NoAttr {
			needs |= p.Attributes[attr].GivenBy | p.Attributes[attr].CheckedBy
		}
	}
	return needs
}

// Root returns the attribute from which a verified one is derived in the end.
// Any other is its own root.
func (p *Policy) Root(attr int) int {
	for attr != NoAttr && p.Attributes[attr].GivenBy != 0 {
		attr = p.Verifiers[p.Attributes[attr].GivenBy.First()].By
	}
	return attr
}

// Calls counts the outcomes of a [LookupFunc].
type Calls struct{ Hits, Misses, Errors atomic.Uint64 }
