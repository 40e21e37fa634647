package main

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
)

// logFlags name the logs that a command reads.
type logFlags struct {
	Field map[string]string `mapsep:"," placeholder:"FIELD=NAME" help:"Where JSON logs have a field, as in client=peer.ip. The fields are time, start, duration, duration_ms, client, method, target, request, host, status and header.NAME."`
	Logs  []string          `arg:"" name:"log" default:"-" sep:"none" help:"Access logs or JSON Lines, plain or in gzip, in any order. None, or -, is standard input."`
}

// open starts to read the logs, keeping the headers named.
func (f *logFlags) open(ctx context.Context, s streams, headers []string) (*accesslog.Stream, error) {
	if err := accesslog.CheckFields(f.Field); err != nil {
		return nil, usagef("--field: %w", err)
	}
	logs := make([]accesslog.Log, len(f.Logs))
	for i, path := range f.Logs {
		if logs[i].Name = path; path != "-" {
			continue
		}
		if slices.Contains(f.Logs[:i], path) {
			return nil, usagef("standard input can be read only once")
		}
		logs[i] = accesslog.Log{Name: "standard input", Reader: s.in}
	}
	options := accesslog.Options{Headers: headers, Fields: f.Field}
	if isTerminal(s.err) {
		options.Progress = &progress{from: time.Now().Add(time.Second), bar: progressbar.NewOptions64(f.size(),
			progressbar.OptionSetWriter(s.err), progressbar.OptionShowBytes(true), progressbar.OptionClearOnFinish(),
			progressbar.OptionThrottle(200*time.Millisecond), progressbar.OptionSetSpinnerChangeInterval(0))}
	}
	return accesslog.Open(ctx, logs, options)
}

// progress keeps a bar out of short runs.
type progress struct {
	bar     *progressbar.ProgressBar
	from    time.Time
	unshown int
	shown   atomic.Bool
}

func (p *progress) Write(b []byte) (int, error) {
	if p.unshown += len(b); time.Now().After(p.from) {
		p.shown.Store(true)
		_ = p.bar.Add(p.unshown) // a log that grows overfills the bar, and is still read
		p.unshown = 0
	}
	return len(b), nil
}

func (p *progress) Close() error {
	if !p.shown.Load() {
		return nil
	}
	return errors.Join(p.bar.Exit(), p.bar.Clear())
}

// size returns the bytes in the logs, or -1 if one is not a file.
func (f *logFlags) size() (total int64) {
	for _, path := range f.Logs {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			return -1
		}
		total += info.Size()
	}
	return total
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
