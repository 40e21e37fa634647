package engine

import (
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/adaptive"
	"github.com/mete/mete/internal/text/hint"
)

// Attributes are numbered: the built-in ones, then the declared ones.
const (
	attrIP = iota
	attrMethod
	attrHost
	attrPath
	attrDomain
	attrVia
	builtIns

	noAttr = -1
)

var builtInNames = [builtIns]string{AttrIP, AttrMethod, AttrHost, AttrPath, AttrDomain, AttrVia}

// A policy is a compiled [Set]. Only its counters and controllers change.
type policy struct {
	set          Set
	onNode       bool // whether any rule is of ScopeNode
	attrs        []Attribute
	numbers      map[string]int
	used         []bool // whether any rule reads the attribute
	matched      []bool // whether any match tests the attribute
	trusted      condition
	trustsUnix   bool
	clientHeader string
	ipv6Prefix   int
	rules        []rule
	index        index
	controllers  map[span]*adaptive.Controller
}

type rule struct {
	terms
	name                   string
	base                   mete.Key
	key                    []int
	fromLimit, fromBurst   int
	fromZone, fromResetDay int
	ban                    time.Duration
	statuses               []int
	held                   bool // whether every charge needs a ticket
	onFailure              mete.FailurePolicy
	scope                  Scope
	lease, postpaid        bool
	shadow                 bool
	overrides              []override
	index                  index
	counts                 *counts
}

type override struct {
	terms
	until time.Time
}

// terms are what a rule and an override have in common.
type terms struct {
	match      matcher
	limit      mete.Limit
	limited    bool
	unlimited  bool
	cost       Cost
	costAttr   int
	controller *adaptive.Controller
}

// Validate returns the first fault in the set as an [*Error], or nil.
func (s Set) Validate() error {
	_, err := compile(s)
	return err
}

func compile(s Set) (*policy, error) {
	p := &policy{set: s, numbers: map[string]int{}, controllers: map[span]*adaptive.Controller{}, rules: make([]rule, len(s.Rules))}
	if err := p.setClient(s.Client); err != nil {
		return nil, err
	}
	for i, name := range builtInNames {
		p.attrs, p.numbers[name] = append(p.attrs, Attribute{Name: name}), i
	}
	for _, a := range s.Attributes {
		if err := p.declare(a); err != nil {
			return nil, err
		}
	}
	p.used = make([]bool, len(p.attrs))
	p.matched = make([]bool, len(p.attrs))

	if len(s.Rules) == 0 {
		return nil, site{}.field("rules").fault("add one, such as {name: per-client, key: [ip], limit: 100/min}", "there are no rules")
	}
	names := make(map[string]bool, len(s.Rules))
	for i := range s.Rules {
		name := s.Rules[i].Name
		at := site{}.field("rules").item(i)
		switch {
		case strings.TrimSpace(name) == "":
			return nil, at.field("name").fault("add one, such as name: per-client", "a rule has no name")
		case len(name) > maxName || strings.ContainsFunc(name, func(c rune) bool { return c < ' ' || c > '~' }):
			return nil, at.field("name").fault(fmt.Sprintf("use at most %d printable ASCII characters", maxName),
				"the name %.64q cannot go in a response header", name)
		case names[name]:
			return nil, at.field("name").fault("rename one of them", "two rules are named %q", name)
		}
		names[name], at.rule = true, name
		if err := p.compileRule(&p.rules[i], &s.Rules[i], at); err != nil {
			return nil, err
		}
	}
	return p, nil
}

const (
	maxName = 128
	maxKey  = 16
	maxBan  = 400 * 24 * time.Hour
)

func (p *policy) buildIndexes() {
	all := make([]matcher, len(p.rules))
	for i := range p.rules {
		r := &p.rules[i]
		overrides := make([]matcher, len(r.overrides))
		for j := range overrides {
			overrides[j] = r.overrides[j].match
		}
		all[i], r.index = r.match, newIndex(overrides)
	}
	p.index = newIndex(all)
}

func (p *policy) declare(a Attribute) error {
	at := site{}.field("attributes", a.Name)
	field := at.field(a.From.String())
	number, taken := p.numbers[a.Name]
	switch {
	case a.Name == "":
		return at.fault("give it one", "an attribute has no name")
	case taken && number < builtIns:
		return at.fault("remove the declaration, or choose another name", "the attribute %q is built in", a.Name)
	case taken:
		return at.fault("remove one of them", "the attribute %.64q is declared twice", a.Name)
	case a.From > FromCookie:
		return at.fault("use the caller, a header, a query parameter or a cookie", "the attribute %.64q has an unknown source", a.Name)
	case a.From == FromCaller && a.Field != "":
		return at.fault("say whether that is a header, a query parameter or a cookie", "the attribute %.64q is the caller's, but names the field %.64q", a.Name, a.Field)
	case a.From != FromCaller && a.Field == "":
		return field.fault("add the name", "the attribute %.64q does not say which %s", a.Name, a.From)
	case (a.From == FromHeader || a.From == FromCookie) && !isToken(a.Field):
		return field.fault("write the name alone, such as X-API-Key", "%.64q cannot be the name of a %s", a.Field, a.From)
	case a.From == FromHeader && strings.EqualFold(a.Field, "host"):
		return field.fault("use the built-in attribute host", "Host is not kept among a request's headers")
	}
	if a.From == FromHeader {
		a.Field = textproto.CanonicalMIMEHeaderKey(a.Field)
	}
	a.OrClient = a.OrClient || a.From != FromCaller
	p.numbers[a.Name] = len(p.attrs)
	p.attrs = append(p.attrs, a)
	return nil
}

// isToken reports whether s is an HTTP token, or empty.
func isToken(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool {
		return c <= ' ' || c > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, c)
	})
}

// use returns the number of an attribute that a rule reads.
func (p *policy) use(name string, at site) (int, error) {
	attr, ok := p.numbers[name]
	if !ok {
		fix := "declare it under attributes, or use one of " + strings.Join(builtInNames[:], ", ")
		if near := hint.Nearest(name, slices.Sorted(maps.Keys(p.numbers))); near != "" {
			fix = fmt.Sprintf("did you mean %q?", near)
		}
		return noAttr, at.fault(fix, "the attribute %.64q is not declared", name)
	}
	p.used[attr] = true
	return attr, nil
}

// callers reports whether only the caller can give the attribute.
func (p *policy) callers(attr int) bool {
	return attr >= builtIns && p.attrs[attr].From == FromCaller
}
