package node

import (
	"runtime/debug"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/cli"
)

func TestTheHeapLimitFollowsTheBudget(t *testing.T) {
	usual := debug.SetMemoryLimit(-1)
	for _, c := range []struct {
		budget       int64
		store, given string
		want         int64
	}{
		{256 << 20, "memory", "", 584 << 20},
		{256 << 20, "redis://localhost", "", 1096 << 20},
		{256 << 20, "memory", "off", usual},
		{1 << 20, "memory", "", usual},
		{1 << 62, "memory", "", usual},
	} {
		t.Setenv("GOMEMLIMIT", c.given)
		config := Config{MaxMemory: c.budget, Store: cli.Sensitive(c.store)}
		lift := config.limitHeap()
		got := debug.SetMemoryLimit(-1)
		lift()
		if got != c.want || debug.SetMemoryLimit(-1) != usual {
			t.Errorf("%+v: the limit is %d, and %d once lifted", c, got, debug.SetMemoryLimit(-1))
		}
	}
}
