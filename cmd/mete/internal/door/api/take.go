package api

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// scratch is the memory that one request needs and the next can reuse.
type scratch struct {
	body   bytes.Buffer
	parser wire.Parser
	answer []byte
}

var (
	scratches = sync.Pool{New: func() any { return new(scratch) }}
	jsonType  = []string{"application/json"}
)

func (s *Server) take(w http.ResponseWriter, r *http.Request) {
	mem := scratches.Get().(*scratch)
	defer scratches.Put(mem)
	if !readBody(w, r, &mem.body) {
		return
	}
	take, err := mem.parser.Parse(mem.body.Bytes())
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}

	request := s.engine.NewRequest(rules.ViaAPI)
	defer request.Release()
	request.Cost = take.Cost
	request.Peek = take.Peek
	request.Hold = take.Hold
	request.Portable = true
	if !setAttributes(w, request, take.Attributes) {
		return
	}
	result, err := s.engine.Take(r.Context(), request)
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	if result.Err != nil {
		s.warnings.Warn("cannot decide", result.Err)
	}

	s.setJSONHeaders(w.Header())
	header.Write(w.Header(), result)
	w.WriteHeader(header.Status(result.Outcome))
	mem.answer = wire.AppendAnswer(append(mem.answer[:0], '{'), result)
	if result.Ticket != nil {
		mem.answer = wire.AppendString(append(mem.answer, `,"ticket":`...), result.Ticket.String())
	}
	mem.answer = append(mem.answer, "}\n"...)
	_, _ = w.Write(mem.answer) // fails only if the caller has gone
}

// setAttributes fills request, or answers with a problem and returns false.
func setAttributes(w http.ResponseWriter, request *rules.Request, attributes []wire.Attribute) bool {
	for _, a := range attributes {
		if err := request.Set(a.Name, a.Value); err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return false
		}
	}
	return true
}

func (s *Server) setJSONHeaders(h http.Header) {
	h["Content-Type"] = jsonType
	h["Date"] = s.dates.now()
}

// readBody fills body, or answers with a problem and returns false.
func readBody(w http.ResponseWriter, r *http.Request, body *bytes.Buffer) bool {
	var err error
	body.Reset()
	switch {
	case r.ContentLength > wire.MaxBody:
		err = &http.MaxBytesError{Limit: wire.MaxBody}
	case r.ContentLength < 0:
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, wire.MaxBody))
	default:
		_, err = body.ReadFrom(r.Body)
	}
	if err == nil {
		listen.SeatOf(r.Context()).Arrived()
		return true
	}
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case tooLarge:
		wire.Problem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB", wire.MaxBody>>10))
	case errors.Is(err, os.ErrDeadlineExceeded):
		detail := fmt.Sprintf("the request did not arrive within %v", listen.ReadTimeout)
		wire.Problem(w, http.StatusRequestTimeout, detail)
	default:
		wire.Problem(w, http.StatusBadRequest, "cannot read the body: "+err.Error())
	}
	return false
}
