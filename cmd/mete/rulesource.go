package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/node/statefile"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// storedRules is the value of --rules that names no file.
const storedRules = "store"

// A ruleSource keeps a node's rules up to date.
type ruleSource interface {
	Status() rulefile.Status
	Reload()
	Close()
}

// readRules returns the rules to open the doors with. Stored ones replace a
// stand-in before any request, since it takes the doors to tell which can be used.
func (f *nodeFlags) readRules() (*rulefile.File, error) {
	if f.Rules == storedRules {
		return rulefile.Parse(storedRules, []byte("rules: [{name: not-loaded, limit: 0/s}]"))
	}
	return rulefile.Read(f.Rules)
}

// statusOr returns the status of the node's source, or of the file until it has one.
func (n *node) statusOr(file *rulefile.File) rulefile.Status {
	if source := n.source.Load(); source != nil {
		return (*source).Status()
	}
	return file.Status()
}

// followRules reloads the node's rules on each change and each SIGHUP, until
// stop is called. With stored rules, it also loads the first.
func (f *nodeFlags) followRules(ctx context.Context, n *node, file *rulefile.File, address listen.Address, state *stateKeeper) (stop func(), err error) {
	// Never undone: a SIGHUP must not end the process while it saves its state.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	apply := func(set rules.Set) error {
		if err := state.keepFor(ctx, set); err != nil {
			return err
		}
		return n.engine.SetRules(set)
	}
	var source ruleSource
	closeStore := func() error { return nil }
	if f.Rules == storedRules {
		store, err := ruleStoreFlags{f.Store, f.StorePrefix}.open()
		if err != nil {
			return nil, err
		}
		closeStore = store.Close
		copyPath, err := f.copyPath(address)
		if err == nil {
			source, err = store.Follow(ctx, apply, copyPath, n.log)
		}
		if err != nil {
			_ = closeStore()
			return nil, fmt.Errorf("--rules store: %w", err)
		}
	} else {
		if err := state.keepFor(ctx, file.Set); err != nil {
			return nil, err
		}
		source = rulefile.Watch(file, apply, n.log)
	}
	n.source.Store(&source)

	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-hangups:
				n.log.Info("checking the rules, on SIGHUP")
				source.Reload()
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		source.Close()
		_ = closeStore() // it was only read
		close(stopped)
	}, nil
}

// copyPath says where the node keeps its copy of the stored rules, if anywhere.
// The name depends on the store and prefix, so that no node starts on another
// fleet's rules.
func (f *nodeFlags) copyPath(address listen.Address) (string, error) {
	path := f.StateFile
	switch path {
	case "off":
		return "", nil
	case "":
		var err error
		if path, err = statefile.DefaultPath(address.String()); err != nil {
			return "", cannotKeep(err)
		}
	}
	u, err := url.Parse(strings.TrimSpace(f.Store))
	if err != nil {
		return "", err
	}
	// Credentials change while the store stays the same.
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{u.Host, u.Path, u.Query().Get("db"), u.Query().Get("master_name"), f.StorePrefix}))
	return fmt.Sprintf("%s.rules-%x.yaml", strings.TrimSuffix(filepath.Clean(path), ".state"), sum[:4]), nil
}
