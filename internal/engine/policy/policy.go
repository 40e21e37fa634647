// Package policy is a rule set in the form that the engine runs: names are
// numbers, matches are compiled, and everything has been checked. Package rules
// makes it from what users write.
package policy

import (
	"cmp"
	"net/netip"
	"net/textproto"
	"sync/atomic"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/adaptive"
	"github.com/mete/mete/internal/engine/match"
)

// The bounds of a rule.
const (
	MaxKeyParts = 16
	MaxBan      = 400 * 24 * time.Hour
)

// A Policy is a compiled rule set. Once it is in force, only its counters and
// controllers change.
type Policy struct {
	// Written is the rules.Set that it was compiled from. The engine only keeps it.
	Written any
	Client  Client
	// Attributes has the built-in ones, and then the declared ones. Numbers gives
	// their places by name.
	Attributes []Attribute
	Numbers    map[string]int
	Rules      []Rule
	// Verifiers has the JWT, if there is one, and then the lookups.
	Verifiers []Verifier
	LLM       LLM
	// CostHeaders are the response headers that give costs.
	CostHeaders []string

	// The rest is filled by [Policy.Prepare].

	// Index is over the rules' matches.
	Index match.Index
	// MethodCanWait is whether another method can matter only to a candidate rule
	// that fails on its method alone. It cannot if the index or an override reads it.
	MethodCanWait bool
	// GateIndex is over the Rest of each of the Gates.
	Gates     []Gate
	GateIndex match.Index
	// AnyRequires is whether any rule has Require.
	AnyRequires bool
	controllers map[adaptiveID]*adaptive.Controller
}

// Client says how the client's address is found and grouped.
type Client struct {
	// HasProxies is whether any peer is trusted: those that fit Trusted, and with
	// TrustsUnix those on a Unix socket.
	HasProxies bool
	Trusted    match.Condition
	TrustsUnix bool
	// Header is the canonical name of the header in which they name the client.
	Header     string
	IPv6Prefix int
}

// AddressHeader returns the canonical name of the header that a set gives for the
// client's address, or of the default if it gives none.
func AddressHeader(given string) string {
	return textproto.CanonicalMIMEHeaderKey(cmp.Or(given, "X-Forwarded-For"))
}

// Network returns the range of IPv6 addresses that count as one client with addr.
func (c *Client) Network(addr netip.Addr) netip.Prefix {
	network, _ := addr.Prefix(c.IPv6Prefix) // checked when compiled
	return network
}

// A Rule is a compiled rules.Rule.
type Rule struct {
	Terms
	Name      string
	Key       []int // attributes
	From      From
	Fair      Fair
	Ban       time.Duration
	Statuses  []int // those that count, in order; none means all
	OnFailure mete.FailurePolicy
	// Held is whether every charge needs a ticket: to free its slot, or to hear
	// its status or its cost.
	Held      bool
	OnNode    bool
	Lease     bool
	Postpaid  bool
	Shadow    bool
	Require   bool
	Overrides []Override
	Record    bool
	// Boundless is the rule's first limit, if it has any, with the largest count. It has
	// the window in which an unlimited plan is counted.
	Boundless mete.Limit
	// Notify has the thresholds in percent, in rising order.
	Notify []int
	// HasLLMCost is whether it or an override has one, and Dollars whether that is dollars.
	HasLLMCost, Dollars bool

	// The rest is filled by [Policy.Prepare].

	// Number is the rule's place in the set.
	Number int
	// BaseKey is the key of the rule's name, to which a request's values are added.
	BaseKey mete.Key
	// Room is the rule's part of a memory budget.
	Room          mete.Room
	QuotedName    string
	OverrideIndex match.Index
	Counts        *Counts
	// Needs are the verifiers on which anything that the rule reads depends.
	Needs Verifiers
	// Fallback is whether it takes its limit from [FallbackLimit]. In a group, it then
	// applies only to the parts that no other rule does.
	Fallback bool
	// Plain is whether it has only a match, a key, a limit and a known cost.
	Plain bool
	// Plans has the limits that were made from the texts of From.Limit.
	Plans *Plans
}

// FallbackLimit names the attribute that has the limit of one of Envoy's descriptors.
const FallbackLimit = "envoy.limit"

// HasTally reports whether the rule's ban is started by counted responses. Those
// are then counted a second time, apart from requests that may yet be refunded.
func (r *Rule) HasTally() bool { return r.Ban > 0 && len(r.Statuses) > 0 }

// Fair has the attributes that name a tenant, and the one with its weight or [NoAttr].
type Fair struct {
	By     []int
	Weight int
}

// IsFair reports whether the rule's budgets are divided among tenants.
func (r *Rule) IsFair() bool { return len(r.Fair.By) > 0 }

// From has the attributes by which a caller replaces parts of a rule's limit.
// Each may be [NoAttr].
type From struct{ Limit, Burst, Timezone, ResetDay int }

// SetsRate reports whether a caller can give the rate or the burst.
func (f *From) SetsRate() bool { return f.Limit != NoAttr || f.Burst != NoAttr }

// SetsCalendar reports whether a caller can give the time zone or the reset day.
func (f *From) SetsCalendar() bool { return f.Timezone != NoAttr || f.ResetDay != NoAttr }

// Counts are the requests that a rule matched and the store did not count.
type Counts struct {
	Skipped, Undecided, Local atomic.Uint64
	Spend                     Spend
}

// An Override is a compiled rules.Override.
type Override struct {
	Terms
	Until time.Time
}

// Over returns whose limit and whose cost hold under the override.
func (o *Override) Over(rule *Rule) (limit *Terms, cost *Cost) {
	limit, cost = &rule.Terms, &rule.Cost
	if o.Limited || o.Unlimited {
		limit = &o.Terms
	}
	if o.Cost.Source != CostOfRequest {
		cost = &o.Cost
	}
	return limit, cost
}

// Terms are what a rule and an override have in common. An override that changes
// only the cost or the headroom is neither Limited nor Unlimited.
type Terms struct {
	Match     match.Matcher
	Limit     mete.Limit
	Limited   bool
	Unlimited bool
	Cost      Cost
	// Headroom is in percent. An override that sets none has its rule's.
	Headroom int

	// The rest is filled by [Policy.Prepare].

	// Controller is set for an adaptive limit.
	Controller *adaptive.Controller
	// Advertised is Limit as an item of RateLimit-Policy.
	Advertised string
}

// A Cost says what a rule charges.
type Cost struct {
	Source CostSource
	Units  int64  // for CostFixed
	Attr   int    // for CostOfAttribute, and else NoAttr
	Header string // for CostOfResponse, in canonical form
}

// A CostSource says where a cost comes from.
type CostSource uint8

// The sources of a cost.
const (
	CostOfRequest CostSource = iota
	CostFixed
	CostOfAttribute
	CostOfResponse
)

// ChargesBy reports whether any rule or override takes its cost from the source, and
// from attr if that source is an attribute.
func (p *Policy) ChargesBy(source CostSource, attr int) bool {
	matches := func(c *Cost) bool { return c.Source == source && (source != CostOfAttribute || c.Attr == attr) }
	for i := range p.Rules {
		rule := &p.Rules[i]
		if matches(&rule.Cost) {
			return true
		}
		for j := range rule.Overrides {
			if _, cost := rule.Overrides[j].Over(rule); matches(cost) {
				return true
			}
		}
	}
	return false
}

// IsStatus reports whether n can be an HTTP status.
func IsStatus(n int) bool { return 100 <= n && n <= 599 }
