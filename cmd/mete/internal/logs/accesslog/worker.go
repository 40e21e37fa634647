package accesslog

import (
	"bytes"
	"errors"
	"fmt"
)

// A chunk is some neighbouring lines of a log, each with its newline.
type chunk struct {
	text      []byte
	firstLine int
	memory    memory // as the lines before left it
}

// A worker parses one chunk at a time. Its batch depends on that chunk alone, so
// it does not matter which worker gets which.
type worker struct {
	parser *parser
	packer packer
	chunk  chunk
}

// workers holds those that are idle.
type workers chan *worker

// workerCount is enough to keep ahead of the one goroutine that decides requests.
const workerCount = 8

func newWorkers(options Options) (workers, error) {
	idle := make(workers, workerCount)
	for range workerCount {
		p, err := newParser(options)
		if err != nil {
			return nil, err
		}
		idle <- &worker{parser: p}
	}
	return idle, nil
}

// A promise delivers one batch, without waiting for input.
type promise chan *batch

// parse waits for an idle worker, and starts it on a copy of c.
func (idle workers) parse(s *source, c chunk) promise {
	w := <-idle
	c.text = append(w.chunk.text[:0], c.text...)
	w.chunk = c
	parsed := make(promise, 1)
	go func() {
		parsed <- w.parse(s.Name, s.index)
		idle <- w
	}()
	return parsed
}

func (w *worker) parse(name string, log int) *batch {
	var unreadable Faults
	var fault error
	w.parser.memory = w.chunk.memory
	w.parser.zoneAssumed = false
	number := w.chunk.firstLine - 1
	for line := range bytes.Lines(w.chunk.text) {
		number++
		err := w.parser.parse(line[:len(line)-len("\n")])
		if err == nil {
			w.packer.add(number, &w.parser.entry)
			continue
		}
		if errors.Is(err, errBlank) {
			continue
		}
		if fault == nil {
			fault = fmt.Errorf("line %d: %w", number, err)
		}
		if !errors.Is(err, errOther) {
			unreadable.Add(name, number, err)
		}
	}
	b := w.packer.finish(log)
	b.unreadable = unreadable
	b.fault = fault
	b.zoneAssumed = w.parser.zoneAssumed
	return b
}
