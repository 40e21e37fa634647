package llm

import (
	"io"
	"net/http"
	"strings"
	"sync"
)

// A Meter is a response's body, which finds the usage in what is read through it.
type Meter struct {
	body          io.ReadCloser
	inputEstimate int64
	remover       *remover // set if mete asked for the usage chunk

	mu      sync.Mutex // lets Usage be called during a Read
	format  format
	scanner scanner
	events  events
}

type format int

const (
	notYetKnown format = iota
	plainJSON          // an object, or an array of them
	eventStream
	compressed
)

// Watch returns the body to pass on in place of the response's own.
// If a chunk may be removed from it, Watch takes the length out of the response.
func (c *Call) Watch(response *http.Response) *Meter {
	m := &Meter{body: response.Body, inputEstimate: c.Input}
	m.scanner.root = c.api.response
	m.scanner.report = c.api.newReport()
	m.scanner.closesWithUsage = c.api.asksForUsage()
	m.scanner.reset()
	m.events.scanner = &m.scanner

	encoding := response.Header.Get("Content-Encoding")
	succeeded := response.StatusCode/100 == 2
	switch {
	case encoding != "" && !strings.EqualFold(encoding, "identity"):
		m.format = compressed
	case c.ask.text != "" && succeeded:
		m.remover = &remover{meter: m}
		response.ContentLength = -1
		response.Header.Del("Content-Length")
	}
	return m
}

// Read passes on what the upstream has sent, without waiting for more.
func (m *Meter) Read(p []byte) (int, error) {
	if m.remover != nil {
		return m.remover.read(p)
	}
	n, err := m.body.Read(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	for rest := p[:n]; len(rest) > 0; {
		used, _ := m.next(rest)
		rest = rest[used:]
	}
	return n, err
}

// Close closes the response's own body.
func (m *Meter) Close() error { return m.body.Close() }

// Usage returns the final usage that the upstream reported. Failing that, the input is the last that it
// reported or else the estimate, and the output is at least a quarter of the text bytes that have passed.
func (m *Meter) Usage() (u Usage, reported bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.scanner.total(m.inputEstimate)
}

// next takes some bytes from the start of p, and returns how many.
func (m *Meter) next(p []byte) (int, step) {
	switch m.format {
	case notYetKnown:
		return m.sniff(p[0]), partOfEvent
	case eventStream:
		return m.events.next(p)
	case plainJSON:
		m.scanner.scan(p)
	case compressed: // against mete's request; all of it counts as text, so that it is not free
		m.scanner.textBytes += int64(len(p))
	}
	return len(p), partOfEvent
}

// sniff tells the format from the first byte, as clients read a body whatever its Content-Type says.
// It returns 1 if the byte says nothing, and 0 if it is yet to be read.
func (m *Meter) sniff(c byte) int {
	const byteOrderMark = "\xef\xbb\xbf"
	switch {
	case isSpace(c) || strings.IndexByte(byteOrderMark, c) >= 0:
		return 1
	case c == '{' || c == '[':
		m.format = plainJSON
	default:
		m.format = eventStream
		m.scanner.streamed = true
	}
	return 0
}
