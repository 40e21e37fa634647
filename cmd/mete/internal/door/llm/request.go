package llm

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
)

const (
	maxChoices = 1 << 20
	maxDepth   = 200 // of the arrays and objects in a prompt

	usageFlag    = `"include_usage":true`
	usageOptions = `{` + usageFlag + `}`
)

// Read reads a request. The Call keeps body. An error says why it cannot be metered, and quotes none of it.
func (a *API) Read(u *url.URL, body []byte) (*Call, error) {
	call := &Call{Choices: 1, api: a, body: body}
	// The decoder reads a bytes.Buffer in place.
	r := requestReader{decoder: jsontext.NewDecoder(bytes.NewBuffer(body)), call: call}
	if err := r.document(a.request); err != nil {
		return nil, withoutQuotes(err)
	}
	call.Input = tokensIn(r.textBytes)
	call.Choices *= max(r.prompts, 1)
	if call.Choices > maxChoices {
		return nil, fmt.Errorf("the request asks for over %d choices", maxChoices)
	}
	if a.noOutput {
		call.Choices = 0
	}
	if call.Stream {
		call.ask = r.ask
	}
	if a.readURL == nil {
		return call, nil
	}
	if err := a.readURL(u, call); err != nil {
		return nil, err
	}
	return call, nil
}

// withoutQuotes rewords the decoder's errors, which show parts of the body.
func withoutQuotes(err error) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !isSyntax:
		return err
	case errors.Is(err, jsontext.ErrDuplicateName):
		return fmt.Errorf("the body repeats a name, at byte %d", syntax.ByteOffset)
	}
	return fmt.Errorf("the body is not valid JSON in UTF-8, at byte %d", syntax.ByteOffset)
}

// A requestReader makes one pass over a body. Its decoder refuses repeated names and invalid UTF-8.
type requestReader struct {
	decoder   *jsontext.Decoder
	call      *Call
	textBytes int64 // with tokens and attachments as so many bytes
	prompts   int64
	ask       edit // what would ask for usage, going by what has been read
}

func (r *requestReader) document(root *shape) error {
	if r.decoder.PeekKind() != '{' {
		return errors.New("the body is not a JSON object")
	}
	if r.call.api.asksForUsage() {
		r.ask = r.insertion(`"stream_options":` + usageOptions + `,`)
	}
	if err := r.object(root); err != nil {
		return err
	}
	if _, err := r.decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return errors.New("the body goes on after its JSON object")
	}
	return nil
}

func (r *requestReader) value(s *shape) error {
	if r.decoder.StackDepth() > maxDepth {
		return fmt.Errorf("the prompt is nested over %d deep", maxDepth)
	}
	kind := r.decoder.PeekKind()
	switch s.role {
	case ignored, text, prompts:
		return r.content(s, kind)
	case settings, streamOptions:
		if kind == '{' {
			return r.settings(s)
		}
	}
	raw, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	return r.field(s, raw)
}

// content reads a value that may be or hold some of the prompt.
func (r *requestReader) content(s *shape, kind jsontext.Kind) error {
	switch {
	case s.role == ignored && len(s.members) == 0:
		_, err := r.decoder.ReadValue()
		return err
	case kind == '{':
		return r.object(s)
	case kind == '[':
		return r.array(s)
	}
	raw, err := r.decoder.ReadValue()
	if err != nil || s.role == ignored {
		return err
	}
	switch kind {
	case '"':
		r.textBytes += unquotedLen(raw)
	case '0': // a prompt may be a list of tokens
		r.textBytes += bytesPerToken
	}
	return nil
}

func (r *requestReader) array(s *shape) error {
	if _, err := r.decoder.ReadToken(); err != nil {
		return err
	}
	element := s
	if s.role == prompts {
		element = anyText
	}
	for r.decoder.PeekKind() != ']' {
		isToken := r.decoder.PeekKind() == '0'
		if s.role == prompts && !isToken {
			r.prompts++
		}
		if err := r.value(element); err != nil {
			return err
		}
	}
	_, err := r.decoder.ReadToken()
	return err
}

func (r *requestReader) object(s *shape) error {
	if _, err := r.decoder.ReadToken(); err != nil {
		return err
	}
	seen := make([]*shape, 0, 16)
	for r.decoder.PeekKind() != '}' {
		member, err := r.name(s)
		if err != nil {
			return err
		}
		if slices.Contains(seen, member) {
			return fmt.Errorf("the body has %s in two spellings", member.name)
		}
		if member.name != "" {
			seen = append(seen, member)
		}
		if err := r.value(member); err != nil {
			return err
		}
	}
	_, err := r.decoder.ReadToken()
	return err
}

// name reads a member's name. It refuses one that a laxer parser would take for a name that matters.
func (r *requestReader) name(s *shape) (*shape, error) {
	quoted, err := r.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	name := []byte(quoted[1 : len(quoted)-1])
	if bytes.Contains(name, []byte(`\`)) {
		name, err = jsontext.AppendUnquote(nil, quoted)
		if err != nil {
			return nil, err
		}
	}
	member := s.member(name)
	if member.name != "" {
		return member, nil
	}
	// Parsers in Go ignore case, and those in C stop at a zero byte.
	lax, _, _ := bytes.Cut(name, []byte{0})
	for _, known := range s.members {
		likeAlias := known.alias != "" && strings.EqualFold(string(lax), known.alias)
		if likeAlias || strings.EqualFold(string(lax), known.name) {
			return nil, fmt.Errorf("the body has a name that could be read as %s", known.name)
		}
	}
	return member, nil
}

func (r *requestReader) settings(s *shape) error {
	if s.role == streamOptions {
		r.ask = r.insertion(usageFlag + `,`)
		rest := bytes.TrimLeft(r.call.body[r.ask.from:], " \t\r\n")
		if bytes.HasPrefix(rest, []byte(`}`)) {
			r.ask.text = usageFlag
		}
	}
	return r.object(s)
}

// insertion returns the edit that puts a text at the start of the object that comes next.
func (r *requestReader) insertion(text string) edit {
	offset := r.decoder.InputOffset()
	inside := offset + int64(bytes.IndexByte(r.call.body[offset:], '{')) + 1
	return edit{from: inside, to: inside, text: text}
}

// replacement returns the edit that puts a text in place of the value just read.
func (r *requestReader) replacement(raw jsontext.Value, text string) edit {
	end := r.decoder.InputOffset()
	return edit{from: end - int64(len(raw)), to: end, text: text}
}
