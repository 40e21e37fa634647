package token

import (
	"errors"

	"github.com/golang-jwt/jwt/v5"
)

// A reason is why a token was rejected.
type reason int

const (
	malformed reason = iota
	tooLarge
	wrongAlgorithm
	unknownKey
	wrongSignature
	missingClaim // exp, or the iss or aud that is asked for
	wrongIssuer
	wrongAudience
	expired
	notYetValid
)

// reasonNames are labels of a metric, so users depend on them.
var reasonNames = [...]string{
	malformed:      "malformed",
	tooLarge:       "too_large",
	wrongAlgorithm: "algorithm",
	unknownKey:     "unknown_key",
	wrongSignature: "signature",
	missingClaim:   "missing_claim",
	wrongIssuer:    "issuer",
	wrongAudience:  "audience",
	expired:        "expired",
	notYetValid:    "not_yet_valid",
}

// causes are in order: an error may wrap several, and the first counts.
var causes = []struct {
	err error
	why reason
}{
	{jwt.ErrTokenMalformed, malformed},
	{errUnknownKey, unknownKey},
	{jwt.ErrTokenUnverifiable, wrongAlgorithm}, // errAlgorithm, or one that the library has not heard of
	{jwt.ErrTokenSignatureInvalid, wrongSignature},
	{jwt.ErrTokenRequiredClaimMissing, missingClaim},
	{jwt.ErrTokenInvalidIssuer, wrongIssuer},
	{jwt.ErrTokenInvalidAudience, wrongAudience},
	{jwt.ErrTokenExpired, expired},
	{jwt.ErrTokenNotValidYet, notYetValid},
}

func reasonFor(err error) reason {
	for _, cause := range causes {
		if errors.Is(err, cause.err) {
			return cause.why
		}
	}
	return malformed // such as an exp that is no number
}

// suggestsWrongSettings reports whether the issuer signed the token, and age is not its fault.
func (r reason) suggestsWrongSettings() bool {
	return r == missingClaim || r == wrongIssuer || r == wrongAudience
}
