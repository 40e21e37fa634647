package main

import (
	"runtime/debug"
	"testing"
)

func TestTheHeapLimitFollowsTheBudget(t *testing.T) {
	usual := debug.SetMemoryLimit(-1)
	for _, c := range []struct {
		budget       byteSize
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
		flags := nodeFlags{MaxMemory: c.budget, Store: c.store}
		lift := flags.limitHeap()
		got := debug.SetMemoryLimit(-1)
		if lift(); got != c.want || debug.SetMemoryLimit(-1) != usual {
			t.Errorf("%+v: the limit is %d, and %d once lifted", c, got, debug.SetMemoryLimit(-1))
		}
	}
}
