package suggest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// These bound the attributes that a log can have declared. YAML reads no long key.
const (
	mostAttributes = 256
	longestName    = 200
)

// A keyer asks an engine for each request's key, so that keys are a real rule's.
type keyer struct {
	Key
	engine *rules.Engine
	filler *replay.Filler
	// unseen are the parts of the key that no request has had yet.
	unseen []string
}

func newKeyer(key Key) (*keyer, error) {
	k := &keyer{Key: key, unseen: slices.Clone(key.names), filler: replay.NewFiller(key.set(nil))}
	k.declared = slices.Clone(k.declared)
	var err error
	k.engine, err = rules.New(k.set(k.unseen), admitAll{}, core.WithLocalKeys())
	return k, err
}

// keyRule is the index of the rule that has the key. The probes follow it.
const keyRule = 0

// set has a rule with the key, and then a probe for each of these attributes:
// a rule that applies to the requests that have it.
func (k Key) set(probes []string) rules.Set {
	limit := mete.TokenBucket(1, time.Second)
	set := rules.Set{
		Attributes: slices.Clone(k.declared),
		Lookups:    k.lookups,
		Rules:      []rules.Rule{keyRule: {Name: "key", Key: k.names, Limit: limit}},
	}
	for i, name := range probes {
		probe := rules.Rule{Name: fmt.Sprint(i), Key: []string{name}, Limit: limit}
		if !slices.Contains(builtIn, name) { // in a key, the client would stand in for it
			probe.Match = rules.Match{name: {"*"}}
		}
		set.Rules = append(set.Rules, probe)
	}
	return set
}

// Headers returns the headers that the logs' reader must keep.
func (k Key) Headers() []string { return replay.NewFiller(k.set(nil)).Headers() }

// of returns the request's key and cost, if it has the whole key. An error means
// that the request is invalid.
func (k *keyer) of(ctx context.Context, logged *accesslog.Request) (key mete.Key, cost int64, ok bool, err error) {
	if logged.Take != nil {
		if err := k.declare(logged); err != nil {
			return key, 0, false, err
		}
	}
	request, err := k.filler.Request(k.engine, logged)
	if err != nil {
		return key, 0, false, err
	}
	defer request.Release()
	request.Hold = 0
	result, err := k.engine.Take(ctx, request)
	if err != nil {
		return key, 0, false, err
	}
	applied := result.Limits
	ok = len(applied) > 0 && applied[0].Index == keyRule
	if ok {
		key, cost = applied[0].Key, applied[0].Cost
		applied = applied[1:]
	}
	return key, cost, ok, k.markSeen(applied)
}

// markSeen drops the probes that have applied, and their attributes from unseen.
func (k *keyer) markSeen(probes []rules.Applied) error {
	if len(probes) == 0 {
		return nil
	}
	for _, probe := range slices.Backward(probes) {
		i := probe.Index - (keyRule + 1)
		k.unseen = slices.Delete(k.unseen, i, i+1)
	}
	return k.engine.SetRules(k.set(k.unseen))
}

// declare adds a take's new attributes, since rules that lacked them would turn
// it away as a bad request.
func (k *keyer) declare(logged *accesslog.Request) error {
	more := k.Key
	for _, given := range logged.Take.Attributes {
		if slices.Contains(builtIn, given.Name) || more.attribute(given.Name) != nil {
			continue
		}
		if len(more.declared) == mostAttributes || len(given.Name) > longestName {
			const format = "at most %d attributes can be declared, with names of up to %d bytes"
			return fmt.Errorf(format, mostAttributes, longestName)
		}
		more.declared = append(more.declared, rules.Attribute{Name: strings.Clone(given.Name)})
	}
	if len(more.declared) == len(k.declared) {
		return nil
	}
	if err := k.engine.SetRules(more.set(k.unseen)); err != nil {
		return err
	}
	k.Key = more
	return nil
}

// admitAll is a store that keeps nothing.
type admitAll struct{ mete.Store }

func (admitAll) Take(_ context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	for i := range charges {
		decisions[i].Outcome = mete.Allowed
	}
	return nil
}
