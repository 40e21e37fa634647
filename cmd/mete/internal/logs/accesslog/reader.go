package accesslog

import (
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
	parser   *parser
	packer   packer
	progress io.Writer
}

// source is a log, and how far it has been read.
type source struct {
	Log
	index    int
	regular  bool   // a file that can be read twice
	lines    *lines // nil until it is opened
	reached  int64  // the earliest time in its last batch
	readable bool
	fault    error // why the first line that was not a request could not be read
	ended    bool
}

func newReader(logs []Log, options Options) (*reader, error) {
	p, err := newParser(options)
	if err != nil {
		return nil, err
	}
	r := &reader{parser: p, progress: options.Progress}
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

func (r *reader) run(ctx context.Context, out chan<- *batch) {
	defer close(out)
	defer func() {
		for _, s := range r.sources {
			s.lines.close()
		}
	}()
	for _, s := range r.sources {
		if s.regular && len(r.sources) > 1 && ctx.Err() == nil {
			r.probe(s)
		}
	}
	for len(r.sources) > 0 && ctx.Err() == nil {
		i := r.furthestBehind()
		s := r.sources[i]
		b := r.read(s, r.progress)
		if s.ended {
			s.lines.close()
			r.sources = slices.Delete(r.sources, i, i+1)
		}
		failed := b.err != nil
		select {
		case out <- b:
		case <-ctx.Done():
		}
		if failed {
			return
		}
	}
}

// probe finds when a file begins. Its faults are met again when it is read.
func (r *reader) probe(s *source) {
	trial := *s
	const mostBatches = 4
	for range mostBatches {
		r.read(&trial, nil)
		if trial.readable || trial.ended {
			break
		}
	}
	trial.lines.close()
	s.reached = trial.reached
}

func (r *reader) furthestBehind() (index int) {
	for i, s := range r.sources {
		if s.reached < r.sources[index].reached {
			index = i
		}
	}
	return index
}

// read returns the next batch of s. It waits for input at most once, so that no
// request is kept back while a pipe is silent.
func (r *reader) read(s *source, progress io.Writer) *batch {
	var err error
	if s.lines == nil {
		s.lines, err = openLines(s.Log, progress)
	}
	if err == nil {
		err = s.lines.fill()
	}
	var unreadable Faults
	if err == nil {
		unreadable = r.parseLines(s)
	}
	b := r.packer.finish(s.index)
	b.unreadable = unreadable
	if len(b.turns) > 0 {
		s.reached = b.turns[0].unixMicro()
		s.readable = true
	}
	if err != nil {
		s.ended = true
		b.note, b.err = s.end(err)
	}
	return b
}

func (r *reader) parseLines(s *source) (unreadable Faults) {
	for range maxBatch {
		line, ok := s.lines.next()
		if !ok {
			break
		}
		err := r.parser.parse(line)
		if err == nil {
			r.packer.add(s.lines.number, &r.parser.entry)
			continue
		}
		if errors.Is(err, errBlank) {
			continue
		}
		if s.fault == nil {
			s.fault = fmt.Errorf("line %d: %w", s.lines.number, err)
		}
		if !errors.Is(err, errOther) {
			unreadable.Add(s.Name, s.lines.number, err)
		}
	}
	return unreadable
}

// end judges a log whose reading ended with err.
func (s *source) end(err error) (note string, _ error) {
	cut := errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case cut && s.readable:
		const format = "%s: the compressed data is cut short; only its first %d lines were read."
		return fmt.Sprintf(format, s.Name, s.lines.number), nil
	case cut:
		return "", fmt.Errorf("%s has no readable line; the compressed data is cut short", s.Name)
	case !errors.Is(err, io.EOF):
		return "", fmt.Errorf("%s: %w", s.Name, err)
	case !s.readable && s.fault != nil:
		return "", fmt.Errorf("%s has no readable line; %w", s.Name, s.fault)
	}
	return "", nil
}
