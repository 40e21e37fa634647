package admin

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/rules"
)

// Top serves /v1/top, the most refused keys.
func Top(engine *rules.Engine, tracker *top.Tracker) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query, err := parseTopQuery(r.URL.Query())
		if err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
		if query.Rule != "" {
			if _, ok := findRule(w, engine, query.Rule); !ok {
				return
			}
		}
		answerKeys(w, tracker.Report(query))
	}
}

func parseTopQuery(values url.Values) (top.Query, error) {
	n, err := strconv.Atoi(cmp.Or(values.Get("n"), "10"))
	if err != nil || n < 1 || n > top.MaxKeys {
		return top.Query{}, fmt.Errorf("n is the number of keys for each rule, from 1 to %d", top.MaxKeys)
	}
	offset, err := strconv.Atoi(cmp.Or(values.Get("offset"), "0"))
	if err != nil || offset < 0 {
		return top.Query{}, errors.New("offset is the number of each rule's keys to skip, from 0")
	}
	all, err := strconv.ParseBool(cmp.Or(values.Get("all"), "false"))
	if err != nil {
		return top.Query{}, errors.New("all is true or false")
	}
	if all {
		n = math.MaxInt
	}
	filter := paging.NewFilter(values.Get("filter"))
	return top.Query{Rule: values.Get("rule"), Filter: filter, Offset: offset, Keys: n}, nil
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
