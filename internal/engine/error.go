package engine

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mete/mete"
)

// An Error is a fault in a [Set]. It wraps [mete.ErrInvalid].
type Error struct {
	// Path leads to the fault by the field names and list indexes of a rule
	// file, such as rules, 2, overrides, 0, match, ip, 1. An attribute's step
	// is its name. The last steps may name a field that is missing.
	Path []string
	// Rule is the name of the rule at fault, if any.
	Rule string
	// Problem says what is wrong, and Fix what is likely to mend it.
	Problem, Fix string
}

func (e *Error) Error() string {
	if e.Rule == "" {
		return e.Problem + "; " + e.Fix
	}
	return fmt.Sprintf("rule %q: %s; %s", e.Rule, e.Problem, e.Fix)
}

// Unwrap returns [mete.ErrInvalid].
func (e *Error) Unwrap() error { return mete.ErrInvalid }

// invalid is a [mete.ErrInvalid] whose text is only the cause.
type invalid string

func (e invalid) Error() string { return string(e) }
func (e invalid) Unwrap() error { return mete.ErrInvalid }

// A site is a place in a [Set] at which to report an [Error].
type site struct {
	rule string
	path []string
}

func (s site) field(steps ...string) site {
	return site{s.rule, slices.Concat(s.path, steps)}
}

func (s site) item(i int) site { return s.field(strconv.Itoa(i)) }

func (s site) fault(fix, format string, args ...any) error {
	return &Error{Path: s.path, Rule: s.rule, Problem: fmt.Sprintf(format, args...), Fix: fix}
}
