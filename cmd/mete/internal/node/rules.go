package node

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/envoy"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/node/allow"
	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// A RuleSource keeps a node's rules up to date.
type RuleSource interface {
	Status() rulefile.Status
	Reload()
	Close()
}

// readRules returns the rules to open the doors with. Only open doors can tell
// whether rules from elsewhere than a file are usable, so those replace a stand-in.
func (c *Config) readRules() (*rulefile.File, error) {
	if c.Rules == storedRules || c.OpenSource != nil {
		return rulefile.Parse(storedRules, []byte("rules: [{name: not-loaded, limit: 0/s}]"))
	}
	return rulefile.Read(c.Rules)
}

// setRules puts a set in force, with the rule that Envoy's port adds.
func (n *node) setRules(set rules.Set) error {
	if n.servesEnvoy {
		set = envoy.WithLimitRule(set)
	}
	return n.engine.SetRules(set)
}

// rulesStatus says which rules are in force, and how the last reload went.
func (n *node) rulesStatus() rulefile.Status {
	source := n.source.Load()
	if source == nil {
		return n.firstRules.Status()
	}
	return (*source).Status()
}

// followRules reloads the node's rules on each change and each SIGHUP, until
// stop is called. With stored rules, it also loads the first.
func (n *node) followRules(ctx context.Context, state *stateKeeper) (stop func(), err error) {
	// Never undone: a SIGHUP must not end the process while it saves its state.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)

	source, err := n.openRuleSource(ctx, state)
	if err != nil {
		return nil, err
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
		close(stopped)
	}, nil
}

func (n *node) openRuleSource(ctx context.Context, state *stateKeeper) (RuleSource, error) {
	if n.config.OpenSource != nil {
		return n.config.OpenSource(n.host())
	}
	apply := func(set rules.Set) error {
		if err := state.keepFor(ctx, set); err != nil {
			return err
		}
		return n.setRules(set)
	}
	if n.config.Rules == storedRules {
		return n.followStoredRules(ctx, apply, state.address)
	}
	if err := state.keepFor(ctx, n.firstRules.Set); err != nil {
		return nil, err
	}
	return rulefile.Watch(n.firstRules, apply, n.log), nil
}

func (n *node) followStoredRules(
	ctx context.Context, apply func(rules.Set) error, address listen.Address,
) (RuleSource, error) {
	allowed, err := allow.Parse(n.config.AllowSource)
	if err != nil {
		return nil, cli.Usagef("--allow-source: %w", err)
	}
	(*engine.Engine)(n.engine).BoundSources(allowed.Bounds())
	applyIfAllowed := func(set rules.Set) error {
		set, err := allowed.Confine(set)
		if err != nil {
			return err
		}
		return apply(set)
	}
	store, err := OpenRuleStore(n.config.Store, n.config.StorePrefix)
	if err != nil {
		return nil, err
	}
	source := storedSource{store: store}
	copyPath, err := n.config.rulesCopyPath(address)
	if err == nil {
		source.RuleSource, err = store.Follow(ctx, applyIfAllowed, copyPath, n.log)
	}
	if err != nil {
		_ = store.Close() // it was only read
		return nil, fmt.Errorf("--rules store: %w", err)
	}
	return source, nil
}

// storedSource is a follower of stored rules that owns its connection.
type storedSource struct {
	RuleSource
	store *rulestore.Store
}

func (s storedSource) Close() {
	s.RuleSource.Close()
	_ = s.store.Close() // it was only read
}

// rulesCopyPath says where the node keeps its copy of the stored rules, if
// anywhere. The name depends on the store and prefix, so that no node starts on
// another fleet's rules.
func (c *Config) rulesCopyPath(address listen.Address) (string, error) {
	if c.StateFile == stateFileOff {
		return "", nil
	}
	statePath, err := c.statePath(address.String())
	if err != nil {
		return "", err
	}
	store, err := url.Parse(strings.TrimSpace(c.Store.Reveal()))
	if err != nil { // which would quote the password
		return "", errors.New("--store is not a URL")
	}
	// Credentials change while the store stays the same, so they are left out.
	query := store.Query()
	identity := []string{store.Host, store.Path, query.Get("db"), query.Get("master_name"), c.StorePrefix}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", identity))
	stem := strings.TrimSuffix(filepath.Clean(statePath), ".state")
	return fmt.Sprintf("%s.rules-%x.yaml", stem, sum[:4]), nil
}
