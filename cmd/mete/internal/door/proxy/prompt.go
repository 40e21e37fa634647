package proxy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/mete/mete"
)

const (
	maxPromptBytes   = 32 << 20
	firstPromptBytes = 5 << 10 // for a body whose length is not given
)

var (
	errPromptTooLarge = errors.New("the request's body is over 32 MiB")
	errPromptSlow     = errors.New("the request's body came too slowly")
	errPromptBroken   = errors.New("the request's body could not be read")
	errNoPromptRoom   = errors.New("too many request bodies are being read; try again")
)

// A prompt is the body of an LLM call. It is in memory from its first byte until
// the upstream has its last, so a long response keeps none of it.
type prompt struct {
	room   *promptRoom
	sender mete.Key

	mu       sync.Mutex // the transport may still be reading when the handler returns
	taken    int64      // of the room
	outgoing io.Reader  // nil once it is sent or closed
	unsent   int64
	sent     bool
}

// receive reads a request's body whole. [prompt.end] must follow, even after an error.
func (p *prompt) receive(r *http.Request, x *exchange) ([]byte, error) {
	switch {
	case r.ContentLength == 0:
		return nil, nil
	case r.ContentLength > maxPromptBytes:
		return nil, errPromptTooLarge
	}
	// Unlike an upload that is passed on, this one takes room, so it may not trickle for ever.
	deadline := time.Now().Add(x.proxy.timeouts.prompt)
	size := int64(firstPromptBytes)
	if r.ContentLength > 0 {
		size = r.ContentLength + 1 // room for the read that finds the end
	}
	var body []byte
	for time.Now().Before(deadline) {
		var err error
		if len(body) == cap(body) {
			body, err = p.grow(body, size)
			size = min(2*size, maxPromptBytes+1)
		}
		if err != nil {
			return nil, err
		}
		n, err := x.upload.read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > maxPromptBytes:
			return nil, errPromptTooLarge
		case errors.Is(err, io.EOF):
			return body, nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return nil, errPromptSlow
		case err != nil:
			return nil, errPromptBroken
		}
	}
	return nil, errPromptSlow
}

// grow moves body to a larger buffer, if there is room for both.
func (p *prompt) grow(body []byte, size int64) ([]byte, error) {
	hasRoom := p.room.take(p.sender, size)
	if !hasRoom {
		return nil, errNoPromptRoom
	}
	larger := append(make([]byte, 0, size), body...)
	p.room.give(p.sender, p.taken)
	p.taken = size
	return larger, nil
}

// Read gives the transport what goes upstream.
func (p *prompt) Read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.sent:
		return 0, io.EOF
	case p.outgoing == nil:
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := p.outgoing.Read(b)
	p.unsent -= int64(n)
	if p.unsent == 0 {
		p.sent = true
		p.release()
	}
	return n, err
}

// Close gives the room back. What is not sent by now never will be.
func (p *prompt) Close() error {
	p.end()
	return nil
}

// end closes the prompt, and reports whether the upstream may have all of it.
func (p *prompt) end() (sent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release()
	return p.sent
}

func (p *prompt) release() {
	p.outgoing = nil
	p.room.give(p.sender, p.taken)
	p.taken = 0
}
