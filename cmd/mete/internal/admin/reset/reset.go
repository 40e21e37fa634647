// Package reset is mete reset, which clears one key on every node.
package reset

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"io"

	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// Command names the key to clear.
type Command struct {
	Nodes      client.Config
	Rule       string
	Attributes []cli.Sensitive // each NAME=VALUE
}

// Run clears the key, and says what it found.
func (c Command) Run(ctx context.Context, stdout, stderr io.Writer) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	answers, err := client.Post[wire.Cleared](ctx, c.Nodes, "/v1/reset", body)
	if err != nil {
		return err
	}
	var hadUsage, hadBan bool // in a shared store, only the first node to look finds them
	for i, answer := range answers {
		if answer.Err == nil && answer.Body.Rule != c.Rule {
			answers[i].Err = client.ErrNotAdmin
		}
		hadUsage = hadUsage || answer.Body.HadUsage
		hadBan = hadBan || answer.Body.HadBan
	}
	failed := client.NoteFailures(stderr, answers)
	switch {
	case hadUsage && hadBan:
		fmt.Fprintln(stdout, "Cleared the key's usage and lifted its ban.")
	case hadUsage:
		fmt.Fprintln(stdout, "Cleared the key's usage.")
	case hadBan:
		fmt.Fprintln(stdout, "Lifted the key's ban.")
	case failed == 0:
		fmt.Fprintln(stdout, "Nothing to clear: the key has no usage or ban under this rule. "+
			"If it is being refused, copy its rule and key from mete top.")
	}
	if failed > 0 {
		return fmt.Errorf("the reset failed on %d of %d nodes", failed, len(answers))
	}
	return nil
}

func (c Command) body() ([]byte, error) {
	attributes, err := client.ParseKey(c.Rule, c.Attributes)
	if err != nil {
		return nil, err
	}
	return json.Marshal(map[string]any{"rule": c.Rule, "attributes": attributes})
}
