package mete

import "errors"

var (
	// ErrInvalid is wrapped by every error about a limit, cost or option that
	// is out of range. Nothing was charged.
	ErrInvalid = errors.New("mete: invalid input")

	// ErrNever is returned by Wait for a cost that cannot fit at any time.
	ErrNever = errors.New("mete: the cost can never fit the limit")

	// ErrDeadline is returned by Wait, at once, when the turn would come after
	// the context's deadline. Nothing was charged.
	ErrDeadline = errors.New("mete: the wait would outlast the context's deadline")

	// ErrFull comes with [Unavailable] when the memory budget has no room for
	// a new key.
	ErrFull = errors.New("mete: the memory budget has no room for a new key")

	errUnanswered = errors.New("mete: the store gave neither a decision nor an error")
)

// A LimitError says why a [Limit] cannot be used. It wraps [ErrInvalid].
type LimitError struct {
	// Option is the option at fault, named as in a rule file: burst, initial,
	// queue, buckets, warmup, adaptive, timezone or reset_day. It is empty if the
	// fault is in the limit as a whole.
	Option string
	// Needs is set if Option belongs to that algorithm, and not to the limit's.
	Needs Algorithm
	// Problem says what is wrong.
	Problem string
}

func (e *LimitError) Error() string { return e.Problem }

// Unwrap returns [ErrInvalid].
func (e *LimitError) Unwrap() error { return ErrInvalid }

// invalid is an [ErrInvalid] whose text is only the cause, so that it reads
// well after a file name and line.
type invalid string

func (e invalid) Error() string { return string(e) }
func (e invalid) Unwrap() error { return ErrInvalid }
