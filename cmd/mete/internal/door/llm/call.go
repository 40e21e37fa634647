package llm

import (
	"bytes"
	"io"
	"strings"
)

// A Call is what a request asks of a model.
type Call struct {
	Model     string // empty if the request names none
	Input     int64  // an estimate, in tokens
	MaxOutput int64  // for each choice; 0 if the request names none
	Choices   int64  // 0 if the call has no output, as with embeddings
	Stream    bool

	api  *API
	body []byte
	ask  edit // asks for a stream's usage, if the client did not
}

// An edit puts a text in place of body[from:to]. The zero edit changes nothing.
type edit struct {
	from, to int64
	text     string
}

// Body returns what goes upstream, and its length. It may be called again, until Release.
func (c *Call) Body() (io.Reader, int64) {
	if c.ask.text == "" {
		return bytes.NewReader(c.body), int64(len(c.body))
	}
	before := c.body[:c.ask.from]
	after := c.body[c.ask.to:]
	body := io.MultiReader(bytes.NewReader(before), strings.NewReader(c.ask.text), bytes.NewReader(after))
	return body, int64(len(before) + len(c.ask.text) + len(after))
}

// Release lets go of the request's body, so that a long response does not keep it in memory.
func (c *Call) Release() { c.body = nil }
