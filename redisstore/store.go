// Package redisstore is a [mete.Store] on Redis 7 or later, or Valkey: a single
// server, a Sentinel set or a Cluster. Every process that uses it shares the
// same budgets, and gets the decisions that [mete.Memory] would give.
//
// Concurrent calls are decided together in one round trip. A call that may have
// reached Redis is never sent again, so nothing is charged twice.
//
// A charge that asks for a lease is mostly decided in this process. When Redis
// does not answer, each charge's [mete.FailurePolicy] does: by default, every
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
	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/lease"
	"github.com/mete/mete/internal/fleet/redisurl"
	"github.com/mete/mete/internal/fleet/split"
)

// Store keeps usage in Redis. It is safe for concurrent use, and must be closed.
type Store struct {
	// A request goes through these in order.
	leases   *lease.Store
	failover *failover.Store
	remote   *remote

	owned bool // the client is the store's to close
	close func() error
}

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
	c := config{prefix: "mete:", timeout: 250 * time.Millisecond, nodes: 1, maxMemory: mete.DefaultMaxMemory, log: slog.Default()}
	for _, opt := range opts {
		opt(&c)
	}
	_, ring := client.(*redis.Ring)
	switch {
	case client == nil || ring:
		return nil, fmt.Errorf("%w: the store needs a client of a single server, Sentinel or Cluster", mete.ErrInvalid)
	case strings.ContainsAny(c.prefix, "{}"):
		return nil, fmt.Errorf("%w: the key prefix cannot have braces", mete.ErrInvalid)
	case c.timeout <= 0:
		return nil, fmt.Errorf("%w: the store timeout must be positive", mete.ErrInvalid)
	case c.nodes < 1 || c.nodes > 1_000_000:
		return nil, fmt.Errorf("%w: the number of nodes must be from 1 to 1,000,000", mete.ErrInvalid)
	case c.log == nil:
		return nil, fmt.Errorf("%w: the logger must not be nil", mete.ErrInvalid)
	}
	plain, _ := client.(*redis.Client)
	r := newRemote(c, client, owned && plain != nil && plain.Options().Addr != "FailoverClient")
	f, err := failover.New(failover.Config{Remote: r, Timeout: c.timeout, Shard: r.lanes.number, Nodes: c.nodes, MaxMemory: c.maxMemory, Log: c.log})
	if err != nil {
		r.close()
		return nil, err
	}
	s := &Store{failover: f, remote: r, owned: owned}
	s.leases, s.close = lease.New(bySlot{f, r}, c.timeout), sync.OnceValue(s.shutDown)
	return s, nil
}

// Close gives back leases and leaves the fleet, taking at most a few timeouts.
// Calls then go as if Redis were down.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.leases.Close()
	s.failover.Close()
	s.remote.close()
	if !s.owned {
		return nil
	}
	defer s.remote.senders.Wait()
	return s.remote.client.Close()
}

// maxCharges keeps one call's keys within the 8,000 values that Lua can pass to
// a command.
const maxCharges = 1000

var errTooMany = fmt.Errorf("%w: a request on Redis has at most %d limits", mete.ErrInvalid, maxCharges)

// Take implements [mete.Store]. If Redis gives no answer, each charge's
// [mete.FailurePolicy] decides, and the decisions are degraded.
func (s *Store) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if len(charges) > maxCharges {
		return s.takeMany(ctx, charges, decisions)
	}
	return s.leases.Take(ctx, charges, decisions)
}

// takeMany sends shadows in calls of their own, so that they cannot make a
// request too large.
func (s *Store) takeMany(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	enforced := 0
	for i := range charges {
		if !charges[i].Shadow {
			enforced++
		}
	}
	if enforced > maxCharges {
		return errTooMany
	}
	ctx, cancel := context.WithTimeout(ctx, s.remote.timeout)
	defer cancel()
	return split.Take(ctx, charges, decisions, func(i int) (int, mete.Store) {
		if charges[i].Shadow {
			return 1 + i/maxCharges, s.leases
		}
		return 0, s.leases
	})
}

// Amend implements [mete.Store].
func (s *Store) Amend(ctx context.Context, amendments []mete.Amendment, decisions []mete.Decision) error {
	if len(amendments) > 1 && s.remote.lanes.cluster != nil { // several calls share the one timeout
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, s.remote.timeout)
		defer cancel()
	}
	return s.leases.Amend(ctx, amendments, decisions)
}

// Reset implements [mete.Store]. Other processes may use what they have leased,
// or repeat a refusal, for up to a second more.
func (s *Store) Reset(ctx context.Context, key mete.Key, limit mete.Limit) error {
	return s.leases.Reset(ctx, key, limit)
}

// bySlot splits a request whose keys no one script can reach.
type bySlot struct {
	*failover.Store
	remote *remote
}

func (s bySlot) Take(ctx context.Context, charges []mete.Charge, decisions []mete.Decision) error {
	if s.remote.lanes.cluster == nil || len(charges) == 1 {
		return s.Store.Take(ctx, charges, decisions)
	}
	ctx, cancel := context.WithTimeout(ctx, s.remote.timeout)
	defer cancel()
	return split.Take(ctx, charges, decisions, func(i int) (int, mete.Store) { return s.remote.group(charges[i].Key), s.Store })
}
