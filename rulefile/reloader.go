package rulefile

import (
	"cmp"
	"fmt"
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

	mu   sync.Mutex
	last failure
}

// A failure tells a new fault from a repeat of the last.
type failure struct{ version, message string }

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
	inForce := version == s.Version && string(text) == s.Text
	if inForce && s.Err == nil {
		return nil
	}
	if !inForce {
		if err := r.parseAndApply(s.Source, text); err != nil {
			r.fail(err, version)
			return err
		}
		s.Version = version
		s.Text = string(text)
		s.Loaded = time.Now()
	}
	s.Err = nil
	r.last = failure{}
	r.status.Store(&s)
	r.log.Info("rules loaded", "source", s.Source, "version", s.Version)
	return nil
}

func (r *Reloader) parseAndApply(source string, text []byte) error {
	tooLargeAnywhere := checkSize(text) != nil // which Parse reports
	if !tooLargeAnywhere {
		if err := checkRoom(text); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	file, err := Parse(source, text)
	if err != nil {
		return err
	}
	if err := r.apply(file.Set); err != nil {
		return file.Locate(err)
	}
	file.logWarnings(r.log)
	return nil
}

// Fail records that the source could not be read.
func (r *Reloader) Fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail(err, "")
}

func (r *Reloader) fail(err error, version string) {
	this := failure{version: version, message: err.Error()}
	if this == r.last {
		return
	}
	r.last = this
	s := r.Status()
	s.Failures++
	s.Err = err
	r.status.Store(&s)
	r.log.Error("rules not loaded", "error", err, "in_force", cmp.Or(s.Version, "none"))
}
