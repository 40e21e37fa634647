package rules

import (
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
)

// An Error is a fault in a [Set]. It wraps [mete.ErrInvalid].
//
//	Path    []string  leads to the fault by a rule file's field names and list indexes
//	Rule    string    the name of the rule at fault, if any
//	Problem string    what is wrong
//	Fix     string    what is likely to mend it
type Error = policy.Error

// A RequiredError says that a request lacks the Attribute of a Rule with
// [Rule.Require]. It wraps [mete.ErrInvalid].
type RequiredError = engine.RequiredError

var (
	// ErrIdentity is wrapped by the Err of an unavailable [Result] when a lookup or
	// the JWT's keys could not tell who is calling.
	ErrIdentity = engine.ErrIdentity

	// ErrNoRule means that no rule in force has the name. Errors that wrap it also
	// wrap [mete.ErrInvalid].
	ErrNoRule = engine.ErrNoRule

	// ErrNoTicket is returned for a ticket that is unknown, altered or expired, and
	// for renewing one that is settled, or settling it at another cost.
	// A cost that came with it was not recorded.
	ErrNoTicket = engine.ErrNoTicket
)
