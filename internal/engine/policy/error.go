package policy

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mete/mete"
)

// An Error is a fault in a rule set. It wraps [mete.ErrInvalid].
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

// Invalid is a [mete.ErrInvalid] whose text is only the cause.
type Invalid string

// Invalidf formats an [Invalid].
func Invalidf(format string, args ...any) error { return Invalid(fmt.Sprintf(format, args...)) }

func (e Invalid) Error() string { return string(e) }

// Unwrap returns [mete.ErrInvalid].
func (e Invalid) Unwrap() error { return mete.ErrInvalid }

// A Site is a place in a rule set at which to report an [Error].
type Site struct {
	Rule string
	Path []string
}

// RuleSite returns the site of the i-th rule.
func RuleSite(i int, name string) Site { return Site{Rule: name}.Field("rules").Item(i) }

// Field returns the site of a field within s.
func (s Site) Field(steps ...string) Site {
	return Site{s.Rule, slices.Concat(s.Path, steps)}
}

// Item returns the site of the i-th item of the list at s.
func (s Site) Item(i int) Site { return s.Field(strconv.Itoa(i)) }

// Fault returns an [*Error] at the site.
func (s Site) Fault(problem, fix string) error {
	return &Error{Path: s.Path, Rule: s.Rule, Problem: problem, Fix: fix}
}
