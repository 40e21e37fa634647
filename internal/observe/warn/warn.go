// Package warn logs the faults that any request can cause.
package warn

import (
	"cmp"
	"log/slog"
	"sync"
	"time"
)

// A Log writes each message at most once a minute, so that a flood fills no log
// and hides no other fault. It is safe for concurrent use.
type Log struct {
	to   *slog.Logger
	mu   sync.Mutex
	last map[string]time.Time
}

// New returns a log that writes to another, or to the default if that is nil.
func New(to *slog.Logger) *Log { return &Log{to: to, last: map[string]time.Time{}} }

// Warn takes a fixed message. What varies goes in the cause.
func (l *Log) Warn(message string, cause any) {
	if l.due(message) {
		cmp.Or(l.to, slog.Default()).Warn(message, "cause", cause)
	}
}

func (l *Log) due(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last[message]) < time.Minute {
		return false
	}
	l.last[message] = time.Now()
	return true
}
