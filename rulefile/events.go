package rulefile

import "github.com/fsnotify/fsnotify"

// fileEvents are the system's reports on one file. The zero value reports nothing.
type fileEvents struct {
	changes <-chan fsnotify.Event
	losses  <-chan error
	system  *fsnotify.Watcher
}

func newSystemEvents() (*fileEvents, error) {
	system, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	return &fileEvents{changes: system.Events, losses: system.Errors, system: system}, nil
}

// follow moves the watch to the file that the path leads to now.
func (e *fileEvents) follow(path string) {
	if e.system != nil {
		_ = e.system.Remove(path) // the watch may have ended with its file
		_ = e.system.Add(path)    // without it, a write still shows in the file's time
	}
}

func (e *fileEvents) close() {
	if e.system != nil {
		_ = e.system.Close()
	}
}
