package admin

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/admin/usage"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rules"
)

// Usage serves GET /v1/usage, a page of what a rule's keys have used.
func Usage(engine *rules.Engine, log *slog.Logger) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query, err := parseRecordQuery(r.URL.RawQuery)
		if err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
		rule, ok := findRule(w, engine, query.Rule)
		if !ok {
			return
		}
		records, next, err := engine.Records(r.Context(), query)
		if err != nil {
			answerUnread(w, log, rule.Name, err)
			return
		}
		page := usage.Page{Rule: rule.Name, Key: rule.Key, Rows: make([]usage.Row, len(records)), Next: next}
		page.Dollars = rule.CountsDollars()
		for i, record := range records {
			page.Rows[i] = rowOf(record)
		}
		answerKeys(w, page)
	}
}

// answerUnread says why a rule's records could not be read.
func answerUnread(w http.ResponseWriter, log *slog.Logger, rule string, err error) {
	if answerBadInput(w, err) {
		return
	}
	log.Warn("reading usage failed", "rule", rule, "error", err)
	wire.Problem(w, http.StatusServiceUnavailable, "the store did not answer; try again when it is back")
}

var usageParameters = []string{"rule", "key", "period", "cursor", "n"}

// parseRecordQuery is strict, since a misspelt period would export the wrong one.
func parseRecordQuery(raw string) (rules.RecordQuery, error) {
	var none rules.RecordQuery
	values, err := url.ParseQuery(raw)
	if err != nil {
		return none, errors.New("the query is not properly escaped")
	}
	for name, given := range values {
		if !slices.Contains(usageParameters, name) {
			return none, fmt.Errorf("unknown parameter %.40q; %s", name, hint.Choose(name, usageParameters))
		}
		if len(given) > 1 && name != "key" {
			return none, fmt.Errorf("%s is given twice", name)
		}
	}
	query := rules.RecordQuery{
		Rule:       values.Get("rule"),
		Attributes: map[string]string{},
		Period:     values.Get("period"),
		Cursor:     values.Get("cursor"),
	}
	if query.Rule == "" {
		return none, errors.New("rule is missing; give the name of the rule whose usage you want")
	}
	query.Max, err = strconv.Atoi(cmp.Or(values.Get("n"), "1000"))
	if err != nil || query.Max < 1 || query.Max > usage.MaxRows {
		return none, fmt.Errorf("n is the number of rows in a page, from 1 to %d", usage.MaxRows)
	}
	for _, pair := range values["key"] {
		name, value, isPair := strings.Cut(pair, "=")
		_, repeated := query.Attributes[name]
		if !isPair || repeated {
			return none, errors.New("give key once for each attribute, as in key=tenant=acme")
		}
		query.Attributes[name] = value
	}
	return query, nil
}

func rowOf(record rules.Record) usage.Row {
	attributes := make(map[string]string, len(record.Key))
	for _, part := range record.Key {
		attributes[part.Name] = part.Value
	}
	return usage.Row{
		Attributes: attributes,
		Start:      record.Start,
		End:        record.End,
		Used:       record.Used,
		Granted:    record.Granted,
	}
}
