// Package redisstore is a [mete.Store] on Redis 7 or later, or Valkey: a single
// server, a Sentinel set or a Cluster. Every process that uses it shares the
// same budgets, and gets the decisions that [mete.Memory] would give.
//
// Concurrent calls are decided together in one round trip. A call that may have
// reached Redis is never sent again, and a take that arrives late charges nothing.
//
// A request that Redis keeps refusing is refused again in this process, for up to
// 100 ms at a time, and never past its retry time.
//
// A limit that asks for a lease is mostly decided in this process. When Redis
// does not answer, each limit's [mete.FailurePolicy] does: by default, every
// process enforces its share of the limit.
package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet"
	"github.com/mete/mete/internal/fleet/redisurl"
)

// Store keeps usage in Redis. It is safe for concurrent use, and must be closed.
type Store struct {
	front
	node   *fleet.Node
	remote *remote

	owned bool // the client is the store's to close
	close func() error
}

// front lets a [mete.Shared] and the rules engine pass on their leases and
// failure policies, which a [mete.Store] is not told.
type front = fleet.Front

// Option configures a [Store].
type Option func(*config)

type config struct {
	prefix    string
	timeout   time.Duration
	clock     func() time.Time
	nodes     int
	maxMemory int64
	log       *slog.Logger
}

// WithPrefix starts every key with prefix instead of "mete:". It cannot have
// braces, which would decide the key's Cluster slot.
func WithPrefix(prefix string) Option { return func(c *config) { c.prefix = prefix } }

// WithTimeout bounds each call, queueing included. The default is 250 ms.
func WithTimeout(d time.Duration) Option { return func(c *config) { c.timeout = d } }

// WithClock takes the time from now instead of from Redis, for hosts that
// forbid TIME in scripts. Limits are then only as exact as the callers' clocks
// agree; a clock that is behind a key's last charge counts as that time.
func WithClock(now func() time.Time) Option { return func(c *config) { c.clock = now } }

// WithNodes says how many processes share the limits, for an outage that begins
// before Redis has told this one. The default is 1.
func WithNodes(n int) Option { return func(c *config) { c.nodes = n } }

// WithMaxMemory bounds the usage that this process counts during an outage. The
// default is [mete.DefaultMaxMemory].
func WithMaxMemory(bytes int64) Option { return func(c *config) { c.maxMemory = bytes } }

// WithLogger reports outages, recoveries and changes in the fleet to log, in
// place of [slog.Default].
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }

// Open returns a store on the server, Sentinel set or Cluster that the URL
// names, as in "redis://localhost:6379". Redis need not be up.
func Open(url string, opts ...Option) (*Store, error) {
	client, callersClock, err := redisurl.Connect(url)
	if err != nil {
		return nil, err
	}
	if callersClock {
		opts = append([]Option{WithClock(time.Now)}, opts...)
	}
	s, err := open(client, true, opts)
	if err != nil {
		_ = client.Close() // it has no connection yet
	}
	return s, err
}

// New returns a store that uses the client, and leaves closing it to the
// caller. The client's retries and timeouts need no changing.
func New(client redis.UniversalClient, opts ...Option) (*Store, error) {
	return open(client, false, opts)
}

func open(client redis.UniversalClient, owned bool, opts []Option) (*Store, error) {
	c := config{
		prefix: "mete:", timeout: 250 * time.Millisecond, nodes: 1,
		maxMemory: mete.DefaultMaxMemory, log: slog.Default(),
	}
	for _, opt := range opts {
		opt(&c)
	}
	if err := c.check(client); err != nil {
		return nil, err
	}
	single, isSingle := client.(*redis.Client)
	punctual := owned && isSingle && single.Options().Addr != sentinelAddr
	s := &Store{remote: newRemote(c, client, punctual), owned: owned}
	node, err := fleet.NewNode(fleet.Config{
		Remote: s.remote, Timeout: c.timeout, Shard: s.remote.lanes.number, Group: s.remote.group,
		MaxCharges: maxCharges, Nodes: c.nodes, MaxMemory: c.maxMemory, Log: c.log, Clock: c.clock,
	}, s)
	if err != nil {
		s.remote.close()
		return nil, err
	}
	s.front = node
	s.node = node
	s.close = sync.OnceValue(s.shutDown)
	return s, nil
}

// sentinelAddr is what go-redis gives as the address of a Sentinel set's client.
const sentinelAddr = "FailoverClient"

// maxCharges keeps one call's keys within the 8,000 values that Lua can pass to
// a command.
const maxCharges = 1000

func (c *config) check(client redis.UniversalClient) error {
	_, ring := client.(*redis.Ring)
	switch {
	case client == nil || ring:
		return fmt.Errorf("%w: the store needs a client of a single server, Sentinel or Cluster", mete.ErrInvalid)
	case strings.ContainsAny(c.prefix, "{}"):
		return fmt.Errorf("%w: the key prefix cannot have braces", mete.ErrInvalid)
	case c.timeout <= 0:
		return fmt.Errorf("%w: the store timeout must be positive", mete.ErrInvalid)
	case c.nodes < 1 || c.nodes > 1_000_000:
		return fmt.Errorf("%w: the number of nodes must be from 1 to 1,000,000", mete.ErrInvalid)
	case c.log == nil:
		return fmt.Errorf("%w: the logger must not be nil", mete.ErrInvalid)
	}
	return nil
}

// Close gives back leases and leaves the fleet, taking at most a few timeouts.
// Calls then go as if Redis were down. During an outage, see [Store.SaveUnsent].
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.node.Close()
	s.remote.close()
	if !s.owned {
		return nil
	}
	defer s.remote.stopChecking()
	defer s.remote.senders.Wait()
	return s.remote.client.Close()
}

// Take implements [mete.Store]. If Redis gives no answer, this process's share
// of each limit decides, and the decisions are degraded. Keys that are
// [mete.Key.Local] are refused.
func (s *Store) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	return s.node.Take(ctx, charges, decisions)
}

// Amend implements [mete.Store].
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	return s.node.Amend(ctx, amendments, decisions)
}

// Settle implements [mete.Store].
func (s *Store) Settle(ctx context.Context, settlements []mete.Settlement, decisions []mete.Decision) error {
	return s.node.Settle(ctx, settlements, decisions)
}

// Reset implements [mete.Store]. Other processes may use what they have leased for
// up to a second more, and repeat a refusal for up to 100 ms.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	return s.node.Reset(ctx, key, limit)
}

// Grant implements [mete.Bookkeeper]. It fails if Redis gives no answer.
func (s *Store) Grant(ctx context.Context, g mete.Grant) (d mete.Decision, repeated bool, err error) {
	return s.node.Grant(ctx, g)
}

// Records implements [mete.Bookkeeper]. It fails if Redis gives no answer.
func (s *Store) Records(ctx context.Context, q mete.RecordQuery) (page []mete.Record, next string, err error) {
	return s.node.Records(ctx, q)
}
