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
	keyer, err := newKeyer(o.Key)
	if err != nil {
		return nil, err
	}
	hs := &histories{byKey: map[mete.Key]*history{}, budget: o.MaxMemory}
	var invalid accesslog.Faults
	var keyless, wholeSeconds int64
	for logged := range stream.All() {
		if logged.Take != nil && logged.Take.Peek { // it charges nothing
			continue
		}
		switch key, cost, ok, err := keyer.of(ctx, logged); {
		case err != nil:
			invalid.Add(stream.Names()[logged.Log], logged.Line, err)
		case !ok:
			keyless++
		default:
			if logged.Has&accesslog.WholeSeconds != 0 {
				wholeSeconds++
			}
			if err := hs.add(key, logged.UnixMicro, cost); err != nil {
				return nil, err
			}
		}
	}
	switch {
	case stream.Err() != nil:
		return nil, stream.Err()
	case hs.requests+keyless == 0 && invalid.Count > 0:
		return nil, fmt.Errorf("no request is valid; %s", invalid.First[0])
	case hs.requests+keyless == 0:
		return nil, errors.New("no requests to learn from: the input is empty")
	case len(keyer.unseen) > 0:
		return nil, fmt.Errorf("no request in the logs has %s; choose another --key, or log it", keyer.describe(keyer.unseen[0]))
	case hs.requests == 0:
		return nil, fmt.Errorf("no request in the logs has the whole key: %s", strings.Join(keyer.names, " and "))
	}

	o.Key = keyer.Key
	s, err := suggestFor(ctx, hs, o)
	if err != nil {
		return nil, err
	}
	if 2*wholeSeconds > hs.requests { // a few of a finer log's fall on a second by chance
		s.note("Timestamps are whole seconds, which exaggerates bursts: a second's requests seem to come at once, so the burst limits may be higher than they need be.")
	}
	if keyless > 0 {
		s.note("Left out: %s without the whole key.", words.Plural(keyless, "request"))
	}
	s.noteFaults("unreadable line", stream.Unreadable())
	s.noteFaults("too-late line", stream.Late())
	s.noteFaults("invalid request", invalid)
	s.notes = append(s.notes, stream.Notes()...)
	return s, nil
}

func (s *Suggestion) noteFaults(noun string, f accesslog.Faults) {
	if f.Count > 0 {
		s.note("Left out: %s, the first at %s", words.Plural(f.Count, noun), f.First[0])
	}
}
