package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/llm"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

const (
	// longestRetry is the most that a client is left to sleep. Some would for days.
	longestRetry = time.Minute
	cannotDecide = "the rate limiter could not decide on this request"
)

// refuseLLM answers a request that the rules did not admit.
func (p *Proxy) refuseLLM(w http.ResponseWriter, r *http.Request, res *rules.Result) {
	status := header.Status(res.Outcome)
	if status != http.StatusTooManyRequests {
		p.answerLLM(w, r, status, cannotDecide)
		return
	}
	h := w.Header()
	message := "this request can never be admitted"
	if res.Outcome == mete.Limited {
		message = "this request is over a rate limit"
		millis := (res.RetryAfter + time.Millisecond - 1).Milliseconds()
		h.Set("Retry-After-Ms", strconv.FormatInt(max(millis, 1), 10))
	}
	worthRetrying := res.Outcome == mete.Limited && res.RetryAfter <= longestRetry
	h.Set("X-Should-Retry", strconv.FormatBool(worthRetrying))
	for applied := range core.Enforced(res) {
		if applied.Decision.Outcome == res.Outcome {
			message += fmt.Sprintf(" (rule %s)", core.QuotedName(applied))
			break
		}
	}
	p.answerLLM(w, r, status, message)
}

// rejectLLM answers a request that the rules cannot judge.
func (p *Proxy) rejectLLM(w http.ResponseWriter, r *http.Request, err error) {
	var status int
	message := err.Error()
	switch {
	case errors.Is(err, errPromptTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, errPromptSlow):
		status = http.StatusRequestTimeout
	case errors.Is(err, errNoPromptRoom):
		p.warnings.Warn("refused a request", "the room for request bodies is full")
		status = http.StatusServiceUnavailable
	case errors.Is(err, core.ErrLeft):
		status, message = http.StatusServiceUnavailable, cannotDecide
	case errors.Is(err, core.ErrIdentity):
		p.warnings.Warn("cannot decide", err)
		status, message = http.StatusServiceUnavailable, cannotDecide
	case errors.Is(err, core.ErrCaller): // not the client's fault, and none of its business
		p.warnings.Warn("the server gave the rate limiter a bad attribute", err)
		status, message = http.StatusInternalServerError, cannotDecide
	default:
		status = header.Reject(w.Header(), err)
	}
	p.answerLLM(w, r, status, message)
}

// answerLLM is [Proxy.writeLLMError] with the headers that let a page read it.
func (p *Proxy) answerLLM(w http.ResponseWriter, r *http.Request, status int, message string) {
	isPreflight := header.AllowOrigin(w.Header(), r.Method, r.Header, p.engine)
	if isPreflight {
		w.WriteHeader(http.StatusNoContent)
		return
	}
	p.writeLLMError(w, r, status, message)
}

// writeLLMError answers in the API's own shape, so that its clients raise their own errors.
func (p *Proxy) writeLLMError(w http.ResponseWriter, r *http.Request, status int, message string) {
	h := w.Header()
	h.Set("Content-Type", "application/json")
	h.Set("Cache-Control", "no-store")
	switch status {
	case http.StatusServiceUnavailable:
		h.Set("Retry-After", "1")
		h.Set("X-Should-Retry", "true")
	case http.StatusTooManyRequests, http.StatusRequestTimeout, http.StatusBadGateway:
	default:
		h.Set("X-Should-Retry", "false")
	}
	if h.Get("Access-Control-Expose-Headers") != "" {
		h.Add("Access-Control-Expose-Headers", "Retry-After-Ms, X-Should-Retry")
	}
	api, _ := llm.Route(r.Method, r.URL.Path)
	w.WriteHeader(status)
	_, _ = w.Write(api.ErrorBody(status, message)) // a client that has gone needs no answer
}
