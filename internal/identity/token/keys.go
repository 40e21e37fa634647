package token

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/MicahParks/jwkset"
)

const (
	maxKeys      = 1000
	maxKeysTried = 4 // for one token, which bounds the work that a forged one can cause
	minRSABits   = 2048
	maxRSABits   = 8192
)

var (
	hmacAlgorithms   = []string{"HS256", "HS384", "HS512"}
	rsaAlgorithms    = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	curveAlgorithms  = map[string]string{"P-256": "ES256", "P-384": "ES384", "P-521": "ES512"}
	publicAlgorithms = slices.Concat(rsaAlgorithms, []string{"ES256", "ES384", "ES512", "EdDSA"})

	errNotForSigning = errors.New("it is not for signatures")
)

// publicKey is what every public key of the standard library is.
type publicKey interface{ Equal(crypto.PublicKey) bool }

// A key is one of the issuer's.
type key struct {
	id         string
	public     publicKey
	algorithms []string    // those that a token may use it with
	dropped    atomic.Bool // the issuer no longer lists it
}

func (k *key) equal(other *key) bool {
	return k.id == other.id && slices.Equal(k.algorithms, other.algorithms) && k.public.Equal(other.public)
}

// parseKeys reads a JWKS. As RFC 7517 asks, a key that cannot be used spoils no
// other: skipped says what is wrong with each. No error quotes the text.
func parseKeys(text []byte) (keys []*key, skipped []error, err error) {
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	err = json.Unmarshal(text, &set)
	if err != nil || set.Keys == nil {
		return nil, nil, errors.New(`it is not a JSON object with a list of "keys"`)
	}
	if len(set.Keys) > maxKeys {
		return nil, nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	for i, member := range set.Keys {
		k, err := parseKey(member)
		switch {
		case errors.Is(err, errNotForSigning): // usual, and no fault
		case err != nil:
			skipped = append(skipped, fmt.Errorf("key %d: %w", i+1, err))
		case !slices.ContainsFunc(keys, k.equal): // of two copies, only one would be marked as dropped
			keys = append(keys, k)
		}
	}
	return keys, skipped, nil
}

func parseKey(text jsontext.Value) (*key, error) {
	var fields jwkset.JWKMarshal
	err := json.Unmarshal(text, &fields)
	if err != nil {
		return nil, errors.New("it is not a JSON Web Key")
	}
	otherUse := fields.USE != "" && fields.USE != jwkset.UseSig
	otherOperations := len(fields.KEYOPS) > 0 && !slices.Contains(fields.KEYOPS, jwkset.KeyOpsVerify)
	if otherUse || otherOperations {
		return nil, errNotForSigning
	}
	if fields.KTY == jwkset.KtyOct {
		return nil, errors.New("it is a shared secret, and only public keys count")
	}

	// Only the key itself is read. Trust comes from where the set is, not from certificates in it.
	bare := jwkset.JWKMarshal{KTY: fields.KTY, CRV: fields.CRV, X: fields.X, Y: fields.Y, N: fields.N, E: fields.E}
	parsed, err := jwkset.NewJWKFromMarshal(bare, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return nil, errors.New("it is not a valid RSA, EC or Ed25519 key")
	}
	k, err := keyOf(parsed.Key())
	if err != nil {
		return nil, err
	}
	k.id = fields.KID

	stated := string(fields.ALG)
	if fields.ALG == jwkset.AlgEd25519 {
		stated = "EdDSA"
	}
	if stated == "" {
		return k, nil
	}
	if !slices.Contains(k.algorithms, stated) {
		return nil, errors.New("its alg is no signature algorithm for its type")
	}
	k.algorithms = []string{stated}
	return k, nil
}

// keyOf returns a key with every algorithm that suits its type.
func keyOf(public any) (*key, error) {
	switch public := public.(type) {
	case *rsa.PublicKey:
		bits := public.N.BitLen()
		if bits < minRSABits || bits > maxRSABits {
			return nil, fmt.Errorf("it has %d bits, and an RSA key needs %d to %d", bits, minRSABits, maxRSABits)
		}
		return &key{public: public, algorithms: rsaAlgorithms}, nil
	case *ecdsa.PublicKey:
		return &key{public: public, algorithms: []string{curveAlgorithms[public.Params().Name]}}, nil
	case ed25519.PublicKey:
		return &key{public: public, algorithms: []string{"EdDSA"}}, nil
	}
	return nil, errNotForSigning
}

// choose returns the keys that may have signed a token. Where the token or a key
// has no id, the algorithm alone decides.
func choose(keys []*key, id, algorithm string) (chosen []*key, err error) {
	if len(keys) == 0 {
		return nil, errNoKeys
	}
	err = errUnknownKey
	for _, k := range keys {
		named := id != "" && k.id == id
		unnamed := id == "" || k.id == ""
		suits := slices.Contains(k.algorithms, algorithm)
		switch {
		case named && suits:
			return []*key{k}, nil
		case named:
			err = errAlgorithm
		case unnamed && suits && len(chosen) < maxKeysTried:
			chosen = append(chosen, k)
		}
	}
	if len(chosen) == 0 {
		return nil, err
	}
	return chosen, nil
}
