package rulefile

import (
	"log/slog"

	"github.com/fsnotify/fsnotify"

	"github.com/mete/mete/rules"
)

// WatchEvents is [Watch] with the test's events. A wait for the system's would
// keep synctest's clock from moving.
func WatchEvents(file *File, apply func(rules.Set) error, log *slog.Logger, changes <-chan fsnotify.Event) *Watcher {
	return watch(file, apply, log, func() (*fileEvents, error) { return &fileEvents{changes: changes}, nil })
}
