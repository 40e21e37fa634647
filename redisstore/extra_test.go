package redisstore_test

import (
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestABlockIsAtMostHalfOfWhatIsLeft(t *testing.T) {
	remote := storeAt(t, redistest.Start(t).URL).Remote()
	for _, algorithm := range []mete.Algorithm{mete.AlgTokenBucket, mete.AlgFixedWindow} {
		c := mete.Charge{Key: mete.NewKey("block"), Limit: lasting(algorithm, 20), Cost: 1}
		for _, want := range []struct{ granted, left int64 }{{6, 13}, {6, 6}, {2, 3}, {1, 1}, {0, 0}} {
			d, granted, err := remote.TakeExtra(t.Context(), c, 6)
			if err != nil || granted != want.granted || d.Remaining != want.left {
				t.Errorf("%s: got %d extra, %+v, %v; want %+v", algorithm, granted, d, err, want)
			}
		}
	}
}

func TestNoBlockIsGrantedFromADamagedLog(t *testing.T) {
	server := redistest.Start(t)
	store := storeAt(t, server.URL)
	p := newProbe(t, store, "a", lasting(mete.AlgSlidingLog, 20))
	p.expect(1, mete.Allowed, 19)
	server.Do("DEL", onlyKeyOn(t, server)+":z")
	d, granted, err := store.Remote().TakeExtra(t.Context(), p.charge(1).Charge, 6)
	if err == nil || d.Outcome != mete.Unavailable || granted != 0 {
		t.Errorf("got %d extra, %+v, %v", granted, d, err)
	}
}
