package admin

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"

	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/rules"
)

// Top serves /v1/top, the most refused keys.
func Top(engine *rules.Engine, tracker *top.Tracker) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		n, err := strconv.Atoi(cmp.Or(query.Get("n"), "10"))
		if err != nil || n < 1 || n > top.MaxKeys {
			detail := fmt.Sprintf("n is the number of keys for each rule, from 1 to %d", top.MaxKeys)
			wire.Problem(w, http.StatusBadRequest, detail)
			return
		}
		report := tracker.Report(n)
		if only := query.Get("rule"); only != "" {
			if _, ok := findRule(w, engine, only); !ok {
				return
			}
			report.Rules = slices.DeleteFunc(report.Rules, func(rule top.Rule) bool { return rule.Rule != only })
		}
		answerKeys(w, report)
	}
}

// Reset serves /v1/reset, which clears one key.
func Reset(engine *rules.Engine, tracker *top.Tracker, log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, ok := readBody(w, r)
		if !ok {
			return
		}
		rule, attributes, err := new(wire.Parser).ParseReset(body)
		if err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
		var cleared rules.Cleared
		key, err := engine.Key(rule, attributes)
		if err == nil {
			cleared, err = engine.Reset(r.Context(), rule, attributes, tracker.Limits(rule, key)...)
		}
		if answerBadInput(w, err) {
			return
		}
		if err != nil {
			log.Warn("a reset failed", "rule", rule, "error", err)
			wire.Problem(w, http.StatusServiceUnavailable,
				"the store did not answer, so only what this node holds was cleared; try again when it is back")
			return
		}
		tracker.Forget(rule, key)
		log.Info("reset a key", "rule", rule, "had_usage", cleared.Usage, "had_ban", cleared.Ban)
		answerKeys(w, wire.Cleared{Rule: rule, HadUsage: cleared.Usage, HadBan: cleared.Ban})
	}
}
