package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/explain"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/folder"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/text/hint"
)

// folderFlags are the settings of mete ratelimit that decide whether a folder is valid.
type folderFlags struct {
	IgnoreDotFiles bool `env:"RUNTIME_IGNOREDOTFILES" help:"In a folder, skip names that start with a dot."`
	MergeDomains   bool `env:"MERGE_DOMAIN_CONFIG" help:"In a folder, let several files have one domain."`
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (c *checkCmd) checkFolder(s streams) error {
	if c.Nodes != nil {
		return errors.New("--nodes is for a rule file, not a folder")
	}
	configs, warnings, err := folder.Folder{Path: c.File, IgnoreDotFiles: c.Folder.IgnoreDotFiles}.Read()
	printTreeWarnings(s.err, warnings)
	if err != nil {
		return err
	}
	if len(configs) == 0 {
		return fmt.Errorf("%s has no config files", c.File)
	}
	t, err := tree.Build(configs, c.Folder.MergeDomains)
	if err != nil {
		return err
	}
	printTreeWarnings(s.err, t.Warnings())
	fmt.Fprintf(s.out, "%s is valid: %s in %s.\n", c.File,
		english.Plural(len(t.Leaves()), "limit", ""), english.Plural(len(t.Domains()), "domain", ""))
	return explain.WriteTree(s.out, t)
}

func printTreeWarnings(w io.Writer, warnings []tree.Problem) {
	for _, warning := range warnings {
		fmt.Fprintf(w, "%s: warning: %s\n", tree.Place(warning.Source, warning.Line), hint.Printable(warning.Text))
	}
}
