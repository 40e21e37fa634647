package admin

import (
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

// findRule returns the rule in force with a name, or answers with a problem.
func findRule(w http.ResponseWriter, engine *rules.Engine, name string) (rule rules.Rule, ok bool) {
	var names []string
	for _, rule := range engine.Rules().Rules {
		if rule.Name == name {
			return rule, true
		}
		names = append(names, rule.Name)
	}
	wire.Problem(w, http.StatusNotFound, rules.ErrNoRule.Error()+"; "+hint.Choose(name, names))
	return rules.Rule{}, false
}

// answerBadInput answers with a problem if err is the caller's fault, and
// reports whether it did.
func answerBadInput(w http.ResponseWriter, err error) bool {
	switch {
	case errors.Is(err, rules.ErrNoRule):
		wire.Problem(w, http.StatusNotFound, err.Error())
	case errors.Is(err, mete.ErrInvalid):
		wire.Problem(w, http.StatusBadRequest, err.Error())
	default:
		return false
	}
	return true
}

// readBody returns a request's body, or answers with a problem.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, ok bool) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		wire.Problem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB", wire.MaxBody>>10))
		return nil, false
	}
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return nil, false
	}
	return body, true
}

func answerKeys(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = jsonout.Write(w, body) // fails only if the caller has gone
}
