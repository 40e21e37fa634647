package rules_test

import (
	"fmt"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/loss"
	"github.com/mete/mete/rules"
)

func TestUsageWithNoRoomForItsRecordIsAdmittedAndCounted(t *testing.T) {
	memory, err := mete.NewMemory(mete.WithMaxMemory(256 << 10))
	if err != nil {
		t.Fatal(err)
	}
	rule := rules.Rule{Name: "monthly", Key: []string{"tenant"}, Limit: mete.CalendarWindow(10, mete.Month), Record: true}
	set := rules.Set{Attributes: []rules.Attribute{{Name: "tenant"}}, Rules: []rules.Rule{rule}}
	e, err := rules.New(set, memory)
	if err != nil {
		t.Fatal(err)
	}
	const tenants = 1500
	for i := range tenants {
		r := e.NewRequest(rules.ViaAPI)
		if err := r.Set("tenant", fmt.Sprint(i)); err != nil {
			t.Fatal(err)
		}
		if res, err := e.Take(t.Context(), r); err != nil || !res.Allowed() {
			t.Fatalf("tenant %d: %+v, %v", i, res, err)
		}
		r.Release()
	}
	page, _, err := e.Records(t.Context(), rules.RecordQuery{Rule: "monthly", Max: tenants})
	lost := int((*engine.Engine)(e).Lost().Units(loss.NoRecord))
	if err != nil || lost == 0 || len(page)+lost != tenants {
		t.Errorf("%d records and %d units without, of %d: %v", len(page), lost, tenants, err)
	}
}
