// Package llm reads the requests and responses of LLM APIs. It knows nothing of rules or limits.
package llm

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
)

// An API is one provider's way to call a model.
type API struct{}

// A Kind says whether a request costs tokens.
type Kind int

// The kinds of request.
const (
	Unknown Kind = iota // none of the calls below
	Metered             // a call to a model
	Free                // token counting, or a list of models
)

// Route returns the API that a request belongs to. It is nil only for Unknown.
func Route(method, path string) (*API, Kind) { return nil, Unknown }

// ErrorBody returns an error in the API's own JSON. A nil API gives OpenAI's.
func (a *API) ErrorBody(status int, message string) []byte { return nil }

// Read reads a request. The Call keeps body. An error says why it cannot be metered.
func (a *API) Read(u *url.URL, body []byte) (*Call, error) { return nil, errors.ErrUnsupported }

// A Call is what a request asks of a model.
type Call struct {
	Model     string
	Input     int64 // an estimate, in tokens
	MaxOutput int64 // for each choice; 0 if the request names none
	Choices   int64 // 0 if the call has no output, as with embeddings
	Stream    bool

	body []byte
}

// Body returns what goes upstream, and its length. It may be called again, until Release or Watch.
func (c *Call) Body() (io.Reader, int64) { return bytes.NewReader(c.body), int64(len(c.body)) }

// Release lets go of the request's body, so that a long response does not keep it in memory.
func (c *Call) Release() { c.body = nil }

// Watch returns the body to pass on in place of the response's own.
func (c *Call) Watch(response *http.Response) *Meter { return &Meter{response.Body} }

// A Meter is a response's body, which finds the usage in what is read through it.
type Meter struct{ io.ReadCloser }

// Usage returns the final usage that the upstream reported, or else an estimate.
func (m *Meter) Usage() (u Usage, reported bool) { return Usage{}, false }

// Usage is a call's tokens. Input includes both cache figures.
type Usage struct{ Input, CachedInput, CacheWrite, Output int64 }
