package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/ratelimit"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
)

type ratelimitCmd struct {
	Algorithm mete.Algorithm `default:"fixed-window" help:"How every limit counts, such as sliding-window."`
	Store     cli.Sensitive  `placeholder:"URL" help:"Where usage is kept, in place of the REDIS_ variables: memory, or a Redis URL."`
	memoryFlag
	processFlags
}

func (c *ratelimitCmd) Run(ctx context.Context, s streams) error {
	variables, err := settings.Read(os.LookupEnv)
	if err != nil {
		return err
	}
	config := c.config()
	config.MaxMemory = int64(c.MaxMemory)
	config.Store = c.Store
	return ratelimit.Run(ctx, variables, c.Algorithm, config, s.err)
}

// commandLine returns the arguments to run. A binary called ratelimit runs that command.
func commandLine(argv []string) []string {
	program := strings.TrimSuffix(filepath.Base(argv[0]), ".exe")
	if program == "ratelimit" {
		return slices.Concat([]string{program}, argv[1:])
	}
	return argv[1:]
}
