package engine

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"fmt"
	"sync"

	"github.com/mete/mete/internal/engine/policy"
)

// WithDigestSecret sets the secret under which [Applied.ShownKey] encrypts its
// digests. Engines with the same secret show a key alike, and each takes the
// others' digests in [Engine.Reset]. An empty secret, like none, means a random
// one that lasts as long as the process. What stores keep does not depend on it.
func WithDigestSecret(secret string) Option {
	return func(e *Engine) { e.digests.secret = secret }
}

const (
	// tagSize is enough to tell a digest of another secret, or a mistyped one.
	tagSize = 5
	// secretRounds slow down whoever tries guesses at the secret against a log.
	secretRounds = 100_000
)

// A digester encrypts keys. A key is a plain hash of its values, so whoever saw
// it could try values until one fitted. It is one AES block, and is encrypted
// with no nonce, since a key must always be shown alike.
type digester struct {
	secret         string // until start
	cipher, tagger cipher.Block
}

const keysSize = 2 * aes.BlockSize

var processKeys = sync.OnceValue(func() []byte {
	keys := make([]byte, keysSize)
	rand.Read(keys)
	return keys
})

// start turns the secret into the two ciphers.
func (d *digester) start() (err error) {
	keys := processKeys()
	if d.secret != "" {
		keys, err = pbkdf2.Key(sha256.New, d.secret, []byte("mete: digests of shown keys"), secretRounds, keysSize)
		if err != nil {
			return fmt.Errorf("the digest secret: %w", err)
		}
		d.secret = ""
	}
	d.cipher, err = aes.NewCipher(keys[:aes.BlockSize])
	if err != nil {
		return err
	}
	d.tagger, err = aes.NewCipher(keys[aes.BlockSize:])
	return err
}

// seal returns the text of a key's bytes: their encryption, and a tag over that.
func (d *digester) seal(key []byte) string {
	sealed := make([]byte, 2*aes.BlockSize)
	d.cipher.Encrypt(sealed, key)
	d.tagger.Encrypt(sealed[aes.BlockSize:], sealed)
	return base64.RawURLEncoding.EncodeToString(sealed[:aes.BlockSize+tagSize])
}

// open is the reverse of seal. Its error is for whoever copied the digest.
func (d *digester) open(digest string) ([]byte, error) {
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(digest)
	if err != nil || len(sealed) != aes.BlockSize+tagSize {
		return nil, errAltered
	}
	block := make([]byte, aes.BlockSize)
	d.tagger.Encrypt(block, sealed)
	if subtle.ConstantTimeCompare(block[:tagSize], sealed[aes.BlockSize:]) == 0 {
		return nil, errOtherSecret
	}
	d.cipher.Decrypt(block, sealed)
	return block, nil
}

const (
	errAltered = policy.Invalid("a digest is cut short or altered; " +
		"copy each value of one key whole, or give the real values")
	errOtherSecret = policy.Invalid("a digest was made under another secret, or is altered; give the real values, " +
		"or start every node with the same METE_DIGEST_SECRET and copy the key again")
)
