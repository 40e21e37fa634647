// Package statefile keeps a [mete.Memory] in a file from one run to the next.
package statefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/node/atomicfile"
)

// Interval is the time from the start of one save to the start of the next.
const Interval = 3 * time.Second

// DefaultPath returns the file of the process that listens on address.
func DefaultPath(address string) (string, error) {
	dir := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(dir) { // the specification says to ignore a relative one
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		dir = filepath.Join(home, ".local", "state")
	}
	name := strings.NewReplacer(":", "_", "[", "", "]", "").Replace(address)
	return filepath.Join(dir, "mete", name+".state"), nil
}

// File is a state file that this process alone uses.
type File struct {
	path   string
	memory *mete.Memory
	log    *slog.Logger
	lock   *flock.Flock
	saved  outline

	inherited []byte                // the trailer that was read
	trailer   []byte                // the one to write
	failure   atomic.Pointer[error] // of the last save, or nil

	stop chan struct{}
	done chan struct{}
}

// Open restores memory from the file, if there is one, and saves it there
// until [File.Close]. It waits until ctx ends for another process to let go.
func Open(ctx context.Context, path string, memory *mete.Memory, log *slog.Logger) (*File, error) {
	// A rename would replace a link, and a link's lock would not be its target's.
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := takeLock(ctx, path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, memory: memory, log: log, lock: lock, stop: make(chan struct{}), done: make(chan struct{})}
	if err := f.restore(); err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	go f.keepSaving()
	return f, nil
}

// takeLock waits until ctx ends for the lock beside the file.
func takeLock(ctx context.Context, path string) (*flock.Flock, error) {
	const retryEvery = 20 * time.Millisecond
	lock := flock.New(path+".lock", flock.SetPermissions(0o600))
	_, err := lock.TryLockContext(ctx, retryEvery)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is in use by another process", path)
	}
	return lock, err
}

// Close saves for the last time, and lets go of the file.
func (f *File) Close() error { return f.CloseWith(nil) }

func (f *File) stopSaving() {
	close(f.stop)
	<-f.done
}

// Err returns why the last save failed, or nil if it did not.
func (f *File) Err() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *File) restore() error {
	// Finds out now, and not at the first save, whether the folder is writable.
	if err := atomicfile.Probe(f.createTemp); err != nil {
		return err
	}
	file, err := os.Open(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	err = f.memory.Restore(file)
	if err == nil {
		f.inherited, err = io.ReadAll(file)
	}
	_ = file.Close() // it was only read
	if errors.Is(err, mete.ErrDamaged) {
		return f.setAside(err)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	if len(f.inherited) > 0 {
		return f.save()
	}
	return nil
}

// setAside keeps a damaged file under another name, and saves what could be read of it.
func (f *File) setAside(damage error) error {
	aside, err := freeName(f.path + ".damaged-")
	if err != nil {
		return err
	}
	if err := os.Rename(f.path, aside); err != nil {
		return err
	}
	f.log.Error("usage in the damaged part of the state file is lost", "error", damage, "kept", aside)
	return f.save()
}

// freeName returns stem with the first number that names no file.
func freeName(stem string) (string, error) {
	for n := 1; ; n++ {
		name := stem + strconv.Itoa(n)
		_, err := os.Lstat(name)
		if errors.Is(err, fs.ErrNotExist) {
			return name, nil
		}
		if err != nil {
			return "", err
		}
	}
}

func (f *File) keepSaving() {
	defer close(f.done)
	ticker := time.NewTicker(Interval)
	defer ticker.Stop()
	for {
		select {
		case <-f.stop:
			return
		case <-ticker.C:
		}
		failing := f.Err() != nil
		err := f.save()
		if err != nil && !failing {
			f.log.Error("state is not being saved", "error", err)
		} else if err == nil && failing {
			f.log.Info("state is being saved again", "file", f.path)
		}
		f.failure.Store(&err)
	}
}

// save replaces the file in one step, unless it is there and up to date.
func (f *File) save() error {
	_, statErr := os.Stat(f.path)
	upToDate := statErr == nil && f.saved.matches(f.memory)
	if upToDate {
		return nil
	}
	f.saved = nil
	var written outline
	err := atomicfile.Replace(f.path, f.createTemp, func(temp *os.File) (err error) {
		written, err = record(f.memory, temp)
		if err != nil {
			return err
		}
		_, err = temp.Write(f.trailer)
		return err
	})
	if err == nil {
		f.saved = written
	}
	return err
}

// createTemp always takes one name, which the lock makes safe, so that killed
// processes leave at most one such file.
func (f *File) createTemp() (*os.File, error) {
	name := f.path + ".tmp"
	_ = os.Remove(name) // if it stays, the next call says why
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
