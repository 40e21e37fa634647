package dashboard

import (
	"slices"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/inspect"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// tokenField is where a trial gives a token that no attribute holds.
const tokenField = "Authorization"

// hasBareToken reports whether claims come from a header that no attribute reads.
func hasBareToken(set rules.Set) bool {
	return slices.ContainsFunc(set.Attributes, func(a rules.Attribute) bool {
		return a.From == rules.FromJWT && inspect.Input(set, a) == ""
	})
}

// setToken takes the token with or without its scheme.
func setToken(request *rules.Request, token string) {
	if token == "" {
		return
	}
	if !strings.Contains(token, " ") {
		token = "Bearer " + token
	}
	headers := map[string][]string{tokenField: {token}}
	(*core.Request)(request).SetMessage(new(core.Message), func(name string) []string { return headers[name] })
}
