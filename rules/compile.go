package rules

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/hint"
)

// Validate returns the first fault in the set as an [*Error], or nil.
func (s Set) Validate() error {
	_, err := compile(s)
	return err
}

type site = policy.Site

// A compiler checks a set, and turns it into the form that the engine runs.
type compiler struct{ *policy.Policy }

var builtInNames = [policy.BuiltIns]string{
	policy.AttrIP:     AttrIP,
	policy.AttrMethod: AttrMethod,
	policy.AttrHost:   AttrHost,
	policy.AttrPath:   AttrPath,
	policy.AttrDomain: AttrDomain,
	policy.AttrVia:    AttrVia,
}

func compile(s Set) (*policy.Policy, error) {
	c := compiler{&policy.Policy{Written: s, Numbers: map[string]int{}}}
	if err := c.client(&s.Client); err != nil {
		return nil, err
	}
	if err := c.llm(&s.LLM); err != nil {
		return nil, err
	}
	for _, name := range builtInNames {
		c.add(policy.Attribute{Name: name})
	}
	for _, a := range s.Attributes {
		if err := c.declare(a); err != nil {
			return nil, err
		}
	}
	if err := c.verifiers(&s); err != nil {
		return nil, err
	}
	if err := c.rules(s.Rules); err != nil {
		return nil, err
	}
	c.describeSources(&s)
	return c.Policy, nil
}

const maxName = 128

func (c compiler) rules(list []Rule) error {
	if len(list) == 0 {
		const fix = "add one, such as {name: per-client, key: [ip], limit: 100/min}"
		return site{}.Field("rules").Fault("there are no rules", fix)
	}
	c.Rules = make([]policy.Rule, len(list))
	taken := make(map[string]bool, len(list))
	for i := range list {
		name := list[i].Name
		at := policy.RuleSite(i, "").Field("name")
		switch {
		case strings.TrimSpace(name) == "":
			return at.Fault("a rule has no name", "add one, such as name: per-client")
		case len(name) > maxName || !isPrintableASCII(name):
			return at.Fault(fmt.Sprintf("the name %.64q cannot go in a response header", name),
				fmt.Sprintf("use at most %d printable ASCII characters", maxName))
		case taken[name]:
			return at.Fault(fmt.Sprintf("two rules are named %q", name), "rename one of them")
		}
		taken[name] = true
		if err := c.rule(&c.Rules[i], &list[i], policy.RuleSite(i, name)); err != nil {
			return err
		}
	}
	return nil
}

func (c compiler) client(src *Client) error {
	at := site{}.Field("client")
	if src.IPv6Prefix < 0 || src.IPv6Prefix > 128 {
		problem := fmt.Sprintf("an IPv6 prefix cannot have %d bits", src.IPv6Prefix)
		return at.Field("ipv6_prefix").Fault(problem, "use 1 to 128; 64 and 56 are usual")
	}
	ranges := make([]match.Pattern, len(src.TrustedProxies))
	for i, r := range src.TrustedProxies {
		if !r.IsValid() {
			return at.Field("trusted_proxies").Item(i).Fault("a trusted proxy's range is not valid", fixRange)
		}
		ranges[i] = match.Range(clean.Range(r))
	}
	c.Client = policy.Client{
		HasProxies: len(ranges) > 0 || src.TrustUnix,
		Trusted:    match.NewCondition(policy.AttrIP, ranges),
		TrustsUnix: src.TrustUnix,
		Header:     policy.AddressHeader(src.Header),
		IPv6Prefix: src.prefixBits(),
	}
	switch {
	case !isToken(src.Header):
		return at.Field("header").Fault(fmt.Sprintf("%.64q cannot be the name of a header", src.Header),
			"write the name alone, such as CF-Connecting-IP")
	case src.Header != "" && !c.Client.HasProxies:
		return at.Field("header").Fault("the client's header is believed only from trusted proxies, and there are none",
			"list the proxies that set it in trusted_proxies")
	}
	for i, origin := range src.CORSOrigins {
		if !isOrigin(origin) {
			return at.Field("cors_origins").Item(i).Fault(fmt.Sprintf("%.64q is not an origin", origin),
				`write a scheme and a host, such as https://app.example, or "*" for all`)
		}
	}
	return nil
}

func (c compiler) declare(a Attribute) error {
	at := site{}.Field("attributes", a.Name)
	field := at.Field(a.From.String())
	number, taken := c.Numbers[a.Name]
	the := fmt.Sprintf("the attribute %.64q", a.Name)
	switch {
	case a.Name == "":
		return at.Fault("an attribute has no name", "give it one")
	case taken && number < policy.BuiltIns, a.Name == AttrLLMDollars:
		return at.Fault(the+" is built in", "remove the declaration, or choose another name")
	case taken:
		return at.Fault(the+" is declared twice", "remove one of them")
	case a.From > FromLookup:
		return at.Fault(the+" has an unknown source", "use one of the From constants")
	case a.From == FromCaller && a.Field != "":
		return at.Fault(fmt.Sprintf("%s is the caller's, but names the field %.64q", the, a.Field),
			"say whether that is a header, a query parameter or a cookie")
	case a.From != FromCaller && a.Field == "":
		return field.Fault(fmt.Sprintf("%s does not say which %s", the, a.From), "add the name")
	case a.From != FromHeader && len(a.OrHeaders) > 0:
		return at.Fault(the+" lists headers, but is not from one", "remove them, or change its source")
	}
	fields := a.fields()
	for _, name := range fields {
		switch {
		case (a.From == FromHeader || a.From == FromCookie) && !isToken(name), a.From == FromHeader && name == "":
			return field.Fault(fmt.Sprintf("%.64q cannot be the name of a %s", name, a.From),
				"write the name alone, such as X-API-Key")
		case a.From == FromHeader && name == "Host":
			return field.Fault("Host is not kept among a request's headers", "use the built-in attribute host")
		}
	}
	c.add(policy.Attribute{
		Name:      a.Name,
		From:      a.From,
		Field:     fields[0],
		OrHeaders: fields[1:],
		OrClient:  a.OrClient || a.From != FromCaller,
		Secret:    a.Secret(),
	})
	return nil
}

func (c compiler) add(a policy.Attribute) {
	c.Numbers[a.Name] = len(c.Attributes)
	c.Attributes = append(c.Attributes, a)
}

// use returns the number of an attribute that a rule reads, other than as its cost.
func (c compiler) use(name string, at site) (int, error) {
	if c.isLLMCost(name) {
		return policy.NoAttr, at.Fault(name+" is only a cost, since it is not known until the call ends",
			"write cost: "+name)
	}
	return c.number(name, at)
}

// number returns that of an attribute, and marks it as used.
func (c compiler) number(name string, at site) (int, error) {
	if policy.IsLLMName(name) && !c.LLM.Named && !c.declaresLLMName() {
		c.addLLMAttributes()
	}
	attr, declared := c.Numbers[name]
	if declared {
		c.Attributes[attr].Used = true
		return attr, nil
	}
	fix := "declare it under attributes, or use one of " + strings.Join(builtInNames[:], ", ")
	if policy.IsLLMName(name) {
		fix = "declare it too, or declare no llm. attribute, so that the built-in ones apply"
	} else if strings.HasPrefix(name, "llm.") {
		fix = "use one of " + strings.Join(policy.LLMNames[:], ", ")
	} else if near := hint.Nearest(name, slices.Sorted(maps.Keys(c.Numbers))); near != "" {
		fix = fmt.Sprintf("did you mean %q?", near)
	}
	return policy.NoAttr, at.Fault(fmt.Sprintf("the attribute %.64q is not declared", name), fix)
}

func isOrigin(text string) bool {
	if text == "*" {
		return true
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || strings.Contains(u.Host, "*") {
		return false
	}
	return strings.EqualFold(strings.TrimSuffix(text, "/"), u.Scheme+"://"+u.Host)
}

func isPrintableASCII(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c > '~' })
}

// isToken reports whether s is an HTTP token, or empty.
func isToken(s string) bool {
	return isPrintableASCII(s) && !strings.ContainsAny(s, ` "(),/:;<=>?@[\]{}`)
}
