package rules

import (
	"cmp"
	"fmt"
	"log/slog"
	"os"

	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/identity"
	"github.com/mete/mete/internal/identity/service"
	"github.com/mete/mete/internal/identity/table"
)

// describeSources tells the engine how to open each verifier's source. It opens none,
// so validating a set touches neither files nor the network.
func (c compiler) describeSources(s *Set) {
	lookups := c.Verifiers
	if s.JWT != nil {
		c.describeJWT(&c.Verifiers[0], s.JWT)
		lookups = lookups[1:]
	}
	for i := range lookups {
		v, l := &lookups[i], &s.Lookups[i]
		switch v.Kind {
		case policy.KindFile:
			c.describeFile(v, l)
		case policy.KindURL:
			c.describeURL(v, l)
		default:
			v.Settings = settings(v)
		}
	}
}

func settings(v *policy.Verifier, values ...any) string {
	return fmt.Sprintf("%q %q %q", v.Kind, v.Name, values)
}

func (c compiler) describeJWT(v *policy.Verifier, j *JWT) {
	at := site{}.Field("jwt")
	config := identity.TokenConfig{JWKS: j.JWKS, Issuer: j.Issuer, Audience: j.Audience, Secret: j.Secret}
	for _, attr := range v.Fields {
		config.Claims = append(config.Claims, c.Attributes[attr].Field)
	}
	secret, unset := readSecret(j.SecretEnv, at.Field("secret_env"))
	if secret != "" {
		config.Secret = []byte(secret)
	}
	keysAt := at.Field("jwks")
	if j.JWKS == "" {
		keysAt = at.Field("secret_env")
	}
	v.Settings = settings(v, j.JWKS, j.Issuer, j.Audience, config.Secret, config.Claims)
	v.Open = func(log *slog.Logger, bounds identity.Bounds) (identity.Source, error) {
		if unset != nil {
			return nil, unset
		}
		config.Log = cmp.Or(log, slog.Default())
		config.Bounds = bounds
		source, err := j.Verifier(config)
		return source, cannotOpen(keysAt, "jwt", err)
	}
}

func (c compiler) describeFile(v *policy.Verifier, l *Lookup) {
	uses := c.usesOf(v.Fields)
	config := table.Config{Path: l.File, By: l.By, Fields: c.namesOf(v.Fields), Check: uses.check}
	v.Settings = settings(v, l.File, l.By, config.Fields, uses)
	v.Open = func(log *slog.Logger, bounds identity.Bounds) (identity.Source, error) {
		config.Log = cmp.Or(log, slog.Default())
		config.Bounds = bounds
		source, err := table.Open(config)
		return source, cannotOpen(site{}.Field("lookups", l.Name, "file"), fmt.Sprintf("the lookup %.64q", l.Name), err)
	}
}

func (c compiler) describeURL(v *policy.Verifier, l *Lookup) {
	at := site{}.Field("lookups", l.Name)
	token, unset := readSecret(l.TokenEnv, at.Field("token_env"))
	config := service.Config{URL: l.URL, By: l.By, Token: token, Fields: c.namesOf(v.Fields), TTL: l.TTL}
	v.Settings = settings(v, l.URL, l.By, token, config.Fields, l.TTL)
	v.Open = func(log *slog.Logger, _ identity.Bounds) (identity.Source, error) {
		if unset != nil {
			return nil, unset
		}
		config.Log = cmp.Or(log, slog.Default())
		source, err := service.Open(config)
		return source, cannotOpen(at.Field("url"), fmt.Sprintf("the lookup %.64q", l.Name), err)
	}
}

func (c compiler) namesOf(attrs []int) []string {
	names := make([]string, len(attrs))
	for i, attr := range attrs {
		names[i] = c.Attributes[attr].Name
	}
	return names
}

func readSecret(variable string, at site) (string, error) {
	secret := os.Getenv(variable)
	if variable != "" && secret == "" {
		return "", at.Fault(fmt.Sprintf("the variable %.64q is not set", variable), "set it in mete's environment")
	}
	return secret, nil
}

func cannotOpen(at site, what string, err error) error {
	if err == nil {
		return nil
	}
	return at.Fault(what+": "+err.Error(), "correct that, and load the rules again")
}
