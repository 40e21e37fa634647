package rulestore_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rules"
)

func limitOf(n int) string { return fmt.Sprintf("rules: [{name: x, limit: %d/h}]\n", n) }

func open(t *testing.T, url string) *rulestore.Store {
	t.Helper()
	store, err := rulestore.Open(url, "mete:")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func push(t *testing.T, store *rulestore.Store, text string) {
	t.Helper()
	current, err := store.Current(t.Context())
	if err == nil || errors.Is(err, rulestore.ErrEmpty) {
		_, err = store.Push(t.Context(), current.ID, text)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestHistoryAndRivalPushesOnEveryTopology(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) string{
		"sentinel": func(t *testing.T) string { return redistest.StartSentinel(t).URL },
		"cluster":  func(t *testing.T) string { return redistest.StartCluster(t).URL },
		"single and full, as the documented user": func(t *testing.T) string {
			manual, _ := os.ReadFile("../../../../../docs/reference/redis.md")
			var acl []any
			for word := range strings.FieldsSeq(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(manual))) {
				acl = append(acl, word)
			}
			server := redistest.Start(t)
			server.Do(acl...)
			server.Do("CONFIG", "SET", "maxmemory", 1)
			t.Cleanup(func() {
				if keys := server.Do("DBSIZE"); keys != int64(rulestore.History+1) {
					t.Errorf("%v keys are left", keys)
				}
			})
			return "redis://mete:PASSWORD@" + server.Addr
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := open(t, start(t))
			for n := 1; n <= 24; n++ {
				push(t, store, limitOf(n))
			}
			seen, _ := store.Current(t.Context())
			var winners atomic.Int64
			var rivals sync.WaitGroup
			for i := range 8 {
				rivals.Go(func() {
					if _, err := store.Push(t.Context(), seen.ID, limitOf(100+i)); err == nil {
						winners.Add(1)
					} else if !errors.Is(err, rulestore.ErrChanged) {
						t.Error(err)
					}
				})
			}
			if rivals.Wait(); winners.Load() != 1 {
				t.Errorf("%d rivals won", winners.Load())
			}
			if v, err := store.Get(t.Context(), 6); err != nil || v.Text != limitOf(6) {
				t.Errorf("got %v, %v", v, err)
			}
			for _, gone := range []int64{5, 26} {
				if _, err := store.Get(t.Context(), gone); err == nil || !strings.Contains(err.Error(), "6 to 25") {
					t.Errorf("version %d: got %v", gone, err)
				}
			}
		})
	}
}

func TestFollowerOutlastsOutagesFlushesAndRejections(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	store, copyPath := open(t, server.URL), filepath.Join(t.TempDir(), "new", "copy.yaml")
	var inForce atomic.Int64
	follow := func() (*rulestore.Follower, error) {
		inForce.Store(0)
		return store.Follow(t.Context(), func(set rules.Set) error {
			n := set.Rules[0].Limit.Count()
			if n == 13 {
				return errors.New("the door is shut")
			}
			inForce.Store(n)
			return nil
		}, copyPath, slog.New(slog.DiscardHandler))
	}
	var f *rulestore.Follower
	restart := func() {
		t.Helper()
		if f != nil {
			f.Close()
		}
		var err error
		if f, err = follow(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(f.Close)
	}
	expect := func(limit int64, version, fault string) {
		t.Helper()
		redistest.Await(t, fmt.Sprint(limit, " as version ", version, " with ", fault), func() bool {
			s := f.Status()
			return inForce.Load() == limit && s.Version == version && strings.Contains(fmt.Sprint(s.Err), fault)
		})
	}
	const none = "<nil>"

	if _, err := follow(); !errors.Is(err, rulestore.ErrEmpty) {
		t.Fatalf("with nothing pushed: got %v", err)
	}
	push(t, store, limitOf(1))
	restart()
	expect(1, "1", none)
	server.Do("FLUSHALL")
	push(t, store, limitOf(2))
	expect(2, "1", none)

	push(t, store, limitOf(13))
	expect(2, "1", "the door is shut")
	restart()
	expect(2, "1", "the door is shut")
	push(t, store, limitOf(3))
	expect(3, "3", none)

	server.Do("SAVE")
	server.Kill()
	expect(3, "3", "cannot read")
	restart()
	expect(3, "3", "cannot read")
	server.Restart()
	expect(3, "3", none)
	server.Do("FLUSHALL")
	expect(3, "3", "has no rules")
	restart()
	expect(3, "3", "has no rules")
	if s := f.Status(); s.Failures != 1 {
		t.Errorf("got %+v", s)
	}

	f.Close()
	if info, err := os.Stat(copyPath); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the copy: %v, %v", info, err)
	}
	text, _ := os.ReadFile(copyPath)
	if err := os.WriteFile(copyPath, text[:len(text)-1], 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := follow(); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("with a cut copy: got %v", err)
	}
}

func FuzzStamp(f *testing.F) {
	id := rulestore.ID{Number: 7, Digest: "0123456789ab"}
	for _, seed := range []string{"", "a\r\nb", "\uFEFFrules:", "# mete rules version 7 (0123456789ab)\r\nrules:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := rulestore.Version{ID: id, Text: text}
		if got := rulestore.Unstamp(v.Stamped()); got != v {
			t.Errorf("got %q, want %q", got.Stamped(), v.Stamped())
		}
		if got := rulestore.Unstamp(text); got.Number == 0 && got.Text != text {
			t.Errorf("%q became %q", text, got.Text)
		}
	})
}
