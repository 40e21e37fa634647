package accesslog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// reader turns logs into batches. It always reads on in the log that is furthest
// behind, so logs are open only while their times overlap, in whatever order given.
type reader struct {
	sources  []*source
	workers  workers
	progress io.Writer
	notes    []string
}

// source is a log, and how far it has been read.
type source struct {
	Log
	index    int
	regular  bool  // a file that can be read twice
	feed     *feed // nil until it is opened
	reached  int64 // the earliest time in its last batch
	readable bool
	fault    error // the first of its batches'
}

// The batches that are read ahead are shared among the logs, since all may be open at once.
const (
	sharedAhead = 32
	leastAhead  = 2
)

func newReader(logs []Log, options Options) (*reader, error) {
	idle, err := newWorkers(options)
	if err != nil {
		return nil, err
	}
	r := &reader{workers: idle, progress: options.Progress}
	for i, log := range logs {
		s := &source{Log: log, index: i}
		if log.Reader == nil {
			info, err := os.Stat(log.Name)
			if err != nil {
				return nil, err
			}
			if info.IsDir() {
				return nil, fmt.Errorf("%s is a directory; name the logs in it", log.Name)
			}
			s.regular = info.Mode().IsRegular()
		}
		r.sources = append(r.sources, s)
	}
	return r, nil
}

// probe finds when each file begins, if there is a choice of logs.
func (r *reader) probe(ctx context.Context) {
	for _, s := range r.sources {
		if s.regular && len(r.sources) > 1 && ctx.Err() == nil {
			s.reached = r.beginning(ctx, *s)
		}
	}
}

// beginning reads the start of a file. Its faults are met again when it is read.
func (r *reader) beginning(ctx context.Context, trial source) (unixMicro int64) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	trial.feed = startFeed(ctx, &trial, r.workers, 0, nil)
	const mostBatches = 4
	for range mostBatches {
		_, err := trial.next(ctx)
		if trial.readable || err != nil {
			break
		}
	}
	return trial.reached
}

// next returns the next batch. The error is io.EOF after the last.
func (r *reader) next(ctx context.Context) (*batch, error) {
	for len(r.sources) > 0 {
		i := r.furthestBehind()
		s := r.sources[i]
		if s.feed == nil {
			ahead := max(sharedAhead/len(r.sources), leastAhead)
			s.feed = startFeed(ctx, s, r.workers, ahead, r.progress)
		}
		b, err := s.next(ctx)
		if err == nil {
			r.noteZone(b)
			return b, nil
		}
		if errors.Is(err, ctx.Err()) {
			return nil, err
		}
		note, err := s.end(err)
		if err != nil {
			return nil, err
		}
		if note != "" {
			r.notes = append(r.notes, note)
		}
		r.sources = slices.Delete(r.sources, i, i+1)
	}
	return nil, io.EOF
}

const zoneNote = "HAProxy's times name no zone, so they were read in this machine's; set TZ if HAProxy's differs."

func (r *reader) noteZone(b *batch) {
	if b.zoneAssumed && !slices.Contains(r.notes, zoneNote) {
		r.notes = append(r.notes, zoneNote)
	}
}

func (r *reader) furthestBehind() (index int) {
	for i, s := range r.sources {
		if s.reached < r.sources[index].reached {
			index = i
		}
	}
	return index
}

// next returns the feed's next batch, and notes what it tells of the log.
func (s *source) next(ctx context.Context) (*batch, error) {
	b, err := s.feed.next(ctx)
	if err != nil {
		return nil, err
	}
	s.fault = cmp.Or(s.fault, b.fault)
	if len(b.turns) > 0 {
		s.reached = b.turns[0].unixMicro()
		s.readable = true
	}
	return b, nil
}

// end judges a log whose reading ended with err.
func (s *source) end(err error) (note string, _ error) {
	cut := errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case cut && s.readable:
		const format = "%s: the compressed data is cut short; only its first %d lines were read."
		return fmt.Sprintf(format, s.Name, s.feed.lineCount), nil
	case cut:
		return "", fmt.Errorf("%s has no readable line; the compressed data is cut short", s.Name)
	case !errors.Is(err, io.EOF):
		return "", fmt.Errorf("%s: %w", s.Name, err)
	case !s.readable && s.fault != nil:
		return "", fmt.Errorf("%s has no readable line; %w", s.Name, s.fault)
	}
	return "", nil
}
