package rulestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/mete/mete/cmd/mete/internal/node/atomicfile"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// Polling needs no connection to stay up, and misses no push during an outage.
const pollInterval = 250 * time.Millisecond

// patience is how many polls in a row must fail to make a failed reload.
const patience = 4

// A Follower keeps a node's rules in step with the store.
type Follower struct {
	store    *Store
	reloader *rulefile.Reloader
	copyPath string
	log      *slog.Logger
	asked    atomic.Bool
	stop     func()
	done     chan struct{}

	tried  ID // the last version that was loaded or rejected
	copied ID
	misses int  // polls that failed in a row
	empty  bool // the last poll found no rules
}

// Follow applies the current version, and each later one until Close. It keeps
// a copy of the one in force at copyPath, unless that is empty, and starts from
// the copy if the store has none that it can use.
func (s *Store) Follow(
	ctx context.Context, apply func(rules.Set) error, copyPath string, log *slog.Logger,
) (*Follower, error) {
	f := &Follower{
		store:    s,
		reloader: rulefile.NewReloader(rulefile.Status{Source: "store"}, apply, log),
		copyPath: copyPath,
		log:      log,
		done:     make(chan struct{}),
	}
	current, err := s.Current(ctx)
	if err == nil {
		err = f.load(current)
	}
	if err != nil {
		if copyErr := f.loadCopy(); copyErr != nil {
			return nil, errors.Join(err, copyErr)
		}
		f.tried = ID{}
		f.misses = patience - 1 // the first poll puts the fault in the status
	}
	ctx, f.stop = context.WithCancel(ctx)
	go f.run(ctx)
	return f, nil
}

// Status says which rules are in force.
func (f *Follower) Status() rulefile.Status { return f.reloader.Status() }

// Reload has the current version tried again.
func (f *Follower) Reload() { f.asked.Store(true) }

// Close stops following. It can be repeated.
func (f *Follower) Close() {
	f.stop()
	<-f.done
}

func (f *Follower) run(ctx context.Context) {
	defer close(f.done)
	for {
		err := f.poll(ctx)
		if ctx.Err() != nil {
			return
		}
		f.countMiss(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollInterval):
		}
	}
}

// countMiss takes a poll's error, if any, and reports an outage when it has
// lasted. One outage has many wordings, so it is reported once; but that Redis
// has come back empty, or gone down while empty, is reported anew.
func (f *Follower) countMiss(err error) {
	empty := errors.Is(err, ErrEmpty)
	if empty != f.empty {
		f.empty = empty
		f.misses = min(f.misses, patience-1)
	}
	if err == nil {
		f.misses = 0
		return
	}
	f.misses++
	if f.misses == patience {
		f.reloader.Fail(err)
		f.tried = ID{} // so that the error is cleared even if nothing is new
	}
}

func (f *Follower) poll(ctx context.Context) error {
	id, err := f.store.head(ctx)
	if err != nil {
		return err
	}
	asked := f.asked.Swap(false)
	if id == f.tried && !asked {
		return nil
	}
	current, err := f.store.Current(ctx)
	if err == nil {
		_ = f.load(current) // it is logged, and in the status
	}
	return err
}

func (f *Follower) load(v Version) error {
	f.tried = v.ID
	if err := f.reloader.Load([]byte(v.Text), strconv.FormatInt(v.Number, 10)); err != nil {
		return err
	}
	if f.copyPath == "" || f.copied == v.ID {
		return nil
	}
	if err := replaceFile(f.copyPath, v.Stamped()); err != nil {
		f.log.Error("the rules were not copied, so a restart will need Redis", "error", err)
		return nil
	}
	f.copied = v.ID
	return nil
}

func (f *Follower) loadCopy() error {
	text, err := os.ReadFile(f.copyPath)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("this node has no copy of earlier rules to start from")
	}
	if err != nil {
		return err
	}
	v := Unstamp(string(text))
	if v != newVersion(v.Number, v.Text) {
		return fmt.Errorf("the copy of earlier rules in %s is damaged", f.copyPath)
	}
	f.copied = v.ID
	f.log.Warn("starting from this node's copy of the rules", "file", f.copyPath)
	return f.load(v)
}

// replaceFile writes a file that only its owner can read, in one step.
func replaceFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	create := func() (*os.File, error) { return os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.tmp") }
	return atomicfile.Replace(path, create, func(temp *os.File) error {
		_, err := temp.WriteString(text)
		return err
	})
}
