// Package replay runs logged traffic through rules, on the log's own clock.
package replay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/rules"
)

// Options are the settings of a [Run].
type Options struct {
	// MaxMemory is the budget in bytes of each set's store.
	MaxMemory int64
	// Decisions, if set, gets each request's answer as a line of JSON.
	Decisions io.Writer
	// Against, if set, is older rules to compare verdicts with.
	Against *rules.Set
	// Charts asks for timelines and the spread of peaks.
	Charts bool
}

// Headers returns the headers that the stream of a [Run] must keep.
func Headers(set rules.Set, options Options) []string {
	names := NewFiller(set).Headers()
	if options.Against != nil {
		names = append(names, NewFiller(*options.Against).Headers()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// How many keys or paths a rule keeps, how many all rules share, and how many
// each has at the least. Finding peaks takes twice as many.
const (
	mostRoom   = 1 << 16
	sharedRoom = 1 << 17
	leastRoom  = 1 << 10
)

// replayer is the state of one run.
type replayer struct {
	player      *player
	names       []string
	out         *bufio.Writer // nil without Options.Decisions
	first, last int64
	total       tally
	rules       []ruleTally // as in the set
	invalid     Faults
	comparer    *comparer // nil without Options.Against
}

// Run decides the stream's requests. If the stream is cancelled, the summary is
// partial. Otherwise it is an error if no request can be decided.
func Run(ctx context.Context, set rules.Set, stream *accesslog.Stream, options Options) (*Summary, error) {
	ctx = context.WithoutCancel(ctx) // what has been read is still decided
	var r *replayer                  // made at the first request, whose time starts its clock
	for logged := range stream.All() {
		if r == nil {
			var err error
			r, err = newReplayer(set, stream.Names(), logged.UnixMicro, options)
			if err != nil {
				return nil, err
			}
			defer r.close()
		}
		if err := r.decide(ctx, logged); err != nil {
			return nil, err
		}
	}
	if r != nil && r.out != nil {
		if err := r.out.Flush(); err != nil {
			return nil, err
		}
	}
	partial := errors.Is(stream.Err(), context.Canceled)
	switch {
	case partial && r == nil:
		return &Summary{Partial: true, Rules: []Rule{}, Notes: []string{}, Unreadable: stream.Unreadable()}, nil
	case partial:
	case stream.Err() != nil:
		return nil, stream.Err()
	case r == nil:
		return nil, errors.New("no requests to replay: the input is empty")
	case r.total.Requests == 0:
		return nil, fmt.Errorf("no request could be decided; %s", r.invalid.First[0])
	}
	return r.summary(stream, partial), nil
}

func newReplayer(set rules.Set, names []string, first int64, options Options) (*replayer, error) {
	r := &replayer{names: names, first: first, rules: make([]ruleTally, len(set.Rules))}
	var err error
	r.player, err = newPlayer(set, time.UnixMicro(first), options.MaxMemory)
	if err != nil {
		return nil, err
	}
	if options.Against != nil {
		r.comparer, err = newComparer(*options.Against, time.UnixMicro(first), options.MaxMemory)
		if err != nil {
			r.close()
			return nil, err
		}
	}
	if options.Decisions != nil {
		r.out = bufio.NewWriterSize(options.Decisions, 64<<10)
	}
	if options.Charts {
		r.total.history = newHistory()
	}
	room := min(max(sharedRoom/max(len(set.Rules), 1), leastRoom), mostRoom)
	for i := range r.rules {
		t := &r.rules[i]
		t.keys.room = room
		t.paths.room = room
		t.tenants = newTenantTally(&set.Rules[i], room)
		if options.Charts {
			t.history = newHistory()
		}
		if options.Charts && !set.Rules[i].Unlimited {
			t.peaks = newPeakFinder(&set.Rules[i], 2*room)
		}
	}
	return r, nil
}

// close stops following the lookups' files.
func (r *replayer) close() {
	r.player.engine.Close()
	if r.comparer != nil {
		r.comparer.player.engine.Close()
	}
}

// decide counts one request. A bad one is no error.
func (r *replayer) decide(ctx context.Context, logged *accesslog.Request) error {
	r.last = logged.UnixMicro
	result, err := r.player.decide(ctx, logged)
	if errors.Is(err, mete.ErrInvalid) {
		r.invalid.Add(r.names[logged.Log], logged.Line, err)
		result, err = nil, nil
	}
	if err == nil && r.comparer != nil {
		err = r.comparer.add(ctx, logged, result)
	}
	if err != nil {
		return fmt.Errorf("%s, line %d: %w", r.names[logged.Log], logged.Line, err)
	}
	if result == nil {
		return nil
	}
	r.count(result, logged)
	if r.out == nil {
		return nil
	}
	return r.writeDecision(result, logged)
}

// writeDecision writes the API's answer as a line, with its place in the logs.
func (r *replayer) writeDecision(result *rules.Result, logged *accesslog.Request) error {
	b := append(r.out.AvailableBuffer(), `{"line":`...)
	b = strconv.AppendInt(b, int64(logged.Line), 10)
	if len(r.names) > 1 {
		b = append(b, `,"file":`...)
		b = wire.AppendString(b, r.names[logged.Log])
	}
	b = append(b, ',')
	b = wire.AppendAnswer(b, result)
	b = append(b, "}\n"...)
	_, err := r.out.Write(b)
	return err
}

func (r *replayer) count(result *rules.Result, logged *accesslog.Request) {
	r.total.add(&result.Decision, result, logged.UnixMicro)
	for _, gap := range r.player.gaps() {
		r.rules[gap.Index].gaps.add(gap)
	}
	for i := range result.Limits {
		a := &result.Limits[i]
		r.rules[a.Index].count(a, result, logged)
	}
}
