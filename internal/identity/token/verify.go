package token

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var (
	errAlgorithm  = errors.New("the algorithm is not the key's")
	errUnknownKey = errors.New("no key has the token's kid")
	errNoKeys     = errors.New("there are no keys to verify tokens with")
)

// verified is what is kept of a token that held.
type verified struct {
	row     []string
	expires time.Time // with the leeway
	keys    []*key    // one of them signed it; none for HMAC
}

func (v verified) holds(now time.Time) bool {
	keyDropped := slices.ContainsFunc(v.keys, func(k *key) bool { return k.dropped.Load() })
	return now.Before(v.expires) && !keyDropped
}

func newParser(c Config) *jwt.Parser {
	options := []jwt.ParserOption{
		jwt.WithExpirationRequired(),
		jwt.WithLeeway(leeway),
		jwt.WithJSONNumber(),     // an id may not fit a float
		jwt.WithStrictDecoding(), // or one token would have many spellings, each with a place in the cache
	}
	if c.Issuer != "" {
		options = append(options, jwt.WithIssuer(c.Issuer))
	}
	if c.Audience != "" {
		options = append(options, jwt.WithAudience(c.Audience))
	}
	return jwt.NewParser(options...)
}

// verify checks a token in full. Its errors may quote the token, so they are never shown.
func (s *source) verify(ctx context.Context, text string) (verified, error) {
	var keys []*key
	chooseKeys := func(t *jwt.Token) (any, error) {
		// RFC 7515 refuses a token with critical extensions that are not understood, and none is.
		if t.Header["crit"] != nil {
			return nil, jwt.ErrTokenMalformed
		}
		if s.ring == nil {
			return s.secretFor(t)
		}
		var err error
		keys, err = s.publicKeysFor(ctx, t)
		return keySetOf(keys), err
	}
	claims := jwt.MapClaims{}
	_, err := s.parser.ParseWithClaims(text, claims, chooseKeys)
	if err != nil {
		return verified{}, err
	}
	exp, err := claims.GetExpirationTime()
	if err != nil {
		return verified{}, err
	}
	return verified{row: rowOf(claims, s.claims), expires: exp.Add(leeway), keys: keys}, nil
}

func (s *source) secretFor(t *jwt.Token) ([]byte, error) {
	if !slices.Contains(hmacAlgorithms, t.Method.Alg()) {
		return nil, errAlgorithm
	}
	return s.secret, nil
}

func (s *source) publicKeysFor(ctx context.Context, t *jwt.Token) ([]*key, error) {
	algorithm := t.Method.Alg()
	if !slices.Contains(publicAlgorithms, algorithm) {
		return nil, errAlgorithm
	}
	id, isText := t.Header["kid"].(string)
	if !isText && t.Header["kid"] != nil {
		return nil, jwt.ErrTokenMalformed
	}
	return s.ring.find(ctx, id, algorithm)
}

func keySetOf(keys []*key) (set jwt.VerificationKeySet) {
	for _, k := range keys {
		set.Keys = append(set.Keys, k.public)
	}
	return set
}
