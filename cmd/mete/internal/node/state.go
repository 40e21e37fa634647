package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/node/statefile"
	"github.com/mete/mete/rules"
)

// A process that is stopping gives up its address at once, and its state file
// only when it has drained and saved. Whoever holds a default file is that
// process; a named one is more likely to have been named twice.
const (
	defaultFileWait = 10 * time.Second // beyond the drain timeout
	namedFileWait   = 2 * time.Second
)

// A stateKeeper opens the state file once there are rules that need it, which
// may be at a reload. Its methods must not be called concurrently.
type stateKeeper struct {
	node    *node
	address listen.Address // of the first port, as it was given
	bound   net.Addr       // the same as it is bound, which names the default file

	path string
	file *statefile.File // nil until it is needed
}

// keepFor restores the node's memory and starts to save it, if the rules need that.
func (k *stateKeeper) keepFor(ctx context.Context, set rules.Set) error {
	if k.file != nil || !k.isNeededFor(set) {
		return nil
	}
	return k.open(ctx)
}

func (k *stateKeeper) open(ctx context.Context) error {
	config := &k.node.config
	path, err := config.statePath(k.bound.String())
	if err != nil {
		return err
	}
	wait := namedFileWait
	if config.StateFile == "" {
		wait = config.DrainTimeout + defaultFileWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	file, err := statefile.Open(ctx, path, k.node.memory, k.node.log)
	if err != nil {
		return cannotKeep(err)
	}
	k.path = path
	k.file = file
	k.takeOver()
	k.node.stateFile.Store(file)
	return nil
}

func (k *stateKeeper) isNeededFor(set rules.Set) bool {
	config := &k.node.config
	switch {
	case config.StateFile == stateFileOff:
		return false
	case config.StateFile != "":
		return true
	case k.address.AnyPort(): // a port that changes with each start names no file
		return false
	case config.Store == memoryStore || k.defaultFileExists():
		return true
	}
	return slices.ContainsFunc(set.Rules, func(r rules.Rule) bool { return r.Scope == rules.ScopeNode })
}

// close saves for the last time.
func (k *stateKeeper) close() error {
	unsent, unsentErr := k.handOver()
	if unsentErr != nil {
		unsentErr = fmt.Errorf("the usage of an outage is lost: %w", unsentErr)
	}
	if k.file == nil {
		return unsentErr
	}
	if err := k.file.CloseWith(unsent); err != nil {
		return errors.Join(unsentErr, fmt.Errorf("usage since the last save is lost: %w", err))
	}
	if unsentErr != nil {
		return unsentErr
	}
	if len(unsent) > 0 {
		k.node.log.Warn("saved, with usage that Redis gets only after a start with this file", "file", k.path)
		return nil
	}
	k.node.log.Info("saved", "file", k.path)
	return nil
}

// saveErr says why usage is not being saved, if it should be.
func (n *node) saveErr() error {
	file := n.stateFile.Load()
	if file == nil {
		return nil
	}
	return file.Err()
}

// statePath returns the file that --state-file names, or the address's default.
func (c *Config) statePath(address string) (string, error) {
	if c.StateFile != "" {
		return c.StateFile, nil
	}
	path, err := statefile.DefaultPath(address)
	if err != nil {
		return "", cannotKeep(err)
	}
	return path, nil
}

func cannotKeep(err error) error {
	return fmt.Errorf("cannot use a state file: %w; name another with --state-file, "+
		"or forget usage at each restart with --state-file off", err)
}
