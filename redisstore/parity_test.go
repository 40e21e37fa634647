package redisstore_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/storetest"
)

// opener gives each test of a suite its own keys on the one server.
func opener(url string) storetest.Open {
	var opened atomic.Int64
	return func(t *testing.T, now func() time.Time) mete.Store {
		store, err := redisstore.Open(url, redisstore.WithClock(now), redisstore.WithTimeout(time.Minute), unlogged,
			redisstore.WithPrefix(fmt.Sprint(opened.Add(1), ":")))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		return store
	}
}

func TestConformsAndAgreesWithMemory(t *testing.T) {
	t.Parallel()
	open := opener(redistest.Start(t).URL)
	storetest.Run(t, open)
	t.Run("books", func(t *testing.T) { storetest.RunBookkeeper(t, open) })
	t.Run("parity", func(t *testing.T) { storetest.Compare(t, open) })
}

func TestClusterConforms(t *testing.T) {
	t.Parallel()
	open := opener(redistest.StartCluster(t).URL)
	storetest.Run(t, open)
	t.Run("books", func(t *testing.T) { storetest.RunBookkeeper(t, open) })
}
