package pace

import (
	"fmt"
	"time"

	"github.com/mete/mete"
)

// An Option configures a [Transport].
type Option func(*config) error

type config struct {
	limit   *mete.Limit
	perHost bool
	name    string
	store   mete.Store
	shared  []mete.SharedOption
	retries int
	backoff backoff
	maxWait time.Duration
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", mete.ErrInvalid, fmt.Sprintf(format, args...))
}

// PerHost makes each attempt wait on the limit, with a budget per host and port.
func PerHost(limit mete.Limit) Option { return withLimit(limit, true) }

// ForAll makes each attempt wait on the limit, with one budget for all hosts.
func ForAll(limit mete.Limit) Option { return withLimit(limit, false) }

func withLimit(limit mete.Limit, perHost bool) Option {
	return func(c *config) error {
		_, initial := limit.Initial()
		switch {
		case c.limit != nil:
			return invalid("a transport has one limit; for two, wrap one transport in another")
		case limit.Algorithm() == mete.AlgConcurrency:
			return invalid("a transport limits a rate; for concurrency, set http.Transport.MaxConnsPerHost")
		case initial && perHost:
			return invalid("initial is for the one budget of ForAll, not one per host")
		}
		c.limit = &limit
		c.perHost = perHost
		return nil
	}
}

// WithStore keeps the usage of [PerHost] or [ForAll] in the store, so that all
// transports that use it and the name share each budget. They also share the
// pauses that a host asks for.
func WithStore(name string, store mete.Store, opts ...mete.SharedOption) Option {
	return func(c *config) error {
		if name == "" || store == nil {
			return invalid("WithStore needs a name and a store")
		}
		c.name = name
		c.store = store
		c.shared = opts
		return nil
	}
}

// WithRetries sets how many times one request may be sent again. The default is 3.
func WithRetries(n int) Option {
	return func(c *config) error {
		if n < 0 {
			return invalid("retries must be 0 or more, not %d", n)
		}
		c.retries = n
		return nil
	}
}

// WithBackoff sets the least wait before a retry, which doubles from first up to
// longest. Jitter adds up to half. The defaults are 100 ms and 30 s.
func WithBackoff(first, longest time.Duration) Option {
	return func(c *config) error {
		if first <= 0 || longest < first || longest > longestSetting {
			return invalid("backoff needs 0 < first <= longest <= %v, not %v and %v", longestSetting, first, longest)
		}
		c.backoff = backoff{first, longest}
		return nil
	}
}

// WithMaxWait sets the longest that a server can hold up one attempt; see
// [ErrPaused]. The default is five minutes.
func WithMaxWait(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 || d > longestSetting {
			return invalid("the longest wait must be above 0 and at most %v, not %v", longestSetting, d)
		}
		c.maxWait = d
		return nil
	}
}

// longestSetting keeps sums of waits far from overflow.
const longestSetting = 400 * 24 * time.Hour
