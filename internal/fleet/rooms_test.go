package fleet_test

import (
	"strconv"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/fleettest"
)

func TestAFloodLeavesOthersTheirRoomOnTheNodeAndInAnOutage(t *testing.T) {
	const budget = 512 << 10
	for _, onNode := range []bool{true, false} {
		remote := fleettest.NewRemote(t)
		remote.Down.Store(true)
		config := fleet.Config{Config: remote.Config(1), Group: func(mete.Key) int { return 0 }, MaxCharges: 2}
		config.MaxMemory = budget
		node := must(fleet.NewNode(config, nil))
		t.Cleanup(node.Close)
		c := must(fleet.NewCoordinator(node, must(mete.NewMemory(mete.WithMaxMemory(budget)))))
		c.SetRooms([]fleet.Claim{
			{Room: mete.NewRoom("flooded"), OnNode: onNode}, {Room: mete.NewRoom("idle"), OnNode: onNode},
		})
		admitted := func(rule string, keys int) (n int) {
			for i := range keys {
				e := &fleet.Entry{
					Key: mete.NewKey(rule).With(strconv.Itoa(i)), Limit: tenAnHour, Cost: 10,
					Room: mete.NewRoom(rule), Overflow: true, OnNode: onNode,
				}
				if err := c.Take(t.Context(), []*fleet.Entry{e}); err != nil {
					t.Fatalf("on the node %t: key %d of %s: %v", onNode, i, rule, err)
				}
				if e.Decision.Allowed() {
					n++
				}
			}
			return n
		}
		if flood, idle := admitted("flooded", 15_000), admitted("idle", 900); flood == 15_000 || idle != 900 {
			t.Errorf("on the node %t: admitted %d of the flood, and %d of 900 others", onNode, flood, idle)
		}
	}
}
