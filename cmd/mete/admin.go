package main

import (
	"context"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/client"
	"github.com/mete/mete/cmd/mete/internal/admin/grant"
	"github.com/mete/mete/cmd/mete/internal/admin/reset"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/admin/usage"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
)

type topCmd struct {
	Rule   string `arg:"" optional:"" help:"Show only this rule."`
	Keys   int    `short:"n" default:"10" help:"How many keys to show for each rule, at most 64."`
	Offset int    `help:"How many of each rule's keys to skip, to go on with a list that is cut."`
	Filter string `placeholder:"TEXT" help:"Show only the keys that have this text, in themselves or their rule's name."`
	JSON   bool   `name:"json" help:"Print JSON."`
	adminFlags
}

func (c *topCmd) Run(ctx context.Context, s streams) error {
	command := top.Command{
		Nodes:  c.config(),
		Rule:   c.Rule,
		Filter: c.Filter,
		Offset: c.Offset,
		Keys:   c.Keys,
		JSON:   c.JSON,
	}
	return command.Run(ctx, s.out, s.err)
}

type resetCmd struct {
	Rule       string          `arg:"" help:"The rule's name."`
	Attributes []cli.Sensitive `arg:"" optional:"" sep:"none" name:"name=value" help:"The key: real values, or as mete top shows them."`
	adminFlags
}

func (c *resetCmd) Run(ctx context.Context, s streams) error {
	command := reset.Command{Nodes: c.config(), Rule: c.Rule, Attributes: c.Attributes}
	return command.Run(ctx, s.out, s.err)
}

type usageCmd struct {
	Rule       string          `arg:"" help:"The rule's name."`
	Attributes []cli.Sensitive `arg:"" optional:"" sep:"none" name:"name=value" help:"One key. The default is every key of a rule with record."`
	Period     string          `placeholder:"YYYY-MM[-DD]" help:"The periods that start in this month, or on this day. The default is the current ones."`
	Format     string          `enum:"csv,json" default:"csv" help:"csv, or json for an object on each line."`
	adminFlags
}

func (c *usageCmd) Run(ctx context.Context, s streams) error {
	command := usage.Command{
		Nodes:      c.config(),
		Rule:       c.Rule,
		Attributes: c.Attributes,
		Period:     c.Period,
		JSON:       c.Format == "json",
	}
	return command.Run(ctx, s.out, s.err)
}

// A grant's id and units have no variables: one left set would swallow later grants, or size them.
type grantCmd struct {
	Rule       string          `arg:"" help:"The rule's name."`
	Attributes []cli.Sensitive `arg:"" optional:"" sep:"none" name:"name=value" help:"The key: real values, or as mete top shows them."`
	Units      string          `required:"" env:"-" placeholder:"N" help:"How many units to add. Under a dollar rule, an amount with its dollar sign, in single quotes."`
	ID         string          `env:"-" placeholder:"ID" help:"Names the grant, so that a repeat changes nothing. The default is a random one."`
	adminFlags
}

func (c *grantCmd) Run(ctx context.Context, s streams) error {
	command := grant.Command{Nodes: c.config(), Rule: c.Rule, Attributes: c.Attributes, Units: c.Units, ID: c.ID}
	return command.Run(ctx, s.out, s.err)
}

// adminFlags name the admin ports that a command calls.
type adminFlags struct {
	Admin      []cli.Sensitive `default:"127.0.0.1:8421" placeholder:"ADDRESS" help:"Each node's admin port, as HOST:PORT or https://HOST:PORT; repeat it, or use commas. The default is 127.0.0.1:8421."`
	AdminToken access.Token    `placeholder:"SECRET" help:"The nodes' admin token."`
	TLSCA      string          `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's. With it, HOST:PORT means HTTPS."`
	Timeout    time.Duration   `default:"5s" help:"How long to wait for the nodes."`
}

func (f *adminFlags) config() client.Config {
	return client.Config{Addresses: f.Admin, Token: f.AdminToken, CAFile: f.TLSCA, Timeout: f.Timeout}
}
