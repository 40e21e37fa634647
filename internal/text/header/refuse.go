package header

import (
	"errors"
	"net/http"

	"github.com/mete/mete/rules"
)

var (
	tooMany     = []byte("Too Many Requests: this request is over a rate limit.\n")
	unavailable = []byte("Service Unavailable: the rate limiter could not decide on this request.\n")
)

// Reject returns the status for a client's bad request. If that is 401, it also
// sets the challenge that must go with it.
func Reject(h http.Header, cause error) (status int) {
	if _, unknown := errors.AsType[*rules.RequiredError](cause); !unknown {
		return http.StatusBadRequest
	}
	h.Set("WWW-Authenticate", "Bearer")
	return http.StatusUnauthorized
}

// Refuse answers with 429 or 503 in plain text. It does less than http.Error,
// since in a flood most requests end here.
func Refuse(w http.ResponseWriter, status int) {
	values := []string{"text/plain; charset=utf-8", "no-store"} // one allocation for both
	h := w.Header()
	h["Content-Type"] = values[:1:1]
	h["Cache-Control"] = values[1:]
	w.WriteHeader(status)
	body := tooMany
	if status != http.StatusTooManyRequests {
		body = unavailable
	}
	_, _ = w.Write(body) // a client that has gone needs no answer
}
