package httplimit

import (
	"fmt"
	"log/slog"
	"net/http"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/rules"
)

// An Option configures middleware.
type Option func(*config) error

type config struct {
	client     rules.Client
	setsClient bool
	logger     *slog.Logger
	attributes []attribute
	limits     []suppliedLimit
	refusal    func(http.ResponseWriter, *http.Request, *rules.Result)
	legacy     bool
	hold       bool
	name       string
	store      mete.Store
	lease      bool
	onFailure  mete.FailurePolicy
}

type attribute struct {
	name  string
	value func(*http.Request) string
}

type suppliedLimit struct {
	name  string
	value func(*http.Request) mete.Limit
}

func configure(opts []Option) (c config, err error) {
	for _, opt := range opts {
		if err := opt(&c); err != nil {
			return c, err
		}
	}
	return c, nil
}

// WithStore keeps usage in the store, so that all processes that use it and the
// name share each budget. Response headers show the name. It is for [PerClient]
// and [PerKey].
func WithStore(name string, store mete.Store) Option {
	return func(c *config) error {
		if name == "" || store == nil {
			return fmt.Errorf("%w: WithStore needs a name and a store", mete.ErrInvalid)
		}
		c.name, c.store = name, store
		return nil
	}
}

// WithLease decides busy keys in this process, from units paid for ahead in the
// store; see [mete.WithLease]. It is for [PerClient] and [PerKey].
func WithLease() Option {
	return func(c *config) error {
		c.lease = true
		return nil
	}
}

// WithFailurePolicy says what happens when the store cannot decide. The default
// is [mete.FailLocal]. It is for [PerClient] and [PerKey].
func WithFailurePolicy(policy mete.FailurePolicy) Option {
	return func(c *config) error {
		c.onFailure = policy
		return nil
	}
}

// WithTrustedProxies believes X-Forwarded-For from the given addresses and
// ranges, such as "10.0.0.0/8", and from peers on a Unix socket if one is "unix".
// By default the header is ignored, since any client can send it. It is for
// [PerClient] and [PerKey].
func WithTrustedProxies(ranges ...string) Option {
	return func(c *config) error {
		c.setsClient = true
		for _, text := range ranges {
			if text == "unix" {
				c.client.TrustUnix = true
				continue
			}
			r, err := clean.ParseRange(text)
			if err != nil {
				return fmt.Errorf("%w: trusted proxy: %w", mete.ErrInvalid, err)
			}
			c.client.TrustedProxies = append(c.client.TrustedProxies, r)
		}
		return nil
	}
}

// WithClientHeader names the header in which trusted proxies give the client's
// address; see [rules.Client]. It is for [PerClient] and [PerKey].
func WithClientHeader(name string) Option {
	return func(c *config) error {
		c.client.Header = name
		c.setsClient = true
		return nil
	}
}

// WithCORSOrigins lets pages of these origins, or of all with "*", read a
// refusal and its retry headers. It is for [PerClient] and [PerKey].
func WithCORSOrigins(origins ...string) Option {
	return func(c *config) error {
		c.client.CORSOrigins = append(c.client.CORSOrigins, origins...)
		c.setsClient = true
		return nil
	}
}

// WithLogger sets where the causes of 500 and 503 answers are logged, each at
// most once a minute. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(c *config) error {
		c.logger = logger
		return nil
	}
}

// WithIPv6Prefix sets how many leading bits of an IPv6 address make one
// client. The default is 64. It is for [PerClient] and [PerKey].
func WithIPv6Prefix(bits int) Option {
	return func(c *config) error {
		if bits < 1 || bits > 128 {
			return fmt.Errorf("%w: an IPv6 prefix has 1 to 128 bits, not %d", mete.ErrInvalid, bits)
		}
		c.client.IPv6Prefix = bits
		c.setsClient = true
		return nil
	}
}

// WithAttribute supplies an attribute to the rules of [New], such as the
// tenant that authentication found. "" supplies nothing.
func WithAttribute(name string, value func(*http.Request) string) Option {
	return func(c *config) error {
		if value == nil {
			return fmt.Errorf("%w: the attribute %q needs a function", mete.ErrInvalid, name)
		}
		c.attributes = append(c.attributes, attribute{name, value})
		return nil
	}
}

// WithHold treats each request's costs as estimates, which the handler can
// correct through [Ticket]. Those that it leaves alone stand.
func WithHold() Option {
	return func(c *config) error {
		c.hold = true
		return nil
	}
}

// WithRefusal has refuse write the status and body in place of the plain 429.
// The rate limit headers are already set. The result is valid only during the
// call. A request that could not be decided still gets 503.
func WithRefusal(refuse func(http.ResponseWriter, *http.Request, *rules.Result)) Option {
	return func(c *config) error {
		c.refusal = refuse
		return nil
	}
}

// WithXRateLimit also sends X-RateLimit-Limit, X-RateLimit-Remaining and
// X-RateLimit-Reset, the last in Unix seconds, for the tightest limit.
func WithXRateLimit() Option {
	return func(c *config) error {
		c.legacy = true
		return nil
	}
}

// WithLimit supplies the attribute that a rule names in from.limit, as a value
// that needs no parsing. The zero Limit supplies nothing. It is for [New].
func WithLimit(name string, value func(*http.Request) mete.Limit) Option {
	return func(c *config) error {
		if value == nil {
			return fmt.Errorf("%w: the limit %q needs a function", mete.ErrInvalid, name)
		}
		c.limits = append(c.limits, suppliedLimit{name, value})
		return nil
	}
}
