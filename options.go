package mete

import "time"

// DefaultMaxMemory is the memory budget of a [Keyed] or a [Memory]. It holds
// about five million keys of a bucket or a fixed window.
const DefaultMaxMemory = 256 << 20

const minMemory = 1 << 10

// Option configures a [Limiter], a [Keyed] or a [Memory].
type Option func(*config)

type config struct {
	now       func() time.Time
	maxMemory int64
}

// WithClock takes the time from now, to replay recorded traffic or to test. A
// reading that goes back counts as the latest so far. Wait still sleeps in real
// time, and expired keys are swept only to make room, or by [Memory.Sweep].
func WithClock(now func() time.Time) Option { return func(c *config) { c.now = now } }

// WithMaxMemory sets the memory budget in bytes. Live keys are never evicted:
// past the budget, a new key is [Unavailable].
func WithMaxMemory(bytes int64) Option { return func(c *config) { c.maxMemory = bytes } }

func configure(opts []Option) (config, error) {
	c := config{maxMemory: DefaultMaxMemory}
	for _, opt := range opts {
		opt(&c)
	}
	switch {
	case c.maxMemory < minMemory:
		return c, invalid("the memory budget must be at least 1 KiB")
	case c.now != nil && c.now().Unix() < 0:
		return c, invalid("the clock must not be before 1970")
	}
	return c, nil
}
