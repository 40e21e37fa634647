package accesslog

import (
	"context"
	"fmt"
	"io"
)

// A feed reads one log ahead of its use, and has the workers parse it.
type feed struct {
	coming chan promise // in the order of the lines

	// These are set before coming is closed.
	err       error // why the reading ended; io.EOF after the last line
	lineCount int
}

// startFeed keeps up to ahead batches waiting, until the log or the context ends.
func startFeed(ctx context.Context, s *source, idle workers, ahead int, progress io.Writer) *feed {
	f := &feed{coming: make(chan promise, ahead)}
	go func() {
		defer close(f.coming)
		f.err = f.run(ctx, s, idle, progress)
	}()
	return f
}

func (f *feed) run(ctx context.Context, s *source, idle workers, progress io.Writer) error {
	l, err := openLines(s.Log, progress)
	defer l.close()
	if err != nil {
		return err
	}
	var ahead unwrapper // knows what the lines so far leave to the next
	for ctx.Err() == nil {
		// A chunk is handed over before the next read, so that no request is kept
		// back while a pipe is silent.
		if err := l.fill(); err != nil {
			if ahead.unfinished() {
				f.send(ctx, faultAt(s, l.number, errUnfinished))
			}
			return err
		}
		c := l.next(maxBatch)
		c.memory = ahead.fork()
		parsed := idle.parse(s, c)
		ahead.skim(c.text)
		f.lineCount = l.number
		f.send(ctx, parsed)
	}
	return ctx.Err()
}

func (f *feed) send(ctx context.Context, parsed promise) {
	select {
	case f.coming <- parsed:
	case <-ctx.Done():
	}
}

// faultAt promises a batch with only one unreadable line.
func faultAt(s *source, line int, err error) promise {
	b := &batch{log: s.index, fault: fmt.Errorf("line %d: %w", line, err)}
	b.unreadable.Add(s.Name, line, err)
	parsed := make(promise, 1)
	parsed <- b
	return parsed
}

// next returns the next batch, or else why there is none. Once the context has
// ended, it returns only those that were waiting.
func (f *feed) next(ctx context.Context) (*batch, error) {
	for {
		select {
		case parsed, open := <-f.coming:
			if !open {
				return nil, f.err
			}
			return <-parsed, nil
		case <-ctx.Done():
			if len(f.coming) == 0 {
				return nil, ctx.Err()
			}
		}
	}
}
