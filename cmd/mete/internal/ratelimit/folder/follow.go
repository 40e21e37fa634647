package folder

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

const (
	// readInterval is also how long files must stay the same to count as wholly written.
	readInterval = 500 * time.Millisecond
	maxLogged    = 20 // warnings for one load
)

// Follow applies the folder's configs at once, and then about a second after
// each change, until ctx ends. A load that fails is logged, and is not tried
// again until the files change.
//
// It compares the files' text, since the system does not report every way in
// which a path can come to lead elsewhere, nor any change on a network disk.
func (f Folder) Follow(ctx context.Context, apply func([]tree.Config) error) {
	loaded := f.read()
	f.load(loaded, apply)
	previous := loaded
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(readInterval):
		}
		latest := f.read()
		if latest.equals(previous) && !latest.equals(loaded) {
			f.load(latest, apply)
			loaded = latest
		}
		previous = latest
	}
}

func (r reading) equals(other reading) bool {
	return slices.Equal(r.files, other.files) && fmt.Sprint(r.err) == fmt.Sprint(other.err)
}

func (f Folder) load(r reading, apply func([]tree.Config) error) {
	configs, warnings, err := r.parse()
	for _, w := range warnings[:min(len(warnings), maxLogged)] {
		f.Log.Warn(w.Text, "at", tree.Place(w.Source, w.Line))
	}
	if len(warnings) > maxLogged {
		f.Log.Warn("there are more warnings; mete check lists them all", "folder", f.Path)
	}
	if err == nil {
		err = apply(configs)
	} else if f.Failed != nil {
		f.Failed(err)
	}
	switch {
	case err != nil:
		f.Log.Error("the config was refused, and any earlier one stays in force", "folder", f.Path, "error", err)
	case len(configs) == 0:
		f.Log.Warn("the config folder has no files, so nothing is limited", "folder", f.Path)
	default:
		f.Log.Info("config loaded", "folder", f.Path, "files", len(configs))
	}
}
