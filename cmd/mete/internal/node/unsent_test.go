package node

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

// startOn returns the keeper of a new node on the server, and a monthly quota there.
func startOn(t *testing.T, server *redistest.Server, stateFile string) (*stateKeeper, func(cost int64) mete.Decision) {
	url := "redis://" + server.Addr
	k := newKeeper(Config{StateFile: stateFile})
	k.node.config.Store = cli.Sensitive(url)
	k.node.redis = must(redisstore.Open(url, redisstore.WithLogger(k.node.log)))
	t.Cleanup(k.node.closeStore)
	if err := k.keepFor(t.Context(), rules.Set{}); err != nil {
		t.Fatal(err)
	}
	quota := must(mete.NewShared(k.node.redis, "quota", mete.CalendarWindow(1000, mete.Month)))
	return k, func(cost int64) mete.Decision { return must(quota.Take(t.Context(), "ann", cost)) }
}

func (k *stateKeeper) stop(t *testing.T) {
	if err := k.close(); err != nil {
		t.Fatal(err)
	}
	k.node.closeStore()
}

func TestUsageOfAnOutageIsWrittenBackOnceAfterRestarts(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	for _, stateFile := range []string{"", filepath.Join(t.TempDir(), "state")} {
		server := redistest.Start(t)
		server.Kill()
		for _, cost := range []int64{200, 100} {
			k, take := startOn(t, server, stateFile)
			redistest.Await(t, "the outage", func() bool { return k.node.redis.Stats().BreakerOpen })
			take(cost)
			k.stop(t)
		}

		server.Restart()
		k, take := startOn(t, server, stateFile)
		redistest.Await(t, "the write-back", func() bool {
			d := take(0)
			return !d.Degraded && d.Remaining == 700
		})
		crashed := filepath.Join(t.TempDir(), "state")
		if err := os.WriteFile(crashed, must(os.ReadFile(k.path)), 0o600); err != nil {
			t.Fatal(err)
		}
		k.stop(t)

		k, _ = startOn(t, server, crashed)
		k.stop(t)
		k, take = startOn(t, server, "off")
		if d := take(0); d.Remaining != 700 {
			t.Errorf("%q: after a crash, %d remain, want 700", stateFile, d.Remaining)
		}
		k.stop(t)
	}
}
