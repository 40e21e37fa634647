package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs"
	"github.com/mete/mete/internal/text/notation"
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
	command := logs.Replay{
		Source:    c.source(s),
		Rules:     file.Set,
		RulesPath: c.Rules,
		MaxMemory: int64(c.MaxMemory),
		Against:   c.Against,
		Report:    c.Report,
		JSON:      c.JSON,
		Decisions: c.Decisions,
	}
	return command.Run(ctx, s.out, s.err)
}

type suggestCmd struct {
	logFlags
	Key        []string    `default:"ip" placeholder:"ATTRIBUTE" help:"What gets a budget each: ip (the default), host, method, path, header:NAME, query:NAME, cookie:NAME or an attribute of JSON Lines. Several, as in ip,path, make one key."`
	Attributes string      `placeholder:"FILE" help:"A rule file whose attributes --key may name, such as the tenant that a lookup in a file gives."`
	Short      limitPeriod `default:"10s" help:"The period of the limit on bursts."`
	Long       limitPeriod `placeholder:"PERIOD" help:"The period of the sustained limit. The default is the longest of 24h, 1h and 1m that the logs cover twice."`
	MaxMemory  byteSize    `default:"256MiB" help:"The memory budget for keys and their requests. Past it, the command fails."`
}

func (c *suggestCmd) Validate() error {
	if c.Long != 0 && c.Long <= c.Short {
		return errors.New("--long must be longer than --short")
	}
	return nil
}

func (c *suggestCmd) Run(ctx context.Context, s streams) error {
	command := logs.Suggest{
		Source:     c.source(s),
		Key:        c.Key,
		Attributes: c.Attributes,
		Short:      time.Duration(c.Short),
		Long:       time.Duration(c.Long),
		MaxMemory:  int64(c.MaxMemory),
	}
	return command.Run(ctx, s.out, s.err)
}

// logFlags name the logs that a command reads.
type logFlags struct {
	Field map[string]string `mapsep:"," placeholder:"FIELD=NAME" help:"Where JSON logs have a field, as in client=peer.ip. The fields are time, start, duration, duration_ms, client, method, target, request, host, status and header.NAME."`
	Logs  []string          `arg:"" name:"log" default:"-" sep:"none" help:"Access logs or JSON Lines, plain or in gzip, in any order. None, or -, is standard input."`
}

func (f *logFlags) source(s streams) logs.Source {
	return logs.Source{Paths: f.Logs, Fields: f.Field, Stdin: s.in}
}

// limitPeriod is a limit's period, written as in a rule file.
type limitPeriod time.Duration

func (p *limitPeriod) UnmarshalText(text []byte) error {
	d, err := notation.ParseDuration(string(text))
	if err == nil {
		err = mete.SlidingWindow(1, d).Err()
	}
	if err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	*p = limitPeriod(d)
	return nil
}
