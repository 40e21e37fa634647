// Package logs has the commands that read logged traffic: mete replay and mete suggest.
package logs

import (
	"context"
	"io"
	"os"
	"slices"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/progress"
)

const stdinPath = "-"

// Source names the logs that a command reads.
type Source struct {
	Paths  []string          // "-" is Stdin
	Fields map[string]string // where JSON logs have each field
	Stdin  io.Reader
}

// open starts to read the logs, keeping the headers named. It shows its
// progress if stderr is a terminal.
func (s Source) open(ctx context.Context, headers []string, stderr io.Writer) (*accesslog.Stream, error) {
	if err := accesslog.CheckFields(s.Fields); err != nil {
		return nil, cli.Usagef("--field: %w", err)
	}
	var logs []accesslog.Log
	for i, path := range s.Paths {
		switch {
		case path != stdinPath:
			logs = append(logs, accesslog.Log{Name: path})
		case slices.Contains(s.Paths[:i], stdinPath):
			return nil, cli.Usagef("standard input can be read only once")
		default:
			logs = append(logs, accesslog.Log{Name: "standard input", Reader: s.Stdin})
		}
	}
	options := accesslog.Options{Headers: headers, Fields: s.Fields}
	if progress.IsTerminal(stderr) {
		options.Progress = progress.Bytes(stderr, s.size())
	}
	return accesslog.Open(ctx, logs, options)
}

// size returns the bytes in the logs, or progress.Unknown if one is not a file.
func (s Source) size() int64 {
	var total int64
	for _, path := range s.Paths {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return progress.Unknown
		}
		total += info.Size()
	}
	return total
}
