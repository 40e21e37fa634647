package redisstore_test

import (
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func fairCharge(limit mete.Limit, tenant string, cost int64) mete.Charge {
	c := mete.Charge{Key: mete.NewKey("fair").With("db"), Limit: limit, Cost: cost}
	c.Tenant, c.Weight = mete.NewKey(tenant), 1
	if limit.Algorithm() == mete.AlgConcurrency {
		c.Holder, c.Hold = mete.NewHolder(), time.Hour
	}
	return c
}

func wantTake(t *testing.T, store mete.Store, c mete.Charge, outcome mete.Outcome, remaining int64) {
	t.Helper()
	var d [1]mete.Decision
	err := store.Take(t.Context(), []mete.Charge{c}, d[:])
	if d[0].Outcome != outcome || d[0].Remaining != remaining {
		t.Errorf("%s: got %+v, %v; want %v with %d left", c.Limit, d[0], err, outcome, remaining)
	}
}

func TestFullRedisServesTheTenantsThatItHas(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store := storeAt(t, documentedUser(t, server)).Remote()
	bucket, slots := mete.TokenBucket(100, 1000*time.Hour), lasting(mete.AlgConcurrency, 100)
	wantTake(t, store, fairCharge(bucket, "old", 8), mete.Allowed, 90)
	wantTake(t, store, fairCharge(slots, "old", 8), mete.Allowed, 90)
	fill(server)

	before := len(keysOn(t, server))
	wantTake(t, store, fairCharge(bucket, "new", 8), mete.Unavailable, 0)
	wantTake(t, store, fairCharge(bucket, "old", 8), mete.Allowed, 80)
	if gained := len(keysOn(t, server)) - before; gained != 0 {
		t.Errorf("a full Redis gained %d keys", gained)
	}
	wantTake(t, store, fairCharge(slots, "new", 8), mete.Allowed, 82)
}

func TestATenantsSlotsAreFreedThoughTheNodesClocksDiffer(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	now := time.Now()
	ahead := storeAt(t, url, redisstore.WithClock(func() time.Time { return now.Add(time.Second) }))
	behind := storeAt(t, url, redisstore.WithClock(func() time.Time { return now }))
	slots := lasting(mete.AlgConcurrency, 100)
	wantTake(t, ahead, fairCharge(slots, "other", 4), mete.Allowed, 95)
	c := fairCharge(slots, "late", 40)
	wantTake(t, behind, c, mete.Allowed, 46)

	for _, renew := range []time.Duration{2 * time.Hour, 0} {
		s := mete.Settlement{Key: c.Key, Limit: slots, Holder: c.Holder, Tenant: c.Tenant, Renew: renew}
		if err := behind.Settle(t.Context(), []mete.Settlement{s}, make([]mete.Decision, 1)); err != nil {
			t.Fatal(err)
		}
	}
	wantTake(t, behind, fairCharge(slots, "late", 0), mete.Allowed, 96)
}

func TestACorruptTenantFailsNoOther(t *testing.T) {
	t.Parallel()
	for _, limit := range []mete.Limit{mete.TokenBucket(100, 1000*time.Hour), lasting(mete.AlgConcurrency, 100)} {
		server := redistest.Start(t)
		store := storeAt(t, server.URL).Remote()
		wantTake(t, store, fairCharge(limit, "sound", 8), mete.Allowed, 90)
		sound := map[string]bool{}
		for _, key := range keysOn(t, server) {
			sound[key] = true
		}
		wantTake(t, store, fairCharge(limit, "corrupt", 8), mete.Allowed, 82)
		for _, key := range keysOn(t, server) {
			if !sound[key] && server.Client().Type(t.Context(), key).Val() == "string" {
				server.Do("SET", key, "not a state")
			}
		}
		wantTake(t, store, fairCharge(limit, "corrupt", 8), mete.Unavailable, 0)
		wantTake(t, store, fairCharge(limit, "sound", 8), mete.Allowed, 72)
	}
}
