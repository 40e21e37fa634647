package proxy

import (
	"bytes"
	"io"
	"net/http"

	"github.com/mete/mete/cmd/mete/internal/door/llm"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
)

// A metering is what an exchange keeps while a rule names an llm. attribute.
type metering struct {
	exchange *exchange
	request  *http.Request // as the client addressed it
	prompt   prompt
	call     *llm.Call // nil unless the request is metered
	price    *policy.Price
	ticket   *core.Ticket

	status int        // what the rules take for the response's; 0 if there is none
	meter  *llm.Meter // nil until the upstream answers a call
}

// load makes the request send the body that was read, or the call's form of it.
func (m *metering) load(r *http.Request, body []byte) {
	m.prompt.outgoing = bytes.NewReader(body)
	m.prompt.unsent = int64(len(body))
	if m.call != nil {
		m.prompt.outgoing, m.prompt.unsent = m.call.Body()
		m.call.Release()
		r.Header.Set("Accept-Encoding", "identity")
		r.Header.Del("X-Goog-Fieldmask") // it could leave the usage out of the response
	}
	r.Body = &m.prompt
	r.ContentLength = m.prompt.unsent
	r.TransferEncoding = nil
	r.Header.Del("Expect")
}

// forward passes an admitted request on, and settles it however that ends.
func (m *metering) forward(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	if m.ticket != nil {
		r = r.WithContext(core.WithTicket(ctx, m.ticket, false))
	}
	aborted := true
	defer func() {
		used, known := m.usage()
		if known {
			core.NoteLLMUsage(m.ticket, m.price, policy.Tokens(used))
		}
		failed := aborted && ctx.Err() == nil // a client's leaving is no failure
		core.Finish(ctx, m.ticket, m.status, failed)
	}()
	m.exchange.forward(w, r)
	aborted = false
}

// usage returns what the call is charged. If that is not known, its estimate stands.
func (m *metering) usage() (used llm.Usage, known bool) {
	if m.call == nil {
		return llm.Usage{}, false
	}
	if m.meter == nil {
		sent := m.prompt.end()
		return llm.Usage{}, !sent
	}
	used, reported := m.meter.Usage()
	succeeded := m.status/100 == 2
	if !reported && !succeeded {
		return llm.Usage{}, true
	}
	return used, true
}

// follow sees the upstream's response, and puts a meter on that of a call.
func (m *metering) follow(res *http.Response) {
	if policy.IsStatus(res.StatusCode) {
		m.status = res.StatusCode
	}
	if m.call == nil {
		return
	}
	if isCompressed(res.Header) {
		m.exchange.proxy.warnings.Warn("a response's usage could not be read", "the upstream compressed it unasked")
	}
	m.meter = m.call.Watch(res)
	res.Body = &meteredBody{meter: m.meter, exchange: m.exchange}
}

// A meteredBody is read on when its client has left, since the usage comes last.
type meteredBody struct {
	meter    *llm.Meter
	exchange *exchange
	ended    bool
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.meter.Read(p)
	b.ended = err != nil
	return n, err
}

func (b *meteredBody) Close() error {
	if !b.ended {
		b.exchange.leave()                  // which starts the linger, and that bounds the reading
		_, _ = io.Copy(io.Discard, b.meter) // after an error, the meter has what passed
	}
	return b.meter.Close()
}
