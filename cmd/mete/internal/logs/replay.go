package logs

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"io"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/logs/report"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// Replay is mete replay.
type Replay struct {
	Source    Source
	Rules     rules.Set
	RulesPath string // where Rules came from, for the report
	MaxMemory int64
	Against   string // an older rule file to compare with, if any
	Report    string // the page to write, if any
	JSON      bool   // print the summary as JSON
	Decisions bool   // print each answer, and move the summary to stderr
}

// Run replays the logs. If a signal interrupts it, it sums up what it has read, and fails.
func (c Replay) Run(ctx context.Context, stdout, stderr io.Writer) error {
	options, err := c.options(stdout)
	if err != nil {
		return err
	}
	var page *report.File
	if c.Report != "" {
		sources := report.Sources{Rules: c.RulesPath, Against: c.Against, Logs: c.Source.Paths}
		page, err = report.Prepare(c.Report, sources)
		if err != nil {
			return err
		}
	}

	ctx, stop := cli.UntilSignal(ctx)
	defer stop()
	stream, err := c.Source.open(ctx, replay.Headers(c.Rules, options), stderr)
	if err != nil {
		return err
	}
	defer stream.Close()
	summary, err := replay.Run(ctx, c.Rules, stream, options)
	if err != nil {
		return err
	}

	summaryTo := stdout
	if c.Decisions {
		summaryTo = stderr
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

func (c Replay) options(stdout io.Writer) (replay.Options, error) {
	options := replay.Options{MaxMemory: c.MaxMemory, Charts: c.Report != ""}
	if c.Decisions {
		options.Decisions = stdout
	}
	if c.Against != "" {
		old, err := rulefile.Read(c.Against)
		if err != nil {
			return options, err
		}
		options.Against = &old.Set
	}
	return options, nil
}

func (c Replay) print(w io.Writer, summary *replay.Summary) error {
	if c.JSON {
		return jsonout.Write(w, summary, jsontext.WithIndent("  "))
	}
	_, err := io.WriteString(w, summary.String())
	return err
}
