package admin

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/notation"
	"github.com/mete/mete/rules"
)

// Grant serves /v1/grant, which adds units to one key's current window.
func Grant(engine *rules.Engine, tracker *top.Tracker, log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := readBody(w, r)
		if !ok {
			return
		}
		grant, err := new(wire.Parser).ParseGrant(body)
		if err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
		shown, err := (*core.Engine)(engine).ShowKey(grant.Rule, grant.Attributes)
		if answerBadInput(w, err) {
			return
		}
		if err := checkUnit(engine.Rules(), grant); err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
		id := cmp.Or(grant.ID, rand.Text()) // made here, so that a failure can name it
		var granted rules.GrantResult
		key, err := engine.Key(grant.Rule, grant.Attributes)
		if err == nil {
			lately := tracker.Limits(grant.Rule, key)
			granted, err = engine.Grant(r.Context(), grant.Rule, grant.Attributes, grant.Units, id, lately...)
		}
		if answerBadInput(w, err) {
			return
		}
		entry := log.With("rule", grant.Rule, keyGroup(shown), "units", grant.Units, "id", id)
		if err != nil {
			entry.Warn("a grant failed", "error", err)
			wire.Problem(w, http.StatusServiceUnavailable, fmt.Sprintf("the store is down or full, "+
				"and did not confirm the grant; sent again with the id %q, it will count once", id))
			return
		}
		entry.Info("granted units", "repeated", granted.Repeated)
		answerKeys(w, wire.Granted{Standing: wire.StandingOf(granted.Standing), ID: id, Repeated: granted.Repeated})
	}
}

// checkUnit refuses a grant that is meant in another unit than its rule's.
func checkUnit(set rules.Set, grant wire.Grant) error {
	for i := range set.Rules {
		if rule := &set.Rules[i]; rule.Name == grant.Rule && grant.Dollars != nil {
			return notation.CheckUnit(notation.FormatUnits(grant.Units, *grant.Dollars), rule.CountsDollars())
		}
	}
	return nil
}

// keyGroup logs a key as the decision log does.
func keyGroup(parts []rules.KeyPart) slog.Attr {
	var attributes []slog.Attr
	for _, part := range parts {
		attributes = append(attributes, slog.String(part.Name, part.Value))
	}
	return slog.GroupAttrs("key", attributes...)
}
