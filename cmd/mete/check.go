package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/explain"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

type checkCmd struct {
	File  string `arg:"" help:"The rule file, or a folder of envoyproxy/ratelimit's config files."`
	Nodes *int64 `placeholder:"N" help:"Also give each rule's worst case over so many nodes on one Redis, and in an outage."`

	Folder folderFlags `embed:""`
}

func (c *checkCmd) Validate() error {
	if c.Nodes == nil {
		return nil
	}
	return checkNodes(*c.Nodes)
}

func (c *checkCmd) Run(s streams) error {
	if isFolder(c.File) {
		return c.checkFolder(s)
	}
	file, err := readRuleFile(c.File, s.err)
	if err != nil {
		return err
	}
	read, err := readSources(file)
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
	if err := explain.Write(s.out, file.Set, time.Now(), nodes); err != nil {
		return err
	}
	if err := explain.WritePrices(s.out, file.Set); err != nil {
		return err
	}
	return explain.WriteAttributes(s.out, file.Set, read)
}

// readSources reads the files that the rules name, and calls no URL.
func readSources(file *rulefile.File) ([]core.SourceStats, error) {
	memory, err := mete.NewMemory()
	if err != nil {
		return nil, err
	}
	engine, err := rules.New(file.Set, memory, core.WithFilesOnly())
	if err != nil {
		return nil, file.Locate(err)
	}
	defer engine.Close()
	return (*core.Engine)(engine).SourceStats(), file.Locate(readKeys(file.Set.JWT))
}

// readKeys reads the keys that verify tokens, if they are in a file.
func readKeys(j *rules.JWT) error {
	if j == nil || j.JWKS == "" || strings.Contains(j.JWKS, "://") {
		return nil
	}
	keys, err := j.Verifier(identity.TokenConfig{JWKS: j.JWKS, Issuer: j.Issuer, Audience: j.Audience})
	if err != nil {
		return &rules.Error{Path: []string{"jwt", "jwks"}, Problem: err.Error(), Fix: "name a file of public keys"}
	}
	keys.Close()
	return nil
}
