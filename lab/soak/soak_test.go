//go:build soak

// Package soak runs three nodes on one Redis for minutes, through reloads and
// faults, and a proxy through a flood of keys. It checks that nothing grows and that
// the bounds in docs/reference/fleet.md hold.
package soak

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/mete/mete/internal/fleet/redistest"
)

var length = flag.Duration("length", 10*time.Minute, "how long the load lasts")

const (
	shortest    = 3 * time.Minute // the first third is for the heap to reach its size
	faultEvery  = 20 * time.Second
	faultLasts  = 3 * time.Second
	reloadEvery = 7 * time.Second
	sampleEvery = 2 * time.Second
)

func TestSoak(t *testing.T) {
	if *length < shortest {
		t.Fatalf("a run of under %v cannot tell a leak from a process that is starting", shortest)
	}
	logging.Disable() // go-redis would report each fault
	redis := redistest.Start(t)
	fleet := startFleet(t, redis.URL)

	ctx, cancel := context.WithTimeout(t.Context(), *length)
	var (
		work    sync.WaitGroup
		answers map[string][]answer
		samples []sample
	)
	defer work.Wait()
	defer cancel()
	work.Go(func() { answers = offer(ctx, fleet) })
	work.Go(func() { every(ctx, reloadEvery, func(i int) { fleet.reload(t, i+1) }) })
	work.Go(func() { every(ctx, sampleEvery, func(int) { samples = append(samples, measure(t, fleet, redis)) }) })
	losses := disturb(ctx, t, redis)
	work.Wait()

	checkAnswers(t, answers)
	checkBounds(t, answers, losses)
	checkFlat(t, fleet, samples)
	fleet.checkProxy(t, answers)
	fleet.checkWell(t)
	fleet.stop(t)
}

// every calls do at each tick until ctx ends.
func every(ctx context.Context, period time.Duration, do func(i int)) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for i := 0; ; i++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do(i)
		}
	}
}

// disturb pauses and restarts Redis, and returns the times at which it came back empty.
func disturb(ctx context.Context, t *testing.T, redis *redistest.Server) (losses []time.Time) {
	dump := filepath.Join(redis.Client().ConfigGet(ctx, "dir").Val()["dir"], "dump.rdb")
	pauses, restarts := 0, 0
	every(ctx, faultEvery, func(i int) {
		if end, _ := ctx.Deadline(); time.Until(end) < faultEvery/2 {
			return // the fleet must have time to recover
		}
		switch i % 3 {
		case 0:
			redis.Pause()
			time.Sleep(faultLasts)
			redis.Resume()
			pauses++
		case 1:
			redis.Client().ShutdownSave(ctx) // has no reply; the file shows that it worked
			time.Sleep(faultLasts)
			redis.Restart()
			if err := os.Remove(dump); err != nil {
				t.Error(err)
			}
			restarts++
		case 2:
			redis.Kill()
			time.Sleep(faultLasts)
			losses = append(losses, time.Now())
			redis.Restart()
		}
	})
	t.Logf("Redis: %d pauses, %d restarts with its data and %d without, of %v each", pauses, restarts, len(losses), faultLasts)
	return losses
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
