package failover_test

import (
	"strconv"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/observe/loss"
)

func TestAFloodInAnOutageLeavesAnotherRuleItsWriteBack(t *testing.T) {
	withRig(t, func(r *rig) {
		config := r.remote.Config(1)
		config.MaxMemory = 64 << 20 // so that the ledger fills first
		node, err := failover.New(config)
		if err != nil {
			r.Fatal(err)
		}
		defer node.Close()
		r.remote.Down.Store(true)
		flood := r.charge
		flood.Room = mete.NewRoom("flooded")
		for i := range 100_050 {
			flood.Key = mete.NewKey(strconv.Itoa(i))
			want(r, "error", node.Take(r.Context(), []*entry.Entry{{Charge: flood}}), nil)
		}
		r.charge.Room = mete.NewRoom("quiet")
		r.spend(node, 3)
		want(r, "lost, all of it the flood's", node.Lost.Units(loss.NotWrittenBack), 50)
		r.recover()
		want(r, "left", r.remote.Left(r.T, r.charge), 7)
	})
}
