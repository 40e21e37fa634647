package admin

import (
	"net/http"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

// onceOnly admits the first node to leave a mark. The mark expires with it.
var onceOnly = mete.TokenBucket(1, 10*time.Minute)

// Mark serves /v1/mark, by which a command finds whether nodes keep a rule's
// usage in the same Redis. redis is nil if this node has none.
func Mark(engine *rules.Engine, redis *redisstore.Store) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("mark") == "" {
			wire.Problem(w, http.StatusBadRequest, "mark is missing; give every node the same random text")
			return
		}
		rule, ok := findRule(w, engine, query.Get("rule"))
		if !ok {
			return
		}
		if redis == nil || rule.Scope == rules.ScopeNode {
			answerKeys(w, wire.Mark{Rule: rule.Name})
			return
		}
		// No rule has an empty name, so the key is no rule's.
		mark := mete.Charge{Key: mete.NewKey("").With("mark", query.Get("mark")), Limit: onceOnly, Cost: 1}
		var decisions [1]mete.Decision
		err := redis.Take(r.Context(), []mete.Charge{mark}, decisions[:])
		d := decisions[0]
		if err != nil || d.Degraded || d.Outcome == mete.Unavailable {
			wire.Problem(w, http.StatusServiceUnavailable,
				"the store is down or full, so it cannot show which nodes share it; try again, or name one node")
			return
		}
		answerKeys(w, wire.Mark{Rule: rule.Name, Shared: true, New: d.Outcome == mete.Allowed})
	}
}
