package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/node/statefile"
	"github.com/mete/mete/rules"
)

// stateFlags say where usage in memory is saved.
type stateFlags struct {
	StateFile string `placeholder:"FILE" help:"Where usage in memory is saved across restarts, or off. The default is a file for the listen address in the user's state folder."`
}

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
	flags      *nodeFlags
	node       *node
	first      port // bound, since the default file is named after its address
	closeState func() error
}

func (k *stateKeeper) keepFor(ctx context.Context, set rules.Set) (err error) {
	// A port that changes with each start names no file.
	needed := k.flags.StateFile != "" || !k.first.address.AnyPort() && k.flags.countsInMemory(set)
	if needed && k.closeState == nil {
		k.closeState, err = k.flags.keep(ctx, k.node.memory, k.first.listener.Addr(), k.node.log)
	}
	return err
}

func (k *stateKeeper) close() error {
	if k.closeState == nil {
		return nil
	}
	return k.closeState()
}

// keep restores memory, and saves it until the returned function is called.
func (f *nodeFlags) keep(ctx context.Context, memory *mete.Memory, bound net.Addr, log *slog.Logger) (closeState func() error, err error) {
	path, wait := f.StateFile, namedFileWait
	switch path {
	case "off":
		return func() error { return nil }, nil
	case "":
		wait = f.DrainTimeout + defaultFileWait
		if path, err = statefile.DefaultPath(bound.String()); err != nil {
			return nil, cannotKeep(err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	file, err := statefile.Open(ctx, path, memory, log)
	if err != nil {
		return nil, cannotKeep(err)
	}
	return func() error {
		if err := file.Close(); err != nil {
			return fmt.Errorf("usage since the last save is lost: %w", err)
		}
		log.Info("saved", "file", path)
		return nil
	}, nil
}

func cannotKeep(err error) error {
	return fmt.Errorf("cannot use a state file: %w; name another with --state-file, or forget usage at each restart with --state-file off", err)
}
