package formats

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/node/statefile"
	"github.com/mete/mete/internal/fleet/entry"
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/fleettest"
)

// Unsent usage expires by the process's clock, so this test runs on a simulated one.
func TestStateFileWithUnsentUsageOpens(t *testing.T) {
	const name = "unsent.state"
	window := mete.Charge{Key: mete.NewKey("window"), Limit: mete.FixedWindow(10, time.Hour), Cost: 3}
	bucket := mete.Charge{Key: mete.NewKey("bucket"), Limit: mete.TokenBucket(10, 24*time.Hour), Cost: 4}
	login := mete.Charge{Key: mete.NewKey("login"), Limit: mete.SlidingLog(1, time.Minute), Cost: 1}
	login.Ban = time.Hour
	login.StartsBan = true
	open := func(t *testing.T, path string) *statefile.File {
		return must(statefile.Open(t.Context(), path, must(mete.NewMemory()), slog.New(slog.DiscardHandler)))
	}

	if wanted(name) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(saved))
			remote := fleettest.NewRemote(t)
			remote.Down.Store(true)
			node := must(failover.New(remote.Config(1)))
			defer node.Close()
			for _, c := range []mete.Charge{window, bucket, login, login} {
				check(t, node.Take(t.Context(), []*entry.Entry{{Charge: c}}))
			}
			var unsent bytes.Buffer
			check(t, node.SaveUnsent(&unsent))
			path := filepath.Join(t.TempDir(), name)
			check(t, open(t, path).CloseWith(unsent.Bytes()))
			write(t, name, must(os.ReadFile(path)))
		})
	}

	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(opened))
		path := filepath.Join(t.TempDir(), name) // a copy, since opening rewrites it
		check(t, os.WriteFile(path, read(t, name), 0o600))
		file := open(t, path)
		unsent := file.TakeTrailer()
		check(t, file.Close())

		remote := fleettest.NewRemote(t)
		node := must(failover.New(remote.Config(1)))
		defer node.Close()
		check(t, node.RestoreUnsent(bytes.NewReader(unsent)))
		time.Sleep(2 * time.Second) // for the write-back

		got := make([]mete.Decision, 3)
		peeks := []mete.Charge{window, bucket, login}
		for i := range peeks {
			peeks[i].Peek = true
		}
		check(t, remote.Take(t.Context(), peeks, got))
		if got[0].Remaining != 7 || got[1].Remaining != 6 {
			t.Errorf("%d remain of the window and %d of the bucket, want 7 and 6", got[0].Remaining, got[1].Remaining)
		}
		if ban := got[2]; !ban.Banned || ban.RetryAfter.Round(time.Minute) != 55*time.Minute {
			t.Errorf("got %+v, want a ban of 55 minutes", ban)
		}
	})
}

// The sample has recorded usage from a day that is over when it is opened.
func TestUnsentUsageWithLabelsOpens(t *testing.T) {
	const name = "../2/unsent-usage.bin"
	daily := mete.Charge{Key: mete.NewKey("daily"), Limit: mete.CalendarWindow(10, mete.Day), Cost: 3}
	daily.Label = mete.Label{Book: "daily", Text: "acme"}

	if wanted(name) {
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(saved))
			remote := fleettest.NewRemote(t)
			remote.Down.Store(true)
			node := must(failover.New(remote.Config(1)))
			defer node.Close()
			check(t, node.Take(t.Context(), []*entry.Entry{{Charge: daily}}))
			var unsent bytes.Buffer
			check(t, node.SaveUnsent(&unsent))
			write(t, name, unsent.Bytes())
		})
	}

	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		time.Sleep(time.Until(opened.Add(day)))
		remote := fleettest.NewRemote(t)
		node := must(failover.New(remote.Config(1)))
		defer node.Close()
		check(t, node.RestoreUnsent(bytes.NewReader(read(t, name))))
		time.Sleep(2 * time.Second) // for the write-back

		recorded, left := remote.Recorded(t, daily, saved.Truncate(day)), remote.Left(t, daily)
		if recorded != 3 || left != 10 {
			t.Errorf("%d are recorded for that day and %d left today, want 3 and 10", recorded, left)
		}
	})
}
