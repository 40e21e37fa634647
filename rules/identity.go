package rules

import (
	"context"
	"time"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/identity"
)

// A Lookup finds what is known of a value that requests bring, such as an API key.
// Attributes that are declared [FromLookup] get the fields of their names. If the
// value is unknown they are absent, and so is the value, if the client chose it.
type Lookup struct {
	Name string
	// By is the attribute whose value is looked up. Of "Bearer k", that is k.
	By string

	// Exactly one of File, URL and Func must be set.

	// File is CSV or JSON Lines, and is read again when it changes.
	File string
	// URL is a service that is asked about each value, and whose answers are
	// cached for TTL. TokenEnv names the variable that holds its bearer token,
	// and must begin with METE_SECRET_.
	URL      string
	TTL      time.Duration
	TokenEnv string
	// Func returns the row of a value, or nil if the value is unknown. It is called
	// concurrently, for each request that needs it, with no cache. An error makes the
	// request unavailable, and may be logged, so it must not quote a secret.
	Func func(ctx context.Context, value string) (*Row, error)
}

// A Row is what a [Lookup] knows of one value. It gives attributes their values, by
// name. The engine only reads it, so it can be cached.
//
//	Fields map[string]string      "" is absent
//	Limits map[string]mete.Limit  for From.Limit, as with Request.SetLimit
type Row = policy.Row

// JWT says which signed tokens count. Attributes that are declared [FromJWT] get
// their claims, which are absent if a request has no such token.
type JWT struct {
	// JWKS is the file or URL of the public keys. It needs Issuer and Audience.
	JWKS             string
	Issuer, Audience string
	// For HMAC, give Secret in place of JWKS, or the name of the variable that holds
	// it, which must begin with METE_SECRET_.
	Secret    []byte
	SecretEnv string
	// Token is the attribute that holds the token. The default is the header
	// Authorization.
	Token string
	// Verifier must be set, to jwtverify.Verifier, as package rulefile does. It stands
	// apart so that only programs that use a JWT depend on a library for them.
	Verifier func(identity.TokenConfig) (identity.Source, error)
}

// Close stops following the files and keys of the lookups and the JWT. It gives the
// events of [Rule.Notify] that are due, and no more after them; call it before the store is
// closed or saved. An engine with none of these needs no closing. Afterwards its rules cannot
// be replaced.
func (e *Engine) Close() { e.core().Close() }
