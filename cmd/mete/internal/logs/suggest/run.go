package suggest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/words"
)

// Run reads the stream, which must keep [Key.Headers], and suggests limits.
func Run(ctx context.Context, stream *accesslog.Stream, o Options) (*Suggestion, error) {
	t, err := readTraffic(ctx, stream, o)
	if err != nil {
		return nil, err
	}
	if err := t.check(); err != nil {
		return nil, err
	}
	o.Key = t.keyer.Key
	s, err := suggestFor(ctx, t.histories, o)
	if err != nil {
		return nil, err
	}
	if 2*t.wholeSeconds > t.requests { // a few of a finer log's fall on a second by chance
		s.note("Timestamps are whole seconds, which exaggerates bursts: a second's requests seem to come at once, " +
			"so the burst limits may be higher than they need be.")
	}
	if t.keyless > 0 {
		s.note("Left out: %s without the whole key.", words.Plural(t.keyless, "request"))
	}
	s.noteFaults("unreadable line", stream.Unreadable())
	s.noteFaults("too-late line", stream.Late())
	s.noteFaults("invalid request", t.invalid)
	s.notes = append(s.notes, stream.Notes()...)
	return s, nil
}

// traffic is what the logs hold.
type traffic struct {
	*histories
	keyer        *keyer
	invalid      accesslog.Faults
	keyless      int64 // requests without the whole key
	wholeSeconds int64 // requests whose time has no fraction
}

func readTraffic(ctx context.Context, stream *accesslog.Stream, o Options) (*traffic, error) {
	keyer, err := newKeyer(o.Key)
	if err != nil {
		return nil, err
	}
	defer keyer.engine.Close()
	t := &traffic{keyer: keyer, histories: &histories{byKey: map[mete.Key]*history{}, budget: o.MaxMemory}}
	for logged := range stream.All() {
		if logged.Take != nil && logged.Take.Peek { // it charges nothing
			continue
		}
		key, cost, hasKey, err := keyer.of(ctx, logged)
		if err != nil {
			t.invalid.Add(stream.Names()[logged.Log], logged.Line, err)
			continue
		}
		if !hasKey {
			t.keyless++
			continue
		}
		if logged.Has&accesslog.WholeSeconds != 0 {
			t.wholeSeconds++
		}
		if err := t.add(key, logged.UnixMicro, cost); err != nil {
			return nil, err
		}
	}
	return t, stream.Err()
}

// check says why nothing can be learnt, if so.
func (t *traffic) check() error {
	valid := t.requests + t.keyless
	switch {
	case valid == 0 && t.invalid.Count > 0:
		return fmt.Errorf("no request is valid; %s", t.invalid.First[0])
	case valid == 0:
		return errors.New("no requests to learn from: the input is empty")
	case len(t.keyer.unseen) > 0:
		missing := t.keyer.describe(t.keyer.unseen[0])
		return fmt.Errorf("no request in the logs has %s; choose another --key, or log it", missing)
	case t.requests == 0:
		return fmt.Errorf("no request in the logs has the whole key: %s", strings.Join(t.keyer.names, " and "))
	}
	return nil
}

func (s *Suggestion) noteFaults(noun string, f accesslog.Faults) {
	if f.Count > 0 {
		s.note("Left out: %s, the first at %s", words.Plural(f.Count, noun), f.First[0])
	}
}
