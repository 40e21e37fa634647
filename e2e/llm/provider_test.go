package llm

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

const providerKey = "provider-dummy"

// Every answer is these two pieces: 40 bytes, and then 8.
const (
	opening = "An answer of forty bytes, and then more:"
	ending  = " the end"
)

// A bill is the tokens of one call. No kind includes another.
type bill struct{ fresh, cached, written, visible, reasoning int64 }

func (b bill) input() int64  { return b.fresh + b.cached + b.written }
func (b bill) output() int64 { return b.visible + b.reasoning }

// spend prices a bill as the gateway's rule file says, without mete's code.
func (b bill) spend() spend {
	hundredths := 300*b.fresh + 30*b.cached + 375*b.written + 1500*b.output()
	return spend{input: b.input(), output: b.output(), millionths: (hundredths + 99) / 100}
}

// A script says how the provider answers. The zero value answers in full.
type script struct {
	status     int    // if set, all calls fail with it
	pause      func() // called after a stream's opening, or before a plain answer
	errorEvent bool   // a stream ends in an error after its opening
	cut        bool   // a stream's connection breaks after its opening
}

// A provider serves every API, and keeps a ledger of what it bills.
type provider struct {
	t      *testing.T
	url    string
	script script

	mu     sync.Mutex
	bodies []string
	ledger spend
}

func startProvider(t *testing.T, s script) *provider {
	p := &provider{t: t, script: s}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.url = server.URL
	return p
}

func (p *provider) billed() spend {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ledger
}

func (p *provider) received() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.bodies
}

// admit bills a call. Each has other figures, so that rounding shows.
func (p *provider) admit(body string, hasCacheWrites bool) bill {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := int64(len(p.bodies))
	p.bodies = append(p.bodies, body)
	b := bill{fresh: 1201 + 7*n, cached: 803 + 3*n, visible: 57 + n, reasoning: 310 + n%11}
	if hasCacheWrites {
		b.written = 99 + n
	}
	if p.script.status == 0 {
		p.ledger = p.ledger.plus(b.spend())
	}
	return b
}

// A request is what the provider reads of a call.
type request struct {
	Stream  bool  `json:"stream"`
	Tools   []any `json:"tools"`
	Options struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.checkCredentials(r)
	body := must(io.ReadAll(r.Body))
	var asked request
	err := json.Unmarshal(body, &asked)
	if err != nil {
		p.t.Errorf("the provider got a bad body: %v", err)
	}

	var answer reply
	switch r.URL.Path {
	case "/v1/chat/completions":
		answer = chatReply(asked, p.admit(string(body), true))
	case "/v1/responses":
		answer = responsesReply(asked, p.admit(string(body), true))
	case "/v1/messages":
		answer = messagesReply(asked, p.admit(string(body), true))
	default:
		asked.Stream = strings.HasSuffix(r.URL.Path, ":streamGenerateContent")
		answer = geminiReply(asked, p.admit(string(body), false))
	}

	w.Header().Set("Content-Type", "application/json")
	switch {
	case p.script.status != 0:
		w.WriteHeader(p.script.status)
		fmt.Fprintf(w, `{"error":{"code":%d,"message":"overloaded"}}`, p.script.status)
	case asked.Stream:
		p.stream(w, answer)
	default:
		p.pause()
		fmt.Fprint(w, answer.whole)
	}
}

func (p *provider) checkCredentials(r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+providerKey {
		p.t.Errorf("the provider did not get its key: %v", r.Header)
	}
	if strings.Contains(fmt.Sprint(r.URL, r.Header), tenantKey) {
		p.t.Errorf("the provider got the tenant's key: %v %v", r.URL, r.Header)
	}
}

func (p *provider) pause() {
	if p.script.pause != nil {
		p.script.pause()
	}
}

func (p *provider) stream(w http.ResponseWriter, answer reply) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(events ...string) {
		for _, event := range events {
			fmt.Fprint(w, event)
			w.(http.Flusher).Flush()
		}
	}
	send(answer.start...)
	p.pause()
	switch {
	case p.script.cut:
		panic(http.ErrAbortHandler)
	case p.script.errorEvent:
		send(answer.failure)
	default:
		send(answer.rest...)
	}
}
