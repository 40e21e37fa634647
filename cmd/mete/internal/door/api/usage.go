package api

import (
	"errors"
	"net/http"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/rules"
)

// usage tells how a caller stands under each rule that applies, and charges nothing.
func (s *Server) usage(w http.ResponseWriter, r *http.Request) {
	mem := scratches.Get().(*scratch)
	defer scratches.Put(mem)
	if !readBody(w, r, &mem.body) {
		return
	}
	attributes, err := mem.parser.ParseUsage(mem.body.Bytes())
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	request := s.engine.NewRequest(rules.ViaAPI)
	defer request.Release()
	if !setAttributes(w, request, attributes) {
		return
	}

	standings, err := s.engine.Standings(r.Context(), request)
	if errors.Is(err, mete.ErrInvalid) {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	if err != nil {
		s.warnings.Warn("cannot read usage", err)
	}
	answer := wire.Usage{Degraded: err != nil}
	for _, standing := range standings {
		answer.Limits = append(answer.Limits, wire.StandingOf(standing))
	}
	s.setJSONHeaders(w.Header())
	_ = jsonout.Write(w, answer) // fails only if the caller has gone
}
