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
	request.Cost, request.Peek = take.Cost, take.Peek
	request.Hold = take.Hold
	request.Portable = true
	for _, a := range take.Attributes {
		if err := request.Set(a.Name, a.Value); err != nil {
			wire.Problem(w, http.StatusBadRequest, err.Error())
			return
		}
	}
	result, err := s.engine.Take(r.Context(), request)
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
		return
	}
	if result.Err != nil {
		s.warnings.Warn("cannot decide", result.Err)
	}

	h := w.Header()
	h["Content-Type"], h["Date"] = jsonType, s.dates.now()
	header.Write(h, result)
	w.WriteHeader(header.Status(result.Outcome))
	mem.answer = wire.AppendAnswer(append(mem.answer[:0], '{'), result)
	if result.Ticket != nil {
		mem.answer = wire.AppendString(append(mem.answer, `,"ticket":`...), result.Ticket.String())
	}
	mem.answer = append(mem.answer, "}\n"...)
	_, _ = w.Write(mem.answer) // fails only if the caller has gone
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
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		wire.Problem(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over %d KiB", wire.MaxBody>>10))
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		wire.Problem(w, http.StatusRequestTimeout, fmt.Sprintf("the request did not arrive within %v", listen.ReadTimeout))
	} else {
		wire.Problem(w, http.StatusBadRequest, "cannot read the body: "+err.Error())
	}
	return false
}
