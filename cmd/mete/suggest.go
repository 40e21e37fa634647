package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/suggest"
	"github.com/mete/mete/internal/text/notation"
)

type suggestCmd struct {
	logFlags
	Key       []string    `default:"ip" placeholder:"ATTRIBUTE" help:"What gets a budget each: ip (the default), host, method, path, header:NAME, query:NAME, cookie:NAME or an attribute of JSON Lines. Several, as in ip,path, make one key."`
	Short     limitPeriod `default:"10s" help:"The period of the limit on bursts."`
	Long      limitPeriod `placeholder:"PERIOD" help:"The period of the sustained limit. The default is the longest of 24h, 1h and 1m that the logs cover twice."`
	MaxMemory byteSize    `default:"256MiB" help:"The memory budget for keys and their requests. Past it, the command fails."`
}

func (c *suggestCmd) Validate() error {
	if c.Long != 0 && c.Long <= c.Short {
		return errors.New("--long must be longer than --short")
	}
	return nil
}

func (c *suggestCmd) Run(ctx context.Context, s streams) error {
	key, err := suggest.ParseKey(c.Key)
	if err != nil {
		return usagef("--key: %w", err)
	}
	stream, err := c.open(ctx, s, key.Headers())
	if err != nil {
		return err
	}
	defer stream.Close()
	suggestion, err := suggest.Run(ctx, stream, suggest.Options{
		Key: key, Short: time.Duration(c.Short), Long: time.Duration(c.Long), MaxMemory: int64(c.MaxMemory),
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(s.out, suggestion.File())
	return err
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
