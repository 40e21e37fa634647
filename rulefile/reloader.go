package rulefile

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mete/mete/rules"
)

// A Reloader puts one text after another into force, keeps the last good one
// when a text is bad, and logs each outcome and its warnings once. It is for
// sources other than files, which have [Watch]. It is safe for concurrent use.
type Reloader struct {
	apply  func(rules.Set) error
	log    *slog.Logger
	status atomic.Pointer[Status]

	mu      sync.Mutex
	failure string // identifies the last one
}

// NewReloader returns a reloader that starts from the given status. apply is
// usually [rules.Engine.SetRules]. A nil log means [slog.Default].
func NewReloader(start Status, apply func(rules.Set) error, log *slog.Logger) *Reloader {
	r := &Reloader{apply: apply, log: cmp.Or(log, slog.Default())}
	r.status.Store(&start)
	return r
}

// Status never waits for a reload.
func (r *Reloader) Status() Status { return *r.status.Load() }

// Load puts text into force, or returns why not. An empty version means the
// text's digest.
func (r *Reloader) Load(text []byte, version string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.Status()
	version = cmp.Or(version, digest(text))
	if version != s.Version || string(text) != s.Text {
		file, err := Parse(s.Source, text)
		if err == nil {
			err = file.Locate(r.apply(file.Set))
		}
		if err != nil {
			r.fail(err, version)
			return err
		}
		file.logWarnings(r.log)
		s.Version, s.Text, s.Loaded = version, string(text), time.Now()
	} else if s.Err == nil {
		return nil
	}
	s.Err, r.failure = nil, ""
	r.status.Store(&s)
	r.log.Info("rules loaded", "source", s.Source, "version", s.Version)
	return nil
}

// Fail records that the source could not be read.
func (r *Reloader) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail(err, "")
}

func (r *Reloader) fail(err error, version string) {
	failure := version + " " + err.Error()
	if failure == r.failure {
		return
	}
	s := r.Status()
	s.Failures++
	s.Err, r.failure = err, failure
	r.status.Store(&s)
	r.log.Error("rules not loaded", "error", err, "in_force", cmp.Or(s.Version, "none"))
}
