package main

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/logs/report"
	"github.com/mete/mete/rulefile"
)

type replayCmd struct {
	engineFlags
	Against   string `placeholder:"FILE" help:"An older rule file. Shows who is newly refused or freed."`
	Report    string `placeholder:"FILE.html" help:"Also write the summary as one page, with charts."`
	JSON      bool   `name:"json" help:"Print the summary as JSON."`
	Decisions bool   `help:"Print each request's answer as JSON Lines, and the summary on standard error."`
	logFlags
}

func (c *replayCmd) Run(ctx context.Context, s streams) error {
	file, err := readRuleFile(c.Rules, s.err)
	if err != nil {
		return err
	}
	options, summaryTo := replay.Options{MaxMemory: int64(c.MaxMemory)}, s.out
	if c.Decisions {
		options.Decisions, summaryTo = s.out, s.err
	}
	if c.Against != "" {
		old, err := rulefile.Read(c.Against)
		if err != nil {
			return err
		}
		options.Against = &old.Set
	}
	var page *report.File
	if c.Report != "" {
		if page, err = report.Prepare(c.Report, report.Sources{Rules: c.Rules, Against: c.Against, Logs: c.Logs}); err != nil {
			return err
		}
		options.Charts = true
	}

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	stream, err := c.open(ctx, s, replay.Headers(file.Set, options))
	if err != nil {
		return err
	}
	defer stream.Close()
	summary, err := replay.Run(ctx, file.Set, stream, options)
	if err != nil {
		return err
	}
	if err := c.print(summaryTo, summary); err != nil {
		return err
	}
	if page != nil {
		if err := page.Save(summary); err != nil {
			return err
		}
	}
	if summary.Partial {
		return errors.New("interrupted, so the summary is partial")
	}
	return nil
}

func (c *replayCmd) print(w io.Writer, summary *replay.Summary) error {
	if !c.JSON {
		_, err := io.WriteString(w, summary.String())
		return err
	}
	return jsonout.Write(w, summary, jsontext.WithIndent("  "))
}
