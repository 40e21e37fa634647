package rulefile

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"
)

// An Error is a fault in a rule file. Its text gives the cause and the likely fix.
// It quotes no value of a match, nor stray text that could be one, so it is safe
// to log.
type Error struct {
	File string
	Line int // from 1
	Err  error

	value *yaml.Node // the value that Err may quote, until finish
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }

// Unwrap returns e.Err.
func (e *Error) Unwrap() error { return e.Err }

// errorAt returns a fault at a node, to be finished. It points out a [secret]
// among args by its column.
func errorAt(n *yaml.Node, format string, args ...any) *Error {
	err := fmt.Errorf(format, args...)
	if slices.Contains(args, any(secret{})) {
		err = fmt.Errorf("%w (the text at column %d may be a secret, so it is not shown)", err, n.Column)
	}
	return &Error{Line: n.Line, Err: err, value: n}
}

// finish adds what only the whole file can tell.
func (e *Error) finish(name string, text []byte) {
	if e.value != nil && runsOn(e.value, text) {
		e.Err = errors.New("the value runs on into the next line, and cannot be read; " +
			"keep it to one line, and line the next one up with its own field")
	}
	e.File = name
	e.value = nil
}
