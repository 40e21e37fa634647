// Package loss counts and logs usage that did not reach the store as it should.
package loss

import (
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/mete/mete/internal/observe/warn"
)

// A Cause says how usage was lost. It is a metric's label.
type Cause uint8

const (
	// Unconfirmed usage was sent to the store, which did not answer. It may be there.
	Unconfirmed Cause = iota
	// Unrecorded usage is counted nowhere, because the store failed or was full.
	Unrecorded
	// NotWrittenBack usage was counted in a node's share, and will not reach the store.
	NotWrittenBack
	// NotRefunded units should have been given back, and may still be charged.
	NotRefunded
	// NoRecord usage is counted by its limit, but the store had no room for its record.
	NoRecord
)

// Causes lists them all.
var Causes = [...]Cause{Unconfirmed, Unrecorded, NotWrittenBack, NotRefunded, NoRecord}

var texts = [len(Causes)]struct{ label, message string }{
	Unconfirmed:    {"unconfirmed", "usage may be lost: the store did not confirm it"},
	Unrecorded:     {"unrecorded", "usage was lost: it could not be recorded"},
	NotWrittenBack: {"not_written_back", "usage was lost: it could not be written back after an outage"},
	NotRefunded:    {"not_refunded", "a refund was lost: its units may stay charged"},
	NoRecord:       {"no_record", "usage may be missing from exports"},
}

func (c Cause) String() string { return texts[c].label }

// A Log counts every loss, and logs each cause at most once a minute. It is safe
// for concurrent use.
type Log struct {
	warnings *warn.Log
	units    [len(Causes)]atomic.Uint64
}

// New returns a log that writes to another, or to the default if that is nil.
func New(to *slog.Logger) *Log { return &Log{warnings: warn.New(to)} }

// Add notes that so many units were lost, because of err. It ignores 0 and less.
func (l *Log) Add(cause Cause, units int64, err error) {
	if units <= 0 {
		return
	}
	l.units[cause].Add(uint64(units))
	l.warnings.Warn(texts[cause].message, fmt.Sprintf("%v (units: %d)", err, units))
}

var errNoRoom = errors.New("the store has no room for a new record")

// AddNoRecord notes that the store had no room for the record of so many units. It
// counts at least one, since a key's earlier usage may be missing too.
func (l *Log) AddNoRecord(units int64) { l.Add(NoRecord, max(units, 1), errNoRoom) }

// Units returns how many have been lost to the cause.
func (l *Log) Units(cause Cause) uint64 { return l.units[cause].Load() }
