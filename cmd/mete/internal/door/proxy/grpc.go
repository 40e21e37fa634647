package proxy

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/text/grpcstatus"
	"github.com/mete/mete/rules"
)

// isGRPC reports whether the headers are those of a gRPC call or its response.
// gRPC-Web is plain HTTP here, since its status is in its body.
func isGRPC(h http.Header) bool {
	rest, ok := strings.CutPrefix(strings.ToLower(h.Get("Content-Type")), "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

// A call is the writer that the middleware gets for a gRPC call. It keeps the
// middleware's own answer, to be put in gRPC's terms, and tells it the call's status.
type call struct {
	exchange *exchange
	header   http.Header
	arrived  time.Time
	timeout  time.Duration

	ownStatus int
	ownText   bytes.Buffer
	refusal   *status.Status

	response *http.Response // the upstream's
	failure  *status.Status // given in place of the upstream's
}

func (x *exchange) serveCall(w http.ResponseWriter, r *http.Request) {
	timeout := parseTimeout(r.Header.Get("Grpc-Timeout"))
	c := &call{exchange: x, header: w.Header(), arrived: time.Now(), timeout: timeout}
	x.call = c
	admitted := httplimit.Run(x.proxy.limit, c, r, func(r *http.Request) {
		x.forward(w, r)
		if c.Status() == 0 {
			x.leave() // so that the call counts, as one whose client hung up
		}
	})
	if !admitted {
		writeTrailersOnly(w, c.ownAnswer())
	}
}

func (c *call) Header() http.Header         { return c.header }
func (c *call) WriteHeader(status int)      { c.ownStatus = status }
func (c *call) Write(b []byte) (int, error) { return c.ownText.Write(b) }

func (c *call) timeLeft() time.Duration { return c.timeout - time.Since(c.arrived) }

func (c *call) refuse(res *rules.Result) {
	c.refusal = grpcstatus.Refusal(res)
	c.header.Set(grpcstatus.PushbackKey, grpcstatus.Pushback(res, c.timeLeft()))
}

// ownAnswer returns the status of a call that the middleware did not admit.
func (c *call) ownAnswer() *status.Status {
	text := strings.TrimSpace(c.ownText.String())
	switch {
	case c.refusal != nil:
		return c.refusal
	case c.ownStatus == http.StatusBadRequest:
		return status.New(codes.InvalidArgument, text)
	case c.ownStatus == http.StatusUnauthorized:
		return status.New(codes.Unauthenticated, text)
	}
	return grpcstatus.Undecided()
}

// fail returns the status of a call that the upstream left without one.
func (c *call) fail(message string, cause error) *status.Status {
	if c.timeLeft() <= 0 { // a server resets such a call, which is no fault of its own
		c.failure = status.New(codes.DeadlineExceeded, "the call's deadline passed")
		return c.failure
	}
	c.exchange.proxy.warn(message, cause.Error())
	c.failure = status.New(codes.Unavailable, message)
	return c.failure
}

// Status returns the HTTP status that rules see, or 0 if the call has none.
func (c *call) Status() int {
	res := c.response
	switch {
	case c.failure != nil:
		return grpcstatus.HTTP(c.failure.Code())
	case res == nil:
		return 0
	case res.StatusCode != http.StatusOK || !isGRPC(res.Header):
		return res.StatusCode
	}
	for _, h := range []http.Header{res.Trailer, res.Header} {
		if code, err := strconv.ParseUint(h.Get("Grpc-Status"), 10, 32); err == nil {
			return grpcstatus.HTTP(codes.Code(code))
		}
	}
	return 0
}

// follow keeps the upstream's response, whose trailers will have the status.
func (c *call) follow(res *http.Response) {
	c.response = res
	if res.StatusCode == http.StatusOK && isGRPC(res.Header) {
		res.Body = callBody{res.Body, c}
	}
}

// A callBody ends with UNAVAILABLE if the upstream breaks off. A reset stream
// would read as INTERNAL, after which clients do not call again.
type callBody struct {
	io.ReadCloser
	call *call
}

func (b callBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == nil || err == io.EOF || b.call.exchange.client.Err() != nil {
		return n, err
	}
	b.call.response.Trailer = make(http.Header)
	setStatus(b.call.response.Trailer, b.call.fail(brokeOff, err))
	return n, io.EOF
}

// writeTrailersOnly answers in one frame, the only kind of answer that clients retry.
func writeTrailersOnly(w http.ResponseWriter, s *status.Status) {
	h := w.Header()
	h.Set("Content-Type", "application/grpc")
	h["Content-Length"] = nil // or net/http would add one to the call's metadata
	setStatus(h, s)
	w.WriteHeader(http.StatusOK)
}

func setStatus(h http.Header, s *status.Status) {
	h.Set("Grpc-Status", strconv.Itoa(int(s.Code())))
	h.Set("Grpc-Message", url.PathEscape(s.Message()))
	if whole := s.Proto(); len(whole.Details) > 0 {
		details, _ := proto.Marshal(whole) // fails only for text that is not UTF-8
		h.Set("Grpc-Status-Details-Bin", base64.RawStdEncoding.EncodeToString(details))
	}
}

var timeoutUnits = map[byte]time.Duration{
	'H': time.Hour, 'M': time.Minute, 'S': time.Second,
	'm': time.Millisecond, 'u': time.Microsecond, 'n': time.Nanosecond,
}

// parseTimeout reads grpc-timeout: up to eight digits and a unit. A bad one is
// for the upstream to refuse.
func parseTimeout(text string) time.Duration {
	if len(text) < 2 || len(text) > 9 {
		return grpcstatus.NoDeadline
	}
	unit, known := timeoutUnits[text[len(text)-1]]
	n, err := strconv.ParseUint(text[:len(text)-1], 10, 32)
	if !known || err != nil || time.Duration(n) > grpcstatus.NoDeadline/unit {
		return grpcstatus.NoDeadline
	}
	return time.Duration(n) * unit
}
