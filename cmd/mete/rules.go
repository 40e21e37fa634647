package main

import (
	"context"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/node"
	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
)

type rulesCmd struct {
	Push pushCmd `cmd:"" help:"Validate a rule file, show what changes, and store it as the next version."`
	Pull pullCmd `cmd:"" help:"Print the stored rules, to edit and push."`
}

type ruleStoreFlags struct {
	Store       cli.Sensitive `required:"" placeholder:"URL" help:"The nodes' Redis, such as redis://localhost:6379."`
	StorePrefix string        `default:"mete:" help:"What the names of Redis keys begin with."`
}

type pullCmd struct {
	Number *int64 `arg:"" optional:"" name:"version" help:"The number of an earlier version."`
	ruleStoreFlags
}

func (c *pullCmd) Run(ctx context.Context, s streams) error {
	store, err := node.OpenRuleStore(c.Store, c.StorePrefix)
	if err != nil {
		return err
	}
	defer store.Close()
	return rulestore.PullCommand{Number: c.Number}.Run(ctx, store, s.out)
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
	store, err := node.OpenRuleStore(c.Store, c.StorePrefix)
	if err != nil {
		return err
	}
	defer store.Close()
	command := rulestore.PushCommand{Path: c.File, File: file, Replaces: c.Replaces, DryRun: c.DryRun}
	return command.Run(ctx, store, s.out)
}
