// Package grant is mete grant, which adds units to one key's current window.
package grant

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/internal/text/notation"
)

// Command names the key, and what it gets.
type Command struct {
	Nodes      client.Config
	Rule       string
	Attributes []cli.Sensitive // each NAME=VALUE
	Units      string
	ID         string // if empty, one is made
}

// Run makes the grant. One node's word is success, whatever the others say: a
// failure would invite a second run, and so a second grant.
func (c Command) Run(ctx context.Context, stdout, stderr io.Writer) error {
	units, err := notation.ParseAmount(c.Units)
	if err != nil || units < 1 || units > mete.MaxUnits {
		return cli.Usagef("--units must be a whole number from 1 to %s, or dollars in quotes, like '$5'",
			humanize.Comma(mete.MaxUnits))
	}
	id := cmp.Or(c.ID, rand.Text())
	body, err := c.body(units, id)
	if err != nil {
		return err
	}
	fleet, err := client.Open(c.Nodes)
	if err != nil {
		return err
	}
	defer fleet.Close()
	if _, err := fleet.NarrowToOneStore(ctx, c.Rule, stderr); err != nil {
		return err
	}

	ctx, stop := cli.UntilSignal(ctx) // whoever interrupts it needs the id
	defer stop()
	var got outcome
	var answers []client.Answer[wire.Granted]
	client.Retry(ctx, func() bool {
		// Every node is told, so that none repeats a refusal that it remembers.
		answers = client.AskAll[wire.Granted](ctx, fleet, http.MethodPost, "/v1/grant", body)
		got.add(c.Rule, answers)
		return got.standing != nil || !got.inDoubt
	})
	client.NoteFailures(stderr, answers)

	shownID := hint.Printable(id)
	dollars := notation.IsDollars(c.Units) // a node refuses the wrong unit
	switch {
	case got.standing == nil && got.inDoubt:
		return fmt.Errorf("no node confirmed the grant, which may have been made; "+
			"run the command again with --id %s, and it will count once", shownID)
	case got.standing == nil:
		return errors.New("nothing was granted")
	case got.fresh || c.ID == "":
		fmt.Fprintf(stdout, "Granted %s, with the id %s.\n", amount(units, dollars), shownID)
	default:
		fmt.Fprintf(stdout, "The grant with the id %s is already made, and was not repeated.\n", shownID)
	}
	_, err = fmt.Fprintln(stdout, describe(got.standing, dollars))
	return err
}

func (c Command) body(units int64, id string) ([]byte, error) {
	attributes, err := client.ParseKey(c.Rule, c.Attributes)
	if err != nil {
		return nil, err
	}
	dollars := notation.IsDollars(c.Units)
	body, err := json.Marshal(wire.Grant{Rule: c.Rule, Attributes: attributes, Units: units, Dollars: &dollars, ID: id})
	if err != nil {
		return nil, cli.Usagef("--id must be valid UTF-8")
	}
	return body, nil
}

// An outcome is what the nodes have said of a grant, over all attempts.
type outcome struct {
	standing *wire.Standing // nil until a node confirms the grant
	fresh    bool           // a node added the units
	inDoubt  bool           // a call failed, and may have taken effect
}

// add also marks the answers that are not an admin port's.
func (o *outcome) add(rule string, answers []client.Answer[wire.Granted]) {
	for i, answer := range answers {
		switch {
		case answer.Err != nil:
			o.inDoubt = o.inDoubt || client.IsOutage(answer.Err)
		case answer.Body.Rule != rule:
			answers[i].Err = client.ErrNotAdmin
		default:
			o.standing = &answer.Body.Standing
			o.fresh = o.fresh || !answer.Body.Repeated
		}
	}
}

func amount(units int64, dollars bool) string {
	if dollars {
		return words.Amount(units, true)
	}
	return words.Plural(units, "unit")
}

func describe(s *wire.Standing, dollars bool) string {
	if s.Granted == nil || s.Remaining == nil {
		return "The key's plan is unlimited, so the grant matters only if that changes in this window."
	}
	return fmt.Sprintf("In this window the key has %s granted, and %s remaining.",
		words.Amount(*s.Granted, dollars), words.Amount(*s.Remaining, dollars))
}
