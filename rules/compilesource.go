package rules

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/hint"
)

// secretPrefix keeps whoever can change the rules from the process's other secrets.
const secretPrefix = "METE_SECRET_"

// verifiers compiles the JWT and the lookups, once the attributes are declared.
func (c compiler) verifiers(s *Set) error {
	if len(s.Lookups) > policy.MaxLookups {
		return site{}.Field("lookups").Fault(fmt.Sprintf("there are over %d lookups", policy.MaxLookups), "use fewer")
	}
	if s.JWT != nil {
		if err := c.jwt(s.JWT); err != nil {
			return err
		}
	}
	for i := range s.Lookups {
		if err := c.lookup(&s.Lookups[i]); err != nil {
			return err
		}
	}
	for _, a := range s.Attributes {
		if err := c.connect(a); err != nil {
			return err
		}
	}
	return c.checkChains()
}

func (c compiler) jwt(j *JWT) error {
	at := site{}.Field("jwt")
	switch {
	case countTrue(j.JWKS != "", j.SecretEnv != "", len(j.Secret) > 0) != 1:
		return at.Fault("jwt needs one source of keys", "give jwks or, for HMAC, secret_env")
	case j.JWKS != "" && j.Issuer == "":
		return at.Field("issuer").Fault("jwks needs an issuer", "add the iss claim of your tokens as issuer")
	case j.JWKS != "" && j.Audience == "":
		return at.Field("audience").Fault("jwks needs an audience, or tokens for other services would count",
			"add the aud claim of your tokens as audience")
	case j.Verifier == nil:
		return at.Fault("the JWT has no Verifier", "set it to jwtverify.Verifier, or read the rules with package rulefile")
	}
	if err := checkSecretName(j.SecretEnv, at.Field("secret_env")); err != nil {
		return err
	}
	v := policy.Verifier{Name: "jwt", Kind: policy.KindJWT}
	if j.Token != "" {
		return c.addVerifier(v, j.Token, at.Field("token"))
	}
	// The header may hold other credentials too, so its attribute is left as it is.
	v.By = c.authorization()
	c.Attributes[v.By].Used = true
	c.Attributes[v.By].IsAskedAbout = true
	c.Verifiers = append(c.Verifiers, v)
	return nil
}

// authorization returns a declared attribute that reads that header alone, or else adds
// one that no rule can name.
func (c compiler) authorization() int {
	attr := slices.IndexFunc(c.Attributes, func(a policy.Attribute) bool {
		return a.ReadsAuthorization() && len(a.OrHeaders) == 0 && a.Field == "Authorization"
	})
	if attr >= 0 {
		return attr
	}
	c.Attributes = append(c.Attributes, policy.Attribute{From: FromHeader, Field: "Authorization", Secret: true})
	return len(c.Attributes) - 1
}

func (c compiler) lookup(l *Lookup) error {
	at := site{}.Field("lookups", l.Name)
	the := fmt.Sprintf("the lookup %.64q", l.Name)
	switch {
	case l.Name == "":
		return at.Fault("a lookup has no name", "give it one")
	case l.Name == "jwt":
		return at.Fault("a lookup cannot be named jwt, which metrics call the tokens", "choose another name")
	case c.lookupNamed(l.Name) >= 0:
		return at.Fault(the+" is declared twice", "remove one of them")
	case l.By == "":
		return at.Fault(the+" does not say what to look up", "add an attribute, such as by: api_key")
	case countTrue(l.File != "", l.URL != "", l.Func != nil) != 1:
		return at.Fault(the+" needs one source", "give file or url")
	case l.URL != "" && !isHTTP(l.URL):
		return at.Field("url").Fault(the+" has no valid URL", "write it like http://auth.internal/accounts")
	case l.TTL < 0:
		return at.Field("ttl").Fault("a ttl cannot be negative", "write it like 1m")
	case l.URL == "" && l.TTL != 0:
		return at.Field("ttl").Fault("ttl is only for a url", "remove it")
	case l.URL == "" && l.TokenEnv != "":
		return at.Field("token_env").Fault("token_env is only for a url", "remove it")
	}
	if err := checkSecretName(l.TokenEnv, at.Field("token_env")); err != nil {
		return err
	}
	v := policy.Verifier{Name: l.Name, Kind: policy.KindFunc, Func: l.Func}
	if l.File != "" {
		v.Kind = policy.KindFile
	}
	if l.URL != "" {
		v.Kind = policy.KindURL
	}
	return c.addVerifier(v, l.By, at.Field("by"))
}

func (c compiler) addVerifier(v policy.Verifier, by string, at site) (err error) {
	v.By, err = c.use(by, at)
	if err != nil {
		return err
	}
	a := &c.Attributes[v.By]
	a.IsAskedAbout = true
	if a.From.IsChosenByClient() {
		a.CheckedBy |= policy.Only(len(c.Verifiers))
	}
	c.Verifiers = append(c.Verifiers, v)
	return nil
}

func (c compiler) lookupNamed(name string) int {
	return slices.IndexFunc(c.Verifiers, func(v policy.Verifier) bool { return v.Name == name && v.Kind != policy.KindJWT })
}

// connect makes an attribute a field of the verifier that it comes from, if any.
func (c compiler) connect(a Attribute) error {
	at := site{}.Field("attributes", a.Name, a.From.String())
	var i int
	switch a.From {
	case FromJWT:
		i = slices.IndexFunc(c.Verifiers, func(v policy.Verifier) bool { return v.Kind == policy.KindJWT })
		if i < 0 {
			return at.Fault(fmt.Sprintf("the attribute %.64q is a claim, and nothing says which tokens count", a.Name),
				"add a jwt section, with jwks, issuer and audience")
		}
	case FromLookup:
		i = c.lookupNamed(a.Field)
		if i < 0 {
			return at.Fault(fmt.Sprintf("the lookup %.64q is not declared", a.Field), c.fixLookupName(a.Field))
		}
	default:
		return nil
	}
	attr := c.Numbers[a.Name]
	c.Attributes[attr].GivenBy = policy.Only(i)
	c.Verifiers[i].Fields = append(c.Verifiers[i].Fields, attr)
	return nil
}

func (c compiler) fixLookupName(name string) string {
	var names []string
	for _, v := range c.Verifiers {
		if v.Kind != policy.KindJWT {
			names = append(names, v.Name)
		}
	}
	if near := hint.Nearest(name, names); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "declare it under lookups"
}

// checkChains refuses a verifier that needs its own answer.
func (c compiler) checkChains() error {
	for i, v := range c.Verifiers {
		before := c.Attributes[v.By].GivenBy
		for steps := 0; before != 0 && steps < len(c.Verifiers); steps++ {
			if before == policy.Only(i) {
				at := site{}.Field("lookups", v.Name, "by")
				if v.Kind == policy.KindJWT {
					at = site{}.Field("jwt", "token")
				}
				return at.Fault(fmt.Sprintf("%.64q needs its own answer to find %.64q", v.Name, c.Attributes[v.By].Name),
					"use an attribute that comes from somewhere else")
			}
			before = c.Attributes[c.Verifiers[before.First()].By].GivenBy
		}
	}
	return nil
}

// checkSecretName does not quote the name, which may be the secret itself.
func checkSecretName(name string, at site) error {
	if name == "" || strings.HasPrefix(name, secretPrefix) {
		return nil
	}
	return at.Fault("a secret's variable must begin with "+secretPrefix,
		"put the secret in a variable such as "+secretPrefix+"AUTH, and give that name")
}

func isHTTP(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

func countTrue(conditions ...bool) (n int) {
	for _, holds := range conditions {
		if holds {
			n++
		}
	}
	return n
}
