package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/explain"
)

type checkCmd struct {
	File  string `arg:"" help:"The rule file."`
	Nodes *int64 `placeholder:"N" help:"Also give each rule's worst case over so many nodes on one Redis, and in an outage."`
}

func (c *checkCmd) Validate() error {
	if c.Nodes == nil {
		return nil
	}
	return checkNodes(*c.Nodes)
}

func (c *checkCmd) Run(s streams) error {
	file, err := readRuleFile(c.File, s.err)
	if err != nil {
		return err
	}
	fmt.Fprintf(s.out, "%s is valid: %s.\n", c.File, english.Plural(len(file.Set.Rules), "rule", ""))
	var nodes int64
	if c.Nodes != nil {
		nodes = *c.Nodes
		fmt.Fprintf(s.out, "Fleet figures are worst cases for %s on one Redis, each started with --nodes %d.\n",
			english.Plural(int(nodes), "node", ""), nodes)
	}
	return explain.Write(s.out, file.Set, time.Now(), nodes)
}
