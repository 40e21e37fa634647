package rules_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// mute is a store that returns its error, and fills no decision.
type mute struct {
	mete.Store
	err error
}

func (m mute) Take(context.Context, []mete.Charge, []mete.Decision) error { return m.err }

func TestAStoreThatFillsNoDecisionChargesNothingBesideIt(t *testing.T) {
	limit, down := mete.FixedWindow(3, 400*24*time.Hour), errors.New("down")
	own := rules.Rule{Name: "own", Limit: limit, Scope: rules.ScopeNode}
	take := func(store mete.Store, node *mete.Memory, list ...rules.Rule) *rules.Result {
		engine, err := rules.New(rules.Set{Rules: list}, store, core.WithNodeMemory(node))
		if err != nil {
			t.Fatal(err)
		}
		res, err := engine.Take(t.Context(), engine.NewRequest(rules.ViaAPI))
		if err != nil {
			t.Fatal(err)
		}
		return res
	}
	for _, cause := range []error{down, nil} {
		node, err := mete.NewMemory()
		if err != nil {
			t.Fatal(err)
		}
		store := mute{err: cause}
		shared := rules.Rule{Name: "shared", Limit: limit}
		for _, list := range [][]rules.Rule{{own, shared}, {shared}} {
			res := take(store, node, list...)
			if res.Outcome != mete.Unavailable || res.Err == nil || cause != nil && !errors.Is(res.Err, cause) {
				t.Errorf("%d rules, with the error %v: got %v, %v", len(list), cause, res.Outcome, res.Err)
			}
		}

		// The rule's policy still decides, and the node's budget is whole.
		shared.OnFailure = mete.FailAllow
		res := take(store, node, own, shared)
		if !res.Allowed() || !res.Degraded || res.Err != nil || res.Remaining != 2 {
			t.Errorf("with the error %v: got %+v, %v", cause, res.Decision, res.Err)
		}
	}
}
