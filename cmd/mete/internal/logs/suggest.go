package logs

import (
	"context"
	"io"
	"time"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/logs/suggest"
)

// Suggest is mete suggest.
type Suggest struct {
	Source    Source
	Key       []string // the parts of the key, such as ip or header:NAME
	Short     time.Duration
	Long      time.Duration // 0 lets the logs choose
	MaxMemory int64
}

// Run prints a rule file that fits the logs.
func (c Suggest) Run(ctx context.Context, stdout, stderr io.Writer) error {
	key, err := suggest.ParseKey(c.Key)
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
