package top

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"

	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/cli"
)

// Command is mete top, which adds up the reports of a fleet's nodes.
type Command struct {
	Nodes  client.Config
	Rule   string // empty for every rule
	Filter string // text to find in a key or a rule's name
	Offset int    // how many of each rule's keys to skip
	Keys   int    // for each rule
	JSON   bool
}

// Run prints what the nodes that answer have refused, and fails if any does not answer.
func (c Command) Run(ctx context.Context, stdout, stderr io.Writer) error {
	if c.Keys < 1 || c.Keys > MaxKeys {
		return cli.Usagef("--keys must be from 1 to %d", MaxKeys)
	}
	if c.Offset < 0 {
		return cli.Usagef("--offset must be 0 or more")
	}
	// A key can lead the fleet without leading on any one node.
	query := url.Values{"n": {strconv.Itoa(MaxKeys)}, "all": {"true"}, "rule": {c.Rule}, "filter": {c.Filter}}
	answers, err := client.Get[Report](ctx, c.Nodes, "/v1/top?"+query.Encode())
	if err != nil {
		return err
	}
	var reports []Report
	for i, answer := range answers {
		if answer.Err != nil {
			continue
		}
		if answer.Body.Rules == nil {
			answers[i].Err = client.ErrNotAdmin
			continue
		}
		reports = append(reports, answer.Body)
	}
	if len(reports) == 0 {
		client.NoteFailures(stderr, answers)
		return errors.New("no node gave its refusals")
	}

	write := c.printTable
	if c.JSON {
		write = printJSON
	}
	if err := write(stdout, Merge(reports, c.Offset, c.Keys)); err != nil {
		return err
	}
	failed := client.NoteFailures(stderr, answers)
	if failed > 0 {
		return fmt.Errorf("the counts leave out %d of %d nodes", failed, len(answers))
	}
	return nil
}
