package logs

import (
	"context"
	"io"
	"path/filepath"
	"time"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/logs/suggest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// Suggest is mete suggest.
type Suggest struct {
	Source     Source
	Key        []string // the parts of the key, such as ip or header:NAME
	Attributes string   // a rule file whose attributes Key may name, if any
	Short      time.Duration
	Long       time.Duration // 0 lets the logs choose
	MaxMemory  int64
}

// known returns the rules whose attributes the key may name. Their paths are
// absolute, so that the suggestion can be saved anywhere.
func (c Suggest) known() (rules.Set, error) {
	if c.Attributes == "" {
		return rules.Set{}, nil
	}
	path, err := filepath.Abs(c.Attributes)
	if err != nil {
		return rules.Set{}, err
	}
	file, err := rulefile.Read(path)
	if err != nil {
		return rules.Set{}, err
	}
	return file.Set, nil
}

// Run prints a rule file that fits the logs.
func (c Suggest) Run(ctx context.Context, stdout, stderr io.Writer) error {
	known, err := c.known()
	if err != nil {
		return err
	}
	key, err := suggest.ParseKey(c.Key, known)
	if err != nil {
		return cli.Usagef("--key: %w", err)
	}
	stream, err := c.Source.open(ctx, key.Headers(), stderr)
	if err != nil {
		return err
	}
	defer stream.Close()
	options := suggest.Options{Key: key, Short: c.Short, Long: c.Long, MaxMemory: c.MaxMemory}
	suggestion, err := suggest.Run(ctx, stream, options)
	if err != nil {
		return err
	}
	_, err = io.WriteString(stdout, suggestion.File())
	return err
}
