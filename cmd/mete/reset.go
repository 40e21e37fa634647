package main

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

type resetCmd struct {
	Rule       string   `arg:"" help:"The rule's name."`
	Attributes []string `arg:"" optional:"" sep:"none" name:"name=value" help:"The key: real values, or as mete top shows them."`
	operatorFlags
}

func (c *resetCmd) Run(ctx context.Context, s streams) error {
	attributes := map[string]string{}
	for i, pair := range c.Attributes {
		name, value, ok := strings.Cut(pair, "=")
		if !ok { // it may be a secret, so it is not quoted
			return usagef("attribute %d is not NAME=VALUE, such as tenant=acme; put quotes around a value with spaces", i+1)
		}
		if _, repeated := attributes[name]; repeated {
			return usagef("the attribute %.64q is given twice; reset one key at a time", name)
		}
		attributes[name] = value
	}
	body, err := json.Marshal(map[string]any{"rule": c.Rule, "attributes": attributes})
	if err != nil { // mending the text would name another key
		return usagef("the rule and its attributes must be valid UTF-8")
	}
	answers, err := askNodes[wire.Cleared](ctx, &c.operatorFlags, "/v1/reset", body)
	if err != nil {
		return err
	}
	var usage, ban bool // in a shared store, only the first node to look finds them
	for i, a := range answers {
		if a.err == nil && a.body.Rule != c.Rule {
			answers[i].err = errors.New("the answer is not an admin port's; check the port")
		}
		usage, ban = usage || a.body.HadUsage, ban || a.body.HadBan
	}
	failed := noteFailures(s.err, answers)
	switch {
	case usage && ban:
		fmt.Fprintln(s.out, "Cleared the key's usage and lifted its ban.")
	case usage:
		fmt.Fprintln(s.out, "Cleared the key's usage.")
	case ban:
		fmt.Fprintln(s.out, "Lifted the key's ban.")
	case failed == 0:
		fmt.Fprintln(s.out, "Nothing to clear: the key has no usage or ban under this rule. If it is being refused, copy its rule and key from mete top.")
	}
	if failed > 0 {
		return fmt.Errorf("the reset failed on %d of %d nodes", failed, len(answers))
	}
	return nil
}
