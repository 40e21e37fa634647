package admin

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/internal/text/hint"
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
			var names []string
			for _, rule := range engine.Rules().Rules {
				names = append(names, rule.Name)
			}
			if !slices.Contains(names, only) {
				wire.Problem(w, http.StatusNotFound, rules.ErrNoRule.Error()+"; "+hint.Choose(only, names))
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
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, wire.MaxBody))
		if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
			detail := fmt.Sprintf("the body is over %d KiB", wire.MaxBody>>10)
			wire.Problem(w, http.StatusRequestEntityTooLarge, detail)
			return
		}
		if err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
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
		switch {
		case errors.Is(err, rules.ErrNoRule):
			wire.Problem(w, http.StatusNotFound, err.Error())
		case errors.Is(err, mete.ErrInvalid):
			wire.Problem(w, http.StatusBadRequest, err.Error())
		case err != nil:
			log.Warn("a reset failed", "rule", rule, "error", err)
			wire.Problem(w, http.StatusServiceUnavailable,
				"the store did not answer, so only what this node holds was cleared; try again when it is back")
		default:
			tracker.Forget(rule, key)
			log.Info("reset a key", "rule", rule, "had_usage", cleared.Usage, "had_ban", cleared.Ban)
			answerKeys(w, wire.Cleared{Rule: rule, HadUsage: cleared.Usage, HadBan: cleared.Ban})
		}
	}
}

func answerKeys(w http.ResponseWriter, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_ = jsonout.Write(w, body) // fails only if the caller has gone
}
