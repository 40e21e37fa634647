package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

func (s *Server) settle(w http.ResponseWriter, r *http.Request) {
	s.amend(w, r, (*wire.Parser).ParseSettle, (*rules.Ticket).Settle, "settled")
}

func (s *Server) renew(w http.ResponseWriter, r *http.Request) {
	s.amend(w, r, (*wire.Parser).ParseRenew, (*rules.Ticket).Renew, "renewed")
}

// amend serves a call about a ticket. outcome is the word that reports success.
func (s *Server) amend(w http.ResponseWriter, r *http.Request,
	parse func(*wire.Parser, []byte) (string, rules.Usage, error),
	apply func(*rules.Ticket, context.Context, rules.Usage) error, outcome string,
) {
	mem := scratches.Get().(*scratch)
	defer scratches.Put(mem)
	if !readBody(w, r, &mem.body) {
		return
	}
	text, usage, err := parse(&mem.parser, mem.body.Bytes())
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	ticket, err := s.engine.Ticket(text)
	if err == nil {
		err = apply(ticket, r.Context(), usage)
	}
	_, unrecorded := errors.AsType[*engine.UnrecordedError](err)
	switch {
	case err == nil:
		s.setJSONHeaders(w.Header())
		answer := `{"outcome":"` + outcome + `","degraded":` + strconv.FormatBool(ticket.Degraded()) + "}\n"
		_, _ = io.WriteString(w, answer) // fails only if the caller has gone
	case unrecorded:
		wire.Problem(w, http.StatusNotFound, err.Error())
	case errors.Is(err, rules.ErrNoTicket):
		wire.Problem(w, http.StatusNotFound, "the ticket is unknown or malformed, or its hold has ended")
	case errors.Is(err, mete.ErrInvalid):
		wire.Problem(w, http.StatusBadRequest, err.Error())
	default:
		s.warnings.Warn("cannot settle or renew", err)
		wire.Problem(w, http.StatusServiceUnavailable, "the store could not record this; it is safe to send it again")
	}
}
