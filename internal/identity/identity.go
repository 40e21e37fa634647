// Package identity is what the engine asks to learn who is calling. Its
// subpackages answer from a file, a service or a signed token.
package identity

import (
	"context"
	"log/slog"
	"net/netip"
	"time"
)

// A Source turns a value that a request brings, such as an API key or a token,
// into facts that can be trusted. It is safe for concurrent use.
type Source interface {
	// Find returns the row of a value, and whether the source knows that value. The
	// row has one text for each field that the source was opened with, "" for an
	// absent one. Find may build it in room, and the caller does not change it.
	//
	// client is who sent the value, if that is known. An error means that the
	// source cannot tell, and never quotes the value.
	Find(ctx context.Context, value string, client netip.Addr, room []string) (row []string, known bool, err error)

	// Stats returns the source's counts since it was opened.
	Stats() Stats

	// Close ends the source's background work. Calls in flight, and those of
	// requests that began before it, are still answered.
	Close()
}

// A Searcher is a [Source] that has all its rows at hand. It is slow, and is for
// an operator who knows a row's fields but not its value.
type Searcher interface {
	// Search returns the first row that fits.
	Search(fits func(row []string) bool) (row []string, found bool)
}

// Stats describes a [Source].
type Stats struct {
	// Hits are values that it knew, and Misses those that it did not.
	Hits, Misses uint64
	// Errors are its failures to read a file or to reach a service.
	Errors uint64
	// Rejected counts a token source's misses by their reason.
	Rejected map[string]uint64
	// Rows is how many it holds in memory.
	Rows int
	// Keys is how many public keys a token source has from its JWKS.
	Keys int
	// Checked is when it last knew that what it holds is current, or zero.
	Checked time.Time
	// Err is why its latest attempt to do so failed, or nil.
	Err error
}

// TokenConfig says which tokens count. It is here, and not with the code that
// verifies them, so that package rules can name it and import nothing third-party.
type TokenConfig struct {
	// JWKS is where the issuer's public keys are: an HTTPS or loopback URL, or a file.
	JWKS string
	// Issuer and Audience are what a token's iss and aud must have. JWKS needs both.
	Issuer, Audience string
	// Secret is the key of tokens signed with HMAC, in place of JWKS.
	Secret []byte
	// Claims are the fields of a row. Failing a claim of that name, a dot leads into an object.
	Claims []string
	// Bounds hold the file of keys, and the redirects of a URL.
	Bounds Bounds
	// Log is told of keys that cannot be read. Nil means the default.
	Log *slog.Logger
}
