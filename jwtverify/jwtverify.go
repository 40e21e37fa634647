// Package jwtverify checks tokens for a rule set that is written in Go:
//
//	set.JWT = &rules.JWT{JWKS: url, Issuer: issuer, Audience: "api", Verifier: jwtverify.Verifier}
//
// It stands apart from package rules so that only programs that verify tokens
// link a JWT library. A set that package rulefile reads has its verifier already.
package jwtverify

import (
	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/identity/token"
)

// Verifier is the value for the field of that name in rules.JWT. The engine calls it.
func Verifier(c identity.TokenConfig) (identity.Source, error) {
	return token.Open(c)
}
