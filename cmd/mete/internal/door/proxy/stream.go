package proxy

import (
	"net/http"
	"time"
)

// A stream cuts off an HTTP/2 client that stops reading one response. Flow
// control then holds the writes back, so the connection has none to time.
type stream struct {
	http.ResponseWriter
	control  *http.ResponseController
	exchange *exchange
}

func newStream(w http.ResponseWriter, x *exchange) *stream {
	return &stream{w, http.NewResponseController(w), x}
}

func (s *stream) Write(b []byte) (int, error) {
	s.startWrite()
	n, err := s.ResponseWriter.Write(b)
	s.endWrite(err)
	return n, err
}

func (s *stream) FlushError() error {
	s.startWrite()
	err := s.control.Flush()
	s.endWrite(err)
	return err
}

func (s *stream) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s *stream) startWrite() {
	_ = s.control.SetWriteDeadline(time.Now().Add(s.exchange.proxy.timeouts.stall)) // never fails in HTTP/2
}

// endWrite clears the deadline, which would strike between writes too.
func (s *stream) endWrite(err error) {
	_ = s.control.SetWriteDeadline(time.Time{})
	if err != nil {
		s.exchange.leave()
	}
}
