package failover_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
	"github.com/mete/mete/internal/observe/loss"
)

// stopInOutage uses so many units without the remote, and returns what the node saves.
func (r *rig) stopInOutage(units int) *bytes.Buffer {
	r.remote.Down.Store(true)
	r.admits(units)
	var saved bytes.Buffer
	want(r, "error", r.node.SaveUnsent(&saved), nil)
	r.node.Close()
	want(r, "lost", r.node.Lost.Units(loss.NotWrittenBack), 0)
	return &saved
}

func TestASuccessorWritesBackWhatStillCounts(t *testing.T) {
	for stoppedFor, left := range map[time.Duration]int64{time.Minute: 7, time.Hour: 10} {
		withRig(t, func(r *rig) {
			saved := r.stopInOutage(3)
			time.Sleep(stoppedFor)
			next := r.join()
			defer next.Close()
			want(r, "error", next.RestoreUnsent(saved), nil)
			want(r, "left of its share", r.spend(next, 0).Remaining, left)
			r.recover()
			want(r, "left", r.remote.Left(r.T, r.charge), left)
		})
	}
}

func TestABanOutlastsARestartInAnOutage(t *testing.T) {
	withRig(t, func(r *rig) {
		r.alone()
		r.charge.Ban = time.Hour
		r.charge.StartsBan = true
		saved := r.stopInOutage(11)
		next := r.join()
		defer next.Close()
		want(r, "error", next.RestoreUnsent(saved), nil)
		r.recover()
		want(r, "banned", r.spend(next, 1).Banned, true)
	})
}

func TestDamagedUnsentUsageIsRefused(t *testing.T) {
	withRig(t, func(r *rig) {
		saved := r.stopInOutage(3).Bytes()
		for i := 1; i < len(saved); i++ {
			altered := bytes.Clone(saved)
			altered[i] ^= 1
			for _, damaged := range [][]byte{saved[:i], altered} {
				want(r, "damaged", errors.Is(r.other.RestoreUnsent(bytes.NewReader(damaged)), mete.ErrDamaged), true)
			}
		}
	})
}

func TestUsageThatCannotBeSavedIsCountedAsLost(t *testing.T) {
	withRig(t, func(r *rig) {
		r.remote.Down.Store(true)
		r.admits(3)
		_, broken := io.Pipe()
		want(r, "closing", broken.Close(), nil)
		want(r, "error", r.node.SaveUnsent(broken), io.ErrClosedPipe)
		r.node.Close()
		want(r, "lost", r.node.Lost.Units(loss.NotWrittenBack), 3)
	})
}

// fickle fails the first write-back, before or after making it.
type fickle struct {
	*fleettest.Remote
	losesReply bool
	failed     atomic.Bool
}

func (f *fickle) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	switch {
	case f.failed.Swap(true):
		return f.Remote.Amend(ctx, amendments, decisions)
	case f.losesReply:
		return errors.Join(io.EOF, f.Remote.Amend(ctx, amendments, make([]mete.Decision, len(amendments))))
	}
	return fleettest.ErrDown
}

func TestAFailedWriteBackIsRepeatedOnlyIfItDidNotArrive(t *testing.T) {
	for losesReply, inDoubt := range map[bool]uint64{false: 0, true: 3} {
		withRig(t, func(r *rig) {
			config := r.remote.Config(1)
			config.Remote = &fickle{Remote: r.remote, losesReply: losesReply}
			node, err := failover.New(config)
			if err != nil {
				r.Fatal(err)
			}
			defer node.Close()
			r.remote.Down.Store(true)
			r.spend(node, 2)
			r.spend(node, 1)
			r.recover()
			want(r, "left", r.remote.Left(r.T, r.charge), 7)
			want(r, "in doubt", node.Lost.Units(loss.Unconfirmed), inDoubt)
		})
	}
}

func TestALongBucketIsWrittenBackLessItsRefill(t *testing.T) {
	withRig(t, func(r *rig) {
		r.charge.Limit = mete.TokenBucket(24, day)
		saved := r.stopInOutage(10)
		time.Sleep(3*time.Hour + time.Minute)
		next := r.join()
		defer next.Close()
		want(r, "error", next.RestoreUnsent(saved), nil)
		r.recover()
		want(r, "left", r.remote.Left(r.T, r.charge), 17)
	})
}
