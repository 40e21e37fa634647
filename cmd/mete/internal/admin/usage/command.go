package usage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/progress"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/hint"
)

// Command says what to export.
type Command struct {
	Nodes      client.Config
	Rule       string
	Attributes []cli.Sensitive // each NAME=VALUE; none for every key
	Period     string          // a month or a day; empty for the current periods
	JSON       bool            // or else CSV
}

// Run writes the rows a page at a time, so its memory does not grow with their
// number. It fails if the export is not whole, or if a node does not answer.
func (c Command) Run(ctx context.Context, stdout, stderr io.Writer) error {
	attributes, err := client.ParseKey(c.Rule, c.Attributes)
	if err != nil {
		return err
	}
	fleet, err := client.Open(c.Nodes)
	if err != nil {
		return err
	}
	defer fleet.Close()
	named := fleet.Size()
	dropped, err := fleet.NarrowToOneStore(ctx, c.Rule, stderr)
	if err != nil {
		return err
	}

	e := export{
		fleet:  fleet,
		query:  url.Values{"rule": {c.Rule}, "period": {c.Period}},
		format: format{json: c.JSON, onTerminal: progress.IsTerminal(stdout)},
		out:    stdout,
	}
	for name, value := range attributes {
		e.query.Add("key", name+"="+value)
	}
	// Rows on a terminal are their own progress, and a bar would garble them.
	if progress.IsTerminal(stderr) && !e.format.onTerminal {
		e.bar = progress.Rows(stderr)
		defer e.bar.Close()
	}
	ctx, stop := cli.UntilSignal(ctx)
	defer stop()
	err = e.run(ctx)
	switch {
	case err != nil && e.begun:
		return fmt.Errorf("the export broke off after %s, and is not complete: %w", words.Plural(e.rows, "row"), err)
	case err != nil:
		return err
	case dropped > 0:
		return fmt.Errorf("%d of %d nodes failed; the export lacks any usage that only they hold", dropped, named)
	}
	return nil
}

// An export is one pass over a rule's records.
type export struct {
	fleet  *client.Fleet // of one store
	query  url.Values
	format format
	out    io.Writer
	bar    *progress.Bar // nil for none

	node  int      // the index of the one to ask
	begun bool     // a page has come
	key   []string // from the first page
	rows  int64    // written so far
}

func (e *export) run(ctx context.Context) error {
	for {
		page, err := e.fetch(ctx)
		if err != nil {
			return err
		}
		if err := e.write(page); err != nil {
			return err
		}
		if page.Next == "" {
			return nil
		}
		e.query.Set("cursor", page.Next)
	}
}

// fetch moves to the next node when one fails, since a cursor is the store's.
func (e *export) fetch(ctx context.Context) (*Page, error) {
	var answer client.Answer[Page]
	client.Retry(ctx, func() bool {
		answer = client.Ask[Page](ctx, e.fleet, e.node, http.MethodGet, "/v1/usage?"+e.query.Encode(), nil)
		if !client.IsOutage(answer.Err) {
			return true
		}
		e.node = (e.node + 1) % e.fleet.Size()
		return false
	})
	if answer.Err == nil && answer.Body.Rule != e.query.Get("rule") {
		answer.Err = client.ErrNotAdmin
	}
	if answer.Err != nil {
		return nil, errors.New(hint.Printable(answer.Node + ": " + answer.Err.Error()))
	}
	return &answer.Body, nil
}

func (e *export) write(page *Page) error {
	text := e.format.rows(page)
	if !e.begun {
		e.begun = true
		e.key = page.Key
		text = append(e.format.header(page.Key), text...)
	}
	if !slices.Equal(page.Key, e.key) {
		return errors.New("the rule's key was changed meanwhile")
	}
	if _, err := e.out.Write(text); err != nil {
		return err
	}
	e.rows += int64(len(page.Rows))
	if e.bar != nil {
		e.bar.Add(len(page.Rows))
	}
	return nil
}
