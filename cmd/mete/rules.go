package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

type rulesCmd struct {
	Push pushCmd `cmd:"" help:"Validate a rule file, show what changes, and store it as the next version."`
	Pull pullCmd `cmd:"" help:"Print the stored rules, to edit and push."`
}

type ruleStoreFlags struct {
	Store       string `required:"" placeholder:"URL" help:"The nodes' Redis, such as redis://localhost:6379."`
	StorePrefix string `default:"mete:" help:"What the names of Redis keys begin with."`
}

func (f ruleStoreFlags) open() (*rulestore.Store, error) {
	if f.Store == "memory" {
		return nil, usagef("stored rules need Redis; give its URL, as in --store redis://localhost:6379")
	}
	store, err := rulestore.Open(f.Store, f.StorePrefix)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	return store, nil
}

type pullCmd struct {
	Number *int64 `arg:"" optional:"" name:"version" help:"The number of an earlier version."`
	ruleStoreFlags
}

func (c *pullCmd) Run(ctx context.Context, s streams) error {
	store, err := c.open()
	if err != nil {
		return err
	}
	defer store.Close()
	var v rulestore.Version
	if c.Number == nil {
		v, err = store.Current(ctx)
	} else {
		v, err = store.Get(ctx, *c.Number)
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(s.out, v.Stamped())
	return err
}

type pushCmd struct {
	File     string `arg:"" help:"The rule file."`
	Replaces string `placeholder:"VERSION" help:"The number or digest of the version that you have seen. The default is the one in the file's first line, which pull writes."`
	DryRun   bool   `help:"Do everything but store the file."`
	ruleStoreFlags
}

func (c *pushCmd) Run(ctx context.Context, s streams) error {
	file, err := readRuleFile(c.File, s.err)
	if err != nil {
		return err
	}
	edited := rulestore.Unstamp(file.Status().Text)
	if !utf8.ValidString(edited.Text) {
		return fmt.Errorf("%s is not UTF-8; save it in that encoding", c.File)
	}
	store, err := c.open()
	if err != nil {
		return err
	}
	defer store.Close()
	current, err := store.Current(ctx)
	empty := errors.Is(err, rulestore.ErrEmpty)
	if err != nil && !empty {
		return err
	}
	if current.Text == edited.Text {
		fmt.Fprintf(s.out, "Nothing to push: this is version %v.\n", current.ID)
		return nil
	}
	c.showChanges(s.out, current, edited.Text, file.Set)
	if seen := cmp.Or(c.Replaces, edited.Digest); !empty && !current.Is(seen) {
		return c.unseen(current.ID, edited.ID)
	}
	if c.DryRun {
		fmt.Fprintf(s.out, "Would push version %d.\n", current.Number+1)
		return nil
	}
	pushed, err := store.Push(ctx, current.ID, edited.Text)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "Pushed version %v.\n", pushed.ID)
	return nil
}

func (c *pushCmd) showChanges(out io.Writer, current rulestore.Version, text string, set rules.Set) {
	name, old := "no rules", &rulefile.File{}
	if current.Number > 0 {
		name = fmt.Sprintf("version %v", current.ID)
		var err error
		if old, err = rulefile.Parse(name, []byte(current.Text)); err != nil {
			// Without its attributes, there is no telling which values are secret.
			fmt.Fprintf(out, "This mete cannot read %s, so the changes are not shown.\n", name)
			return
		}
	}
	fmt.Fprint(out, rulestore.Diff(name, current.Text, c.File, text, old.Set, set))
}

func (c *pushCmd) unseen(current, pulled rulestore.ID) error {
	basis := c.File + " does not say which version it replaces"
	if c.Replaces != "" {
		basis = "--replaces names another"
	} else if pulled.Number > 0 {
		basis = fmt.Sprintf("%s was pulled as version %v", c.File, pulled)
	}
	return fmt.Errorf("not pushed: the store has version %v, and %s; pull and edit again or, if you mean every change above, add --replaces %s",
		current, basis, current.Digest)
}
