package rulefile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func limitOf(n int) string { return fmt.Sprintf("rules:\n  - {name: x, limit: %d/h}\n", n) }

// watched is a rule file, and all that its watcher has applied and logged.
type watched struct {
	*testing.T
	*rulefile.Watcher
	root, path string

	mu      sync.Mutex
	applied []rules.Set
	log     strings.Builder
}

func newWatched(t *testing.T) *watched {
	w := &watched{T: t, root: t.TempDir()}
	w.path = filepath.Join(w.root, "conf", "rules.yaml")
	w.write(w.path, limitOf(1))
	return w
}

func (w *watched) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *watched) write(path, text string) {
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	w.must(os.WriteFile(path, []byte(text), 0o600))
}

func (w *watched) link(target, path string) {
	w.must(os.Symlink(target, path+".new"))
	w.must(os.Rename(path+".new", path))
}

func (w *watched) apply(set rules.Set) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.applied = append(w.applied, set)
	return nil
}

func (w *watched) start(meanwhile func()) {
	file, err := rulefile.Read(w.path)
	w.must(err)
	meanwhile()
	w.Watcher = rulefile.Watch(file, w.apply, slog.New(slog.NewTextHandler(&w.log, nil)))
	w.Cleanup(w.Close)
}

// startOnFakeClock starts a watcher inside synctest.Test. Calling wrote stands
// for the system's report of a write.
func (w *watched) startOnFakeClock() (wrote func()) {
	file, err := rulefile.Read(w.path)
	w.must(err)
	changes := make(chan fsnotify.Event)
	w.Watcher = rulefile.WatchEvents(file, w.apply, slog.New(slog.NewTextHandler(&w.log, nil)), changes)
	w.Cleanup(w.Close)
	return func() { changes <- fsnotify.Event{Name: w.path, Op: fsnotify.Write} }
}

// expectInASecond lets the second pass within which a change is promised to apply.
func (w *watched) expectInASecond(text string) {
	w.Helper()
	time.Sleep(time.Second)
	if s := w.Status(); s.Text != text || s.Err != nil {
		w.Fatalf("got %+v, want %q", s, text)
	}
}

func (w *watched) await(what string, done func(rulefile.Status) bool) {
	w.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(w.Status()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("waiting for %s: %+v", what, w.Status())
		}
	}
}

func (w *watched) awaitText(text string) {
	w.Helper()
	w.await(text, func(s rulefile.Status) bool { return s.Text == text && s.Err == nil })
}

// together runs subtests at once, whatever -parallel says: they mostly sleep.
func together[T any](t *testing.T, cases map[string]T, test func(*watched, T)) {
	t.Parallel()
	var wg sync.WaitGroup
	for name, c := range cases {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(newWatched(t), c) }) })
	}
	wg.Wait()
}

// This test has the system's real events, and so the real clock. It only waits.
func TestWatchFollowsEveryWayOfSaving(t *testing.T) {
	keepingTime := func(w *watched, path, text string) {
		w.write(path, text)
		w.must(os.Chtimes(path, time.Unix(1, 0), time.Unix(1, 0)))
	}
	together(t, map[string]func(w *watched, text string){
		"in place":           func(w *watched, text string) { w.write(w.path, text) },
		"same size and time": func(w *watched, text string) { keepingTime(w, w.path, text) },
		"by rename": func(w *watched, text string) {
			keepingTime(w, w.path+".new", text)
			w.must(os.Rename(w.path+".new", w.path))
		},
		"deleted and created": func(w *watched, text string) {
			w.must(os.Remove(w.path))
			keepingTime(w, w.path, text)
		},
		"folder deleted and created": func(w *watched, text string) {
			w.must(os.RemoveAll(filepath.Dir(w.path)))
			keepingTime(w, w.path, text)
		},
		"as a ConfigMap": func(w *watched, text string) {
			data := filepath.Join(filepath.Dir(w.path), "..data")
			old, first := os.Readlink(data)
			next := w.TempDir()
			keepingTime(w, filepath.Join(next, "rules.yaml"), text)
			w.link(next, data)
			if first != nil {
				w.link("..data/rules.yaml", w.path)
			}
			w.must(os.RemoveAll(old))
		},
		"through a link to another folder": func(w *watched, text string) {
			target := filepath.Join(w.root, "real.yaml")
			keepingTime(w, target, text)
			if _, err := os.Readlink(w.path); err != nil {
				w.link(target, w.path)
			}
		},
	}, func(w *watched, save func(*watched, string)) {
		w.start(func() { save(w, limitOf(2)) }) // between the first read and the watch
		w.awaitText(limitOf(2))
		for n := 3; n <= 5; n++ {
			save(w, limitOf(n))
			saved := time.Now()
			w.awaitText(limitOf(n))
			w.Log("applied after", time.Since(saved))
		}
		w.Close()
		if len(w.applied) != 4 || w.applied[3].Rules[0].Limit.Count() != 5 {
			w.Errorf("applied %v", w.applied)
		}
	})
}

func TestWatchAppliesNoHalfWrittenFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		wrote := w.startOnFakeClock()
		text := limitOf(2)
		for i := range 10 { // each part is valid, and together they outlast any one wait
			text += fmt.Sprintf("  - {name: y%d, limit: 1/h}\n", i)
			w.write(w.path, text)
			wrote()
			time.Sleep(300 * time.Millisecond)
		}
		w.expectInASecond(text)
		w.Close()
		if len(w.applied) != 1 || w.Status().Failures != 0 {
			t.Errorf("applied %d sets, with %+v", len(w.applied), w.Status())
		}
	})
}

func TestWatchKeepsTheOldRulesAndSaysWhyOnce(t *testing.T) {
	for says, cause := range map[string]func(*watched){
		"rules.yaml:1: the file has no rules": func(w *watched) { w.write(w.path, "") },
		`rules.yaml:2: limit "1/minuet"`: func(w *watched) {
			w.write(w.path, "rules:\n- {name: x, limit: 1/minuet}")
		},
		"rules.yaml: no such file": func(w *watched) { w.must(os.RemoveAll(w.path)) },
		"no longer a regular file": func(w *watched) {
			w.must(os.RemoveAll(w.path))
			w.must(os.Mkdir(w.path, 0o700))
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWatched(t)
			w.startOnFakeClock()
			before := w.Status()
			for range 2 {
				cause(w)
				w.Reload()
				time.Sleep(time.Second)
				s := w.Status()
				kept := s.Version == before.Version && s.Text == before.Text
				if !kept || s.Failures != 1 || !strings.Contains(fmt.Sprint(s.Err), says) {
					t.Errorf("%s: got %+v", says, s)
				}
			}
			w.must(os.RemoveAll(w.path))
			w.write(w.path, before.Text)
			w.expectInASecond(before.Text)
			w.Close()
			if len(w.applied) != 0 || strings.Count(w.log.String(), "level=ERROR") != 1 {
				t.Errorf("%s: applied %v, and logged %s", says, w.applied, &w.log)
			}
		})
	}
}

func TestBusyFolderPostponesNoReload(t *testing.T) {
	t.Parallel()
	w := newWatched(t)
	w.start(func() {})
	w.write(w.path, limitOf(2))
	w.await("the reload", func(s rulefile.Status) bool {
		w.write(w.path+".log", time.Now().String())
		w.write(w.path+".new", limitOf(2))
		w.must(os.Rename(w.path+".new", w.path))
		w.must(os.Chmod(w.path, fs.FileMode(0o600)))
		return s.Text == limitOf(2)
	})
}

func TestPipeIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		from, to, err := os.Pipe()
		w.must(err)
		defer from.Close()
		_, err = to.WriteString(limitOf(7))
		w.must(errors.Join(err, to.Close()))
		w.path = fmt.Sprintf("/dev/fd/%d", from.Fd())
		w.startOnFakeClock()
		w.Reload()
		w.expectInASecond(limitOf(7))
	})
}

func TestClosedWatchersLeaveNoGoroutine(t *testing.T) {
	before := runtime.NumGoroutine()
	w := newWatched(t)
	for range 20 {
		w.start(func() {})
		for i := range 50 {
			w.write(w.path, limitOf(i))
			w.Reload()
		}
		w.Close()
		w.Close()
		w.Reload()
	}
	w.await("goroutines to end", func(rulefile.Status) bool { return runtime.NumGoroutine() <= before })
}
