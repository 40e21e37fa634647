// Package jsonout writes the JSON of reports and admin answers, which holds
// text that clients chose.
package jsonout

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"
)

var defaults = json.JoinOptions(
	json.Deterministic(true),        // so that two reports can be compared as text
	jsontext.AllowInvalidUTF8(true), // a stray byte becomes U+FFFD, and does not spoil the whole answer
	jsontext.EscapeForHTML(true),
	jsontext.EscapeForJS(true),
)

// Write writes v, and then a newline.
func Write(w io.Writer, v any, options ...json.Options) error {
	encoder := jsontext.NewEncoder(w, defaults, json.JoinOptions(options...))
	return json.MarshalEncode(encoder, v)
}
