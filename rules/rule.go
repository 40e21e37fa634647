package rules

import (
	"cmp"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// A Set is a whole policy. Every rule that matches a request applies to it.
type Set struct {
	Client     Client
	JWT        *JWT
	Lookups    []Lookup
	Attributes []Attribute
	LLM        LLM
	Rules      []Rule
}

// Client says how the client's address is found and grouped.
type Client struct {
	// TrustedProxies are the peers whose Header is believed.
	TrustedProxies []netip.Prefix
	// TrustUnix adds the peers on a Unix socket to them.
	TrustUnix bool
	// Header is where trusted proxies name the client. The default,
	// X-Forwarded-For, is a list of hops, and so is Forwarded. Any other holds
	// one address.
	Header string
	// CORSOrigins are the origins, such as "https://app.example", whose pages may
	// read the refusals that mete writes. "*" stands for all.
	CORSOrigins []string
	// IPv6Prefix is how many leading bits of an IPv6 address make a key.
	// Zero means 64, since one subscriber usually holds a whole /64.
	IPv6Prefix int
}

func (c *Client) prefixBits() int { return cmp.Or(c.IPv6Prefix, 64) }

// The built-in attributes, which need no declaration.
const (
	AttrIP     = "ip"
	AttrMethod = "method"
	AttrHost   = "host"
	AttrPath   = "path"
	AttrDomain = "domain"
	AttrVia    = "via"
)

// An Attribute declares a fact about a request that rules may use.
type Attribute struct {
	Name string
	From Source
	// Field names the header, query parameter, cookie, claim or lookup.
	Field string
	// OrHeaders are tried in turn if Field's header is absent. The value is then
	// without "Bearer ", so that it is the same in any of them.
	OrHeaders []string
	// OrClient counts an HTTP request that lacks this caller's attribute under
	// its client address, as is always done for the other sources. Otherwise a
	// rule with the attribute in its key does not apply to that request.
	OrClient bool
	// Show says that the value is no secret, and Hide that it is one, whatever
	// [Attribute.Secret] would assume. Hide wins over Show.
	Show, Hide bool
}

// fields returns Field and OrHeaders, with headers in canonical form.
func (a Attribute) fields() []string {
	fields := append([]string{a.Field}, a.OrHeaders...)
	if a.From == FromHeader {
		for i, name := range fields {
			fields[i] = textproto.CanonicalMIMEHeaderKey(name)
		}
	}
	return fields
}

var secretWords = []string{"key", "token", "secret", "pass", "auth", "session"}

// Secret reports whether the attribute's values must not be shown, so that
// a shown key has a digest. Unless Show or Hide says otherwise, that is
// so for a header, query parameter or cookie, and for a caller's attribute with
// key, token, secret, pass, auth or session in its name, in any case.
func (a Attribute) Secret() bool {
	switch {
	case a.Hide:
		return true
	case a.Show:
		return false
	case a.From != FromCaller:
		return !a.trusted()
	}
	name := strings.ToLower(a.Name)
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) })
}

// trusted reports whether the value comes from the caller, a token or a lookup, so
// that the client cannot choose it.
func (a Attribute) trusted() bool { return !a.From.IsChosenByClient() }

// A Source says where the value of an attribute comes from.
type Source = policy.Source

// The sources. The caller is Go code or a user of the JSON API, never the
// client that is being limited.
const (
	FromCaller Source = policy.FromCaller
	FromHeader Source = policy.FromHeader
	FromQuery  Source = policy.FromQuery
	FromCookie Source = policy.FromCookie
	FromJWT    Source = policy.FromJWT
	FromLookup Source = policy.FromLookup
)

// A Rule limits the requests that it matches.
type Rule struct {
	// Name is unique in its set. Usage is kept under it, and response headers show it.
	Name  string
	Match Match
	// Key lists the attributes whose values get a budget each.
	// With none there is one budget for all.
	Key []string
	// Require makes a request that lacks a part of Key a bad one, with a
	// [*RequiredError]. CORS preflights are exempt.
	Require bool
	// Either Limit or Unlimited must be set.
	Limit     mete.Limit
	Unlimited bool
	Cost      Cost
	From      From
	OnFailure mete.FailurePolicy
	Scope     Scope
	// Lease decides busy keys in this process, from units paid for ahead; see
	// [mete.WithLease]. It is for token buckets and fixed windows, with no
	// warm-up, Ban or CountStatus. A request with a hold is decided exactly.
	Lease bool
	// Postpaid admits while any unit is left, and charges the cost whatever the
	// verdict, as debt if need be. It is for usage that is reported afterwards.
	// It cannot go with Lease, Ban, CountStatus, a leaky bucket, a sliding log or
	// a concurrency limit.
	Postpaid bool
	// Shadow tries the rule on live traffic: it never affects a verdict or a
	// response's headers. It is charged when it and all enforced rules admit.
	Shadow bool
	// Ban, if set, refuses a key for that long once this rule has limited it.
	// With CountStatus, it starts when a counted response uses up the limit.
	Ban time.Duration
	// CountStatus, if set, lists the HTTP statuses that count. A request is
	// charged at first, and refunded when it is settled with any other status.
	CountStatus []int
	// Record keeps each key's usage in each period for 400 days, unlimited plans
	// included; see [Engine.Records]. It needs calendar limits, a key whose attributes
	// the client cannot choose and that are not [Attribute.Secret], and a [mete.Bookkeeper].
	Record bool
	// Notify lists shares of the limit plus grants, in percent from 1 to 100. A key that
	// reaches one makes an event, once in a period. It needs calendar limits.
	Notify []int
	// Fair, if set, divides each budget among the tenants that are busy.
	Fair Fair
	// Headroom is the percentage of the capacity, 0 to 100, that a request must leave
	// free. Under overload it then gets only what requests with less headroom leave.
	// Fair and Headroom are for token buckets and concurrency limits, with no Lease,
	// Postpaid or Ban.
	Headroom int
	// The first override that matches wins.
	Overrides []Override
}

// Fair gives the tenants of one budget shares of it. A request is admitted only while
// its tenant has used no more than 4 × weight × what would be left.
type Fair struct {
	// By lists the attributes whose values name a tenant. Requests that lack
	// them are one tenant.
	By []string
	// Weight, if set, names a trusted attribute with the tenant's weight, from 1 to
	// 1000. Any other value, or none, is 1.
	Weight string
}

// A Scope says where a rule's usage is kept.
type Scope uint8

const (
	// ScopeShared counts in the engine's store.
	ScopeShared Scope = iota
	// ScopeNode counts in this process, whatever the store.
	ScopeNode
)

// An Override changes the limit, cost or headroom of its rule for some requests.
// It shares the rule's usage, so its limit must have the same algorithm.
type Override struct {
	Match Match
	// With neither Limit nor Unlimited, the rule's limit holds.
	Limit     mete.Limit
	Unlimited bool
	// Cost, if set, replaces the rule's.
	Cost Cost
	// Headroom, if set, replaces the rule's, and cannot be less.
	Headroom int
	// Until, if set, is the first moment at which the override no longer applies.
	Until time.Time
}

// A Match maps attribute names to alternatives. It holds when every named
// attribute is present and fits one of its alternatives, so an empty Match
// always holds. In an alternative, * stands for any run of characters; those
// of ip are addresses and ranges.
type Match map[string][]string

// From names trusted attributes that replace parts of a rule's limit in
// requests that give them. An override that sets a limit takes precedence.
type From struct {
	// Limit's value is a rate such as "100/min", "unlimited", or a whole
	// number of units for the rule's period. See also [Request.SetLimit].
	Limit string
	// Burst's value is a whole number.
	Burst string
	// Timezone's value is an IANA name such as "Europe/Paris", and ResetDay's a
	// day of the month. They describe the subject's calendar, so they also hold
	// under an override's limit.
	Timezone string
	ResetDay string
}

// A Cost says what a rule charges. The zero Cost charges the request's own.
type Cost struct {
	source    policy.CostSource
	units     int64
	attribute string
	header    string
}

// FixedCost charges n units for each request.
func FixedCost(n int64) Cost { return Cost{source: policy.CostFixed, units: n} }

// CostFrom charges the value of an attribute, which must be a whole number.
func CostFrom(attribute string) Cost {
	return Cost{source: policy.CostOfAttribute, attribute: attribute}
}

// Fixed returns the units of a [FixedCost], and whether c is one.
func (c Cost) Fixed() (int64, bool) { return c.units, c.source == policy.CostFixed }

// Attribute returns the attribute of a [CostFrom], or "".
func (c Cost) Attribute() string { return c.attribute }
