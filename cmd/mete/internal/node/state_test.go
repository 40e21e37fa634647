package node

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// newKeeper returns the keeper of a new node. Nothing binds its address.
func newKeeper(config Config) *stateKeeper {
	config.Store = memoryStore
	memory := must(mete.NewMemory(mete.WithMaxMemory(1 << 20)))
	return &stateKeeper{
		node:    &node{config: config, memory: memory, log: slog.New(slog.DiscardHandler)},
		address: addressOf("127.0.0.1:8420"),
		bound:   &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 8420},
	}
}

func (k *stateKeeper) allows(ctx context.Context) bool {
	quota := must(mete.NewShared(k.node.memory, "quota", mete.TokenBucket(1, time.Hour)))
	return must(quota.Take(ctx, "ann", 1)).Allowed()
}

func TestASuccessorWaitsForTheLastSaveOfANodeThatDrains(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		config := Config{DrainTimeout: time.Minute}
		first := newKeeper(config)
		if err := first.keepFor(t.Context(), rules.Set{}); err != nil {
			t.Fatal(err)
		}
		time.AfterFunc(config.DrainTimeout, func() {
			if !first.allows(t.Context()) {
				t.Error("the first take was refused")
			}
			if err := first.close(); err != nil {
				t.Error(err)
			}
		})

		second := newKeeper(config)
		if err := second.keepFor(t.Context(), rules.Set{}); err != nil {
			t.Fatal(err)
		}
		if second.allows(t.Context()) {
			t.Error("the take at the end of the drain was forgotten")
		}
		if err := second.close(); err != nil {
			t.Error(err)
		}
	})
}

func TestTheWaitForAFileInUseEnds(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	named := filepath.Join(t.TempDir(), "state")
	for file, want := range map[string]time.Duration{"": 30 * time.Second, named: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			config := Config{StateFile: file, DrainTimeout: 20 * time.Second}
			holder := newKeeper(config)
			if err := holder.keepFor(t.Context(), rules.Set{}); err != nil {
				t.Fatal(err)
			}
			began := time.Now()
			err := newKeeper(config).keepFor(t.Context(), rules.Set{})
			waited := time.Since(began)
			if err == nil || !strings.Contains(err.Error(), "in use") || waited != want {
				t.Errorf("%q: got %v after %v, want to wait %v", file, err, waited, want)
			}
			if err := holder.close(); err != nil {
				t.Error(err)
			}
		})
	}
}
