// Package llm reads the requests and responses of LLM APIs. It knows nothing of rules or limits.
//
// Each API has a file that says where its model, prompt and usage are. [Route] finds a request's API,
// [API.Read] reads the request, and [Call.Watch] finds the usage in the response as it passes.
package llm

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"net/url"
)

// An API is one provider's way to call a model.
type API struct {
	request  *shape
	response *shape
	// newReport returns what the API's usage objects are decoded into.
	newReport func() report
	// errorOf returns the API's error object.
	errorOf func(status int, message string) object
	// readURL adds what the URL says to a call. Most APIs have none.
	readURL func(*url.URL, *Call) error
	// noOutput is set if the model writes nothing.
	noOutput bool
}

type object = map[string]any

// ErrorBody returns an error in the API's own JSON. A nil API gives OpenAI's.
func (a *API) ErrorBody(status int, message string) []byte {
	if a == nil {
		a = chat
	}
	// With invalid UTF-8 allowed, strings and numbers cannot fail to encode.
	body, _ := json.Marshal(a.errorOf(status, message), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return body
}

// asksForUsage reports whether a stream has usage only on request, in a last chunk of its own.
func (a *API) asksForUsage() bool {
	return a.request.member([]byte("stream_options")).role == streamOptions
}
