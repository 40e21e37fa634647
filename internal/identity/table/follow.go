package table

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"
	"weak"
)

const (
	pollEvery = 100 * time.Millisecond
	// settleFor is how long a file must stay the same to be taken as whole.
	settleFor = 400 * time.Millisecond
	// retryAfter is the pause after a failure that may pass with no change to the file.
	retryAfter = 5 * time.Second
)

// A version is the state of the file that a path leads to, through any links.
type version struct {
	info fs.FileInfo
	err  error
}

func versionOf(path string) version {
	info, err := os.Stat(path)
	return version{info, err}
}

func (v version) same(other version) bool {
	if v.err != nil || other.err != nil {
		return v.err != nil && other.err != nil
	}
	return os.SameFile(v.info, other.info) &&
		v.info.Size() == other.info.Size() &&
		v.info.ModTime().Equal(other.info.ModTime()) &&
		changeTime(v.info) == changeTime(other.info)
}

// A follower is what one look at the file leaves for the next.
type follower struct {
	seen   version
	readAt time.Time // when to read that version, or zero if that is done
}

// follow holds the source weakly, so that an engine that is dropped without being
// closed leaves neither a table nor a goroutine behind.
func follow(ctx context.Context, held weak.Pointer[source], loaded version) {
	f := follower{seen: loaded}
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s := held.Value()
		if s == nil {
			return
		}
		f.look(ctx, s)
	}
}

func (f *follower) look(ctx context.Context, s *source) {
	now := time.Now()
	current := versionOf(s.config.Path)
	switch {
	case !current.same(f.seen):
		f.seen = current
		f.readAt = now.Add(settleFor)
	case f.readAt.IsZero():
		s.confirm(now)
	case !now.Before(f.readAt):
		f.reload(ctx, s)
	}
}

func (f *follower) reload(ctx context.Context, s *source) {
	next, err := load(ctx, s.config, f.seen)
	if ctx.Err() != nil || errors.Is(err, errChanged) {
		return
	}
	f.readAt = time.Time{}
	if _, mayPass := errors.AsType[*fs.PathError](err); mayPass {
		f.readAt = time.Now().Add(retryAfter)
	}
	if err != nil {
		s.fail(err)
		return
	}
	s.replace(next)
}

// confirm notes that the file has not changed since it was last read.
func (s *source) confirm(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.checked = now
	}
}

func (s *source) replace(next *index) {
	s.mu.Lock()
	s.index.Store(next)
	s.checked = time.Now()
	s.err = nil
	s.mu.Unlock()
	s.config.Log.Info("lookup file loaded", "file", s.config.Path, "rows", next.rows)
}

// fail counts a failure, and logs it unless it repeats the last.
func (s *source) fail(err error) {
	s.mu.Lock()
	repeated := s.err != nil && s.err.Error() == err.Error()
	s.failures++
	s.err = err
	s.mu.Unlock()
	if !repeated {
		s.config.Log.Error("lookup file not loaded", "error", err, "rows_in_force", s.index.Load().rows)
	}
}
