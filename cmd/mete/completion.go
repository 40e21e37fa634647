package main

import (
	"fmt"

	"github.com/mete/mete/cmd/mete/internal/completion"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

func (c *completionCmd) Run(s streams) error {
	_, err := fmt.Fprintln(s.out, completion.SetUp(c.Shell))
	return err
}
