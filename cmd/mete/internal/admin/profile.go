package admin

import (
	"cmp"
	"encoding/json/v2"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// MountProfile adds the routes of the dashboard's "Look up a key". A key may be a
// secret, so it comes in a body and is never logged.
func MountProfile(mux *http.ServeMux, engine *rules.Engine, tracker *top.Tracker, log *slog.Logger) {
	s := profiles{(*core.Engine)(engine), tracker, log}
	mux.HandleFunc("GET /dashboard/key/attributes", s.serveAttributes)
	mux.HandleFunc("POST /dashboard/key", s.serveProfile)
	mux.HandleFunc("POST /dashboard/key/periods", s.servePeriods)
}

type profiles struct {
	engine  *core.Engine
	tracker *top.Tracker
	log     *slog.Logger
}

type profileQuery struct {
	Attributes map[string]string `json:"attributes"`
	Rule       string            `json:"rule"`
	Filter     string            `json:"filter"`
	paging.Window
}

type profileAnswer struct {
	Now time.Time `json:"now"`
	// Total counts the key's rules, and Rules has those whose names pass the filter.
	Total int                      `json:"total"`
	Rules paging.List[profiledKey] `json:"rules"`
	// Closed counts the rules that would refuse the key now.
	Closed int `json:"closed"`
	// Refusing has the keys, on any page, that are or lately were refused, and that a reset helps.
	Refusing  []keyName `json:"refusing"`
	Unmatched int       `json:"unmatched"`
	Lacking   []string  `json:"lacking"`
	Strangers []string  `json:"strangers"`
	Silent    []string  `json:"silent"`
	Outage    bool      `json:"outage"`
}

func (s profiles) serveAttributes(w http.ResponseWriter, _ *http.Request) {
	answerKeys(w, s.engine.ProfileAttributes())
}

// readQuery returns a request's query, or answers with a problem.
func readQuery(w http.ResponseWriter, r *http.Request) (q profileQuery, ok bool) {
	body, ok := readBody(w, r)
	if !ok {
		return q, false
	}
	err := json.Unmarshal(body, &q, json.RejectUnknownMembers(true))
	if err := cmp.Or(err, q.Check()); err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return q, false
	}
	if len(q.Attributes) == 0 && q.Rule == "" {
		wire.Problem(w, http.StatusBadRequest, `"attributes" is missing; give a value to look up`)
		return q, false
	}
	return q, true
}

func (s profiles) serveProfile(w http.ResponseWriter, r *http.Request) {
	q, ok := readQuery(w, r)
	if !ok {
		return
	}
	query := core.ProfileQuery{Attributes: q.Attributes, Rule: q.Rule, LastRefusal: s.tracker.LastRefusal}
	found, err := s.engine.Profile(r.Context(), query)
	if answerBadInput(w, err) {
		return
	}
	if found.Outage != nil {
		s.log.Warn("looking up a key failed", "error", found.Outage)
	}
	answerKeys(w, q.answer(found))
}

func (q *profileQuery) answer(found core.Profile) profileAnswer {
	a := profileAnswer{
		Now:       time.Now(),
		Total:     len(found.Keys),
		Unmatched: found.Unmatched,
		Lacking:   found.Lacking,
		Strangers: found.Strangers,
		Silent:    found.Silent,
		Outage:    found.Outage != nil,
	}
	filter := paging.NewFilter(q.Filter)
	var passed []*core.ProfiledKey
	for i := range found.Keys {
		k := &found.Keys[i]
		if resetWouldAdmit(k) {
			a.Refusing = append(a.Refusing, nameOf(k))
		}
		if isClosed(k) {
			a.Closed++
		}
		if filter.Passes(k.Rule) {
			passed = append(passed, k)
		}
	}
	slices.SortStableFunc(passed, func(a, b *core.ProfiledKey) int {
		return cmp.Or(cmp.Compare(urgency(b), urgency(a)), cmp.Compare(fullness(b), fullness(a)))
	})
	a.Rules = paging.Map(paging.Cut(passed, q.Window), describeKey)
	return a
}

// A period is a record without its key, whose values may be secrets.
type period struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Used    int64     `json:"used"`
	Granted int64     `json:"granted"`
}

func (s profiles) servePeriods(w http.ResponseWriter, r *http.Request) {
	q, ok := readQuery(w, r)
	if !ok {
		return
	}
	records, err := s.engine.Periods(r.Context(), q.Rule, q.Attributes)
	if err != nil {
		answerUnread(w, s.log, q.Rule, err)
		return
	}
	periods := make([]period, len(records))
	for i, record := range records {
		periods[i] = period{record.Start, record.End, record.Used, record.Granted}
	}
	answerKeys(w, periods)
}
