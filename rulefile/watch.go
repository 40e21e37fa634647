package rulefile

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/mete/mete/rules"
)

const (
	// restTime is how long a text must stay the same to count as wholly written.
	restTime = 400 * time.Millisecond
	// statInterval is how often the path is checked for leading to another file.
	statInterval = 250 * time.Millisecond
	// writeGap saves reading the file after each of a run of writes.
	writeGap = 20 * time.Millisecond
)

// A Watcher keeps rules in step with a file. It is safe for concurrent use, and
// must be closed.
//
// The system reports writes to the file, even those that leave its size and
// time alone. It cannot report all the ways in which a path comes to lead to
// another file, through any link or folder on the way, so that is polled.
type Watcher struct {
	reloader *Reloader
	path     string
	asked    chan struct{}
	stop     func()
	done     chan struct{}

	// Only the watching goroutine uses these.
	events  *fileEvents
	seen    fs.FileInfo // nil if the path led nowhere
	stale   bool        // the file may differ from the last reading that was settled
	resting *reading    // waits to be seen again, unchanged
}

type reading struct {
	text []byte
	err  error
}

func (r *reading) equals(other *reading) bool {
	failedAlike := (r.err == nil) == (other.err == nil)
	return failedAlike && bytes.Equal(r.text, other.text)
}

// Watch calls apply, usually [rules.Engine.SetRules], within a second of each
// change to a file that came from [Read], including any change since then. A
// file that is bad, empty or missing leaves the old rules in force, and shows in
// the log and the status. So does one that fails [rules.Set.CheckChange]. A pipe
// is not read again. The file's warnings are logged now and at each change. A nil
// log means [slog.Default].
func Watch(file *File, apply func(rules.Set) error, log *slog.Logger) *Watcher {
	return watch(file, apply, log, newSystemEvents)
}

// watch takes its source of events, so that tests can run it on a fake clock.
func watch(file *File, apply func(rules.Set) error, log *slog.Logger, open func() (*fileEvents, error)) *Watcher {
	ctx, stop := context.WithCancel(context.Background())
	w := &Watcher{
		reloader: NewReloader(file.Status(), keepingUsage(file.Set, apply), log),
		path:     file.name,
		asked:    make(chan struct{}, 1),
		stop:     stop,
		done:     make(chan struct{}),
		stale:    true,
	}
	file.logWarnings(w.reloader.log)
	if info, err := os.Stat(w.path); err == nil && !info.Mode().IsRegular() {
		close(w.done)
		return w
	}
	events, err := open()
	if err != nil { // other programs can use up the system's watchers
		w.reloader.log.Warn("a write that keeps the rule file's size and time will go unnoticed", "error", err)
		events = &fileEvents{}
	}
	w.events = events
	go w.run(ctx)
	return w
}

// keepingUsage returns an apply that refuses to discard a long period's usage.
func keepingUsage(inForce rules.Set, apply func(rules.Set) error) func(rules.Set) error {
	return func(next rules.Set) error {
		if err := inForce.CheckChange(next); err != nil {
			return err
		}
		if err := apply(next); err != nil {
			return err
		}
		inForce = next
		return nil
	}
}

// Status says which rules are in force.
func (w *Watcher) Status() Status { return w.reloader.Status() }

// Reload has the file read again soon, even if it shows no sign of change.
func (w *Watcher) Reload() {
	select {
	case w.asked <- struct{}{}:
	default:
	}
}

// Close stops watching, and waits for a reload in progress. It can be repeated.
func (w *Watcher) Close() {
	w.stop()
	<-w.done
}

func (w *Watcher) run(ctx context.Context) {
	defer close(w.done)
	defer w.events.close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.changes:
			w.stale = true
			if event.Has(fsnotify.Write) {
				w.resting = nil
				timer.Reset(writeGap)
			}
		case <-w.events.losses: //nolint:errcheck // whatever was lost, the file is read again
			w.stale = true
		case <-w.asked:
			w.stale = true
		case <-timer.C:
			timer.Reset(w.look())
		}
	}
}

// look returns the time until the next look.
func (w *Watcher) look() time.Duration {
	info, err := os.Stat(w.path)
	if !w.stale && sameFile(info, w.seen) {
		return statInterval
	}
	w.seen = info
	w.stale = true
	now := &reading{err: err}
	if err == nil {
		now.text, now.err = w.read(info)
	}
	if w.resting == nil || !now.equals(w.resting) {
		w.resting = now
		return restTime
	}
	w.resting = nil
	unreadable := info != nil && now.err != nil
	w.stale = unreadable // no event would tell when it can be read again
	if now.err != nil {
		w.reloader.Fail(now.err)
	} else {
		_ = w.reloader.Load(now.text, "") // it is logged, and in the status
	}
	return statInterval
}

// read first moves the watch to the file that the path leads to now, so that no
// write falls between the two.
func (w *Watcher) read(info fs.FileInfo) ([]byte, error) {
	if !info.Mode().IsRegular() { // opening a pipe could wait for ever
		return nil, fmt.Errorf("%s is no longer a regular file", w.path)
	}
	w.events.follow(w.path)
	file, err := os.Open(w.path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, 0, maxSize+1)) // /dev/stdin may share its offset
}

func sameFile(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
