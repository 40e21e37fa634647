package llm

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
)

const maxModelBytes = 512

// field takes in a value that is read whole. Each has one form, as servers differ on what "1" or 1e3 means.
func (r *requestReader) field(s *shape, raw jsontext.Value) error {
	if raw.Kind() == 'n' {
		r.null(s, raw)
		return nil
	}
	switch s.role {
	case schema:
		r.textBytes += int64(len(raw))
	case attachment:
		r.textBytes += attachmentTokens * bytesPerToken
	case model:
		return r.model(raw)
	case maxOutput, choices:
		return r.number(s, raw)
	case stream, includeUsage, background:
		return r.flag(s, raw)
	case settings, streamOptions:
		return fmt.Errorf("%s must be an object", s.name)
	}
	return nil
}

// null takes in a null, which is as good as no value.
func (r *requestReader) null(s *shape, raw jsontext.Value) {
	switch s.role {
	case streamOptions:
		r.ask = r.replacement(raw, usageOptions)
	case includeUsage:
		r.ask = r.replacement(raw, "true")
	}
}

func (r *requestReader) model(raw jsontext.Value) error {
	if raw.Kind() != '"' || unquotedLen(raw) > maxModelBytes {
		return fmt.Errorf("model must be a string of at most %d bytes", maxModelBytes)
	}
	unquoted, err := jsontext.AppendUnquote(nil, raw)
	if err != nil {
		return err
	}
	name := string(unquoted)
	if strings.ContainsFunc(name, unicode.IsControl) || strings.TrimSpace(name) != name {
		return errors.New("model has a control character, or a space at one end")
	}
	r.call.Model = name
	return nil
}

// number keeps the largest of the fields that have one role, as servers differ on which wins.
func (r *requestReader) number(s *shape, raw jsontext.Value) error {
	n, err := strconv.ParseUint(string(raw), 10, 31)
	if err != nil {
		return fmt.Errorf("%s must be a whole number in plain digits, from 0 to %d", s.name, math.MaxInt32)
	}
	if s.role == maxOutput {
		r.call.MaxOutput = max(r.call.MaxOutput, int64(n))
	} else {
		r.call.Choices = max(r.call.Choices, int64(n))
	}
	return nil
}

func (r *requestReader) flag(s *shape, raw jsontext.Value) error {
	on := raw.Kind() == 't'
	switch {
	case !on && raw.Kind() != 'f':
		return fmt.Errorf("%s must be true or false", s.name)
	case s.role == stream:
		r.call.Stream = on
	case s.role == includeUsage && on:
		r.ask = edit{}
	case s.role == includeUsage:
		r.ask = r.replacement(raw, "true")
	case s.role == background && on:
		return errors.New("a background response does not report its usage")
	}
	return nil
}
