package mete_test

import (
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/storetest"
)

func TestMemoryIsABookkeeper(t *testing.T) {
	storetest.RunBookkeeper(t, func(_ *testing.T, now func() time.Time) mete.Store {
		return must(mete.NewMemory(mete.WithClock(now), mete.WithMaxMemory(1<<20)))
	})
}
