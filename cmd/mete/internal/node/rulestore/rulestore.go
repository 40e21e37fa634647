// Package rulestore keeps numbered versions of a rule file in Redis, and has
// nodes follow the newest. The format is in docs/reference/reload.md.
package rulestore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete/internal/fleet/redisurl"
)

// History is how many versions are kept, the current one included.
const History = 20

const (
	headTimeout = 2 * time.Second
	textTimeout = 10 * time.Second
)

var (
	// ErrEmpty says that Redis holds no rules.
	ErrEmpty = errors.New("the store has no rules under this prefix; add them with mete rules push FILE")
	// ErrChanged says that somebody else pushed first.
	ErrChanged = errors.New("the stored rules changed meanwhile; try again")
)

// Store is the rules under one prefix. It is no member of the fleet.
type Store struct {
	client redis.UniversalClient
	prefix string
}

// Open takes the URL and prefix of a redisstore.Store. Redis need not be up.
func Open(url, prefix string) (*Store, error) {
	if strings.ContainsAny(prefix, "{}") {
		return nil, errors.New("the key prefix cannot have braces")
	}
	client, _, err := redisurl.Connect(url)
	if err != nil {
		return nil, err
	}
	return &Store{client, prefix + "1:{rules}:"}, nil
}

// Close closes the connections.
func (s *Store) Close() error { return s.client.Close() }

func (s *Store) headKey() string             { return s.prefix + "head" }
func (s *Store) textKey(number int64) string { return s.prefix + strconv.FormatInt(number, 10) }

// get uses MGET, which the limits' ACL user has already.
func (s *Store) get(ctx context.Context, timeout time.Duration, key string) (value string, found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	values, err := s.client.MGet(ctx, key).Result()
	if err != nil {
		return "", false, fmt.Errorf("cannot read the stored rules: %w", err)
	}
	value, found = values[0].(string)
	return value, found, nil
}

// head returns the current version's ID, or [ErrEmpty].
func (s *Store) head(ctx context.Context) (ID, error) {
	value, found, err := s.get(ctx, headTimeout, s.headKey())
	if err != nil {
		return ID{}, err
	}
	if !found {
		return ID{}, ErrEmpty
	}
	id, ok := parseID(value)
	if !ok {
		return ID{}, s.damaged()
	}
	return id, nil
}

func (s *Store) damaged() error {
	return fmt.Errorf("the stored rules are damaged; delete the key %s, and push them again", s.headKey())
}

// Current returns the newest version, or [ErrEmpty].
func (s *Store) Current(ctx context.Context) (Version, error) {
	id, err := s.head(ctx)
	if err != nil {
		return Version{}, err
	}
	text, _, err := s.get(ctx, textTimeout, s.textKey(id.Number))
	if err != nil {
		return Version{}, err
	}
	version := newVersion(id.Number, text)
	if version.ID == id {
		return version, nil
	}
	again, err := s.head(ctx)
	if err != nil {
		return Version{}, err
	}
	if again != id { // Redis was flushed between the two reads
		return Version{}, ErrChanged
	}
	return Version{}, s.damaged()
}

// Get returns the version with the number.
func (s *Store) Get(ctx context.Context, number int64) (Version, error) {
	id, err := s.head(ctx)
	if err != nil {
		return Version{}, err
	}
	text, found, err := s.get(ctx, textTimeout, s.textKey(number))
	if err != nil {
		return Version{}, err
	}
	if !found || number > id.Number {
		oldest := max(id.Number-History+1, 1)
		return Version{}, fmt.Errorf("there is no version %d; the store keeps %d to %d", number, oldest, id.Number)
	}
	return newVersion(number, text), nil
}

// The text is written before the head, so that a failure midway shows nothing.
// A Cluster client may send the script twice. It runs in a full Redis too, since
// new rules may be the cure, and History bounds what it adds.
var pushScript = redis.NewScript(`#!lua flags=allow-oom
local headKey, textKey, oldestKey = KEYS[1], KEYS[2], KEYS[3]
local expectedID, newID, text = ARGV[1], ARGV[2], ARGV[3]
local head = redis.call('MGET', headKey)[1] or ''
if head == newID then return 1 end
if head ~= expectedID then return 0 end
redis.call('SET', textKey, text)
redis.call('SET', headKey, newID)
redis.call('UNLINK', oldestKey)
return 1`)

// Push stores text as the version after current, which is zero for an empty
// store. If that is not the newest any more, it returns [ErrChanged].
func (s *Store) Push(ctx context.Context, current ID, text string) (Version, error) {
	ctx, cancel := context.WithTimeout(ctx, textTimeout)
	defer cancel()
	next := newVersion(current.Number+1, text)
	expected := ""
	if current != (ID{}) {
		expected = current.String()
	}
	keys := []string{s.headKey(), s.textKey(next.Number), s.textKey(next.Number - History)}
	stored, err := pushScript.Run(ctx, s.client, keys, expected, next.String(), text).Bool()
	if err != nil {
		return Version{}, fmt.Errorf("the push was not confirmed, and is safe to repeat: %w", redisurl.ExplainVersion(err))
	}
	if !stored {
		return Version{}, ErrChanged
	}
	return next, nil
}
