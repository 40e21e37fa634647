package main

import (
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/rulefile"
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
	if c.Nodes == nil {
		return explain.Write(s.out, file.Set, time.Now(), 0)
	}
	fmt.Fprintf(s.out, "Fleet figures are worst cases for %s on one Redis, each started with --nodes %d.\n", english.Plural(int(*c.Nodes), "node", ""), *c.Nodes)
	return explain.Write(s.out, file.Set, time.Now(), *c.Nodes)
}

// readRuleFile is for commands that read a file once. Nodes log its warnings.
func readRuleFile(path string, warnTo io.Writer) (*rulefile.File, error) {
	file, err := rulefile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, w := range file.Warnings() {
		fmt.Fprintln(warnTo, w)
	}
	return file, nil
}
