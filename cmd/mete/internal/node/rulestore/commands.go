package rulestore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// PullCommand is mete rules pull.
type PullCommand struct {
	Number *int64 // nil for the current version
}

// Run prints the version, under a first line that says which it is.
func (c PullCommand) Run(ctx context.Context, store *Store, out io.Writer) error {
	var version Version
	var err error
	if c.Number == nil {
		version, err = store.Current(ctx)
	} else {
		version, err = store.Get(ctx, *c.Number)
	}
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, version.Stamped())
	return err
}

// PushCommand is mete rules push.
type PushCommand struct {
	Path     string
	File     *rulefile.File // read from Path
	Replaces string         // a number or a digest; if empty, the file's first line says
	DryRun   bool
}

// Run shows what the file changes, and stores it unless that would overwrite a
// version that its author has not seen, or discard a long period's usage.
func (c PushCommand) Run(ctx context.Context, store *Store, out io.Writer) error {
	edited := Unstamp(c.File.Status().Text)
	if !utf8.ValidString(edited.Text) {
		return fmt.Errorf("%s is not UTF-8; save it in that encoding", c.Path)
	}
	current, err := store.Current(ctx)
	empty := errors.Is(err, ErrEmpty)
	if err != nil && !empty {
		return err
	}
	if current.Text == edited.Text {
		fmt.Fprintf(out, "Nothing to push: this is version %v.\n", current.ID)
		return nil
	}
	changes, old := c.changes(current, edited.Text)
	fmt.Fprint(out, changes)

	seen := cmp.Or(c.Replaces, edited.Digest)
	if !empty && !current.Is(seen) {
		return c.unseen(current.ID, edited.ID)
	}
	if err := old.CheckChange(c.File.Set); err != nil {
		return fmt.Errorf("not pushed: %w", c.File.Locate(err))
	}
	if c.DryRun {
		fmt.Fprintf(out, "Would push version %d.\n", current.Number+1)
		return nil
	}
	pushed, err := store.Push(ctx, current.ID, edited.Text)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Pushed version %v.\n", pushed.ID)
	return nil
}

// changes returns the diff, and the current rules if there are any that can be read.
func (c PushCommand) changes(current Version, text string) (string, rules.Set) {
	if current.Number == 0 {
		return Diff("no rules", "", c.Path, text, rules.Set{}, c.File.Set), rules.Set{}
	}
	name := fmt.Sprintf("version %v", current.ID)
	old, err := rulefile.Parse(name, []byte(current.Text))
	if err != nil {
		// Without its attributes, there is no telling which values are secret.
		return fmt.Sprintf("This mete cannot read %s, so the changes are not shown or checked.\n", name), rules.Set{}
	}
	return Diff(name, current.Text, c.Path, text, old.Set, c.File.Set), old.Set
}

func (c PushCommand) unseen(current, pulled ID) error {
	var basis string
	switch {
	case c.Replaces != "":
		basis = "--replaces names another"
	case pulled.Number > 0:
		basis = fmt.Sprintf("%s was pulled as version %v", c.Path, pulled)
	default:
		basis = c.Path + " does not say which version it replaces"
	}
	return fmt.Errorf("not pushed: the store has version %v, and %s; "+
		"pull and edit again or, if you mean every change above, add --replaces %s", current, basis, current.Digest)
}
