package proxy

import (
	"errors"
	"mime"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mete/mete/cmd/mete/internal/door/llm"
	"github.com/mete/mete/httplimit"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// Why a request cannot be metered.
var (
	errUpgrade     = errors.New("an upgraded connection cannot be metered")
	errUnknownCall = errors.New("this request cannot be metered: it is not a call that mete knows")
	errOddSpelling = errors.New("this request cannot be metered: its method or path can be read in several ways")
	errEncoded     = errors.New("this request cannot be metered: its body must be uncompressed UTF-8")
)

// llmAttributes tells the middleware that the proxy has the llm. attributes, so that rules
// may name them, now or after a reload. Such rules take requests to [exchange.serveLLM].
func llmAttributes() (opts []httplimit.Option) {
	for _, name := range policy.LLMNames {
		opts = append(opts, httplimit.WithAttribute(name, func(*http.Request) string { return "" }))
	}
	return opts
}

// serveLLM stands in for the middleware while a rule names an llm. attribute.
func (x *exchange) serveLLM(w http.ResponseWriter, r *http.Request) {
	if isGRPC(r.Header) {
		x.serveUnmeteredCall(w, r)
		return
	}
	declineH2C(r.Header) // Java's client offers it with every call
	m := &metering{exchange: x, request: r, prompt: prompt{room: &x.proxy.prompts}}
	x.metering = m
	defer m.prompt.end()
	admitted := m.admit(w, r)
	if admitted {
		m.forward(w, r)
	}
}

// serveUnmeteredCall serves gRPC, whose tokens mete cannot count.
func (x *exchange) serveUnmeteredCall(w http.ResponseWriter, r *http.Request) {
	req := (*core.Engine)(x.proxy.engine).NewRequest(rules.ViaHTTP)
	req.SetHTTP(r)
	refused := mustMeter(req, r)
	req.Release()
	if refused {
		writeTrailersOnly(w, status.New(codes.InvalidArgument, errUnknownCall.Error()))
		return
	}
	x.serveCall(w, r)
}

// admit returns true when the request may go on, and otherwise answers it.
func (m *metering) admit(w http.ResponseWriter, r *http.Request) bool {
	p := m.exchange.proxy
	engine := (*core.Engine)(p.engine)
	req := engine.NewRequest(rules.ViaHTTP)
	defer req.Release()
	req.SetHTTP(r)
	err := m.describe(req, r)
	if err != nil {
		p.rejectLLM(w, r, err)
		return false
	}
	res, err := engine.Admit(r.Context(), req)
	if err != nil {
		p.rejectLLM(w, r, err)
		return false
	}
	if res.Err != nil {
		p.warnings.Warn("cannot decide", res.Err)
	}
	header.Write(w.Header(), res)
	if !res.Allowed() {
		p.refuseLLM(w, r, res)
		return false
	}
	m.ticket = res.Ticket
	return true
}

// describe gives req its model and its estimate. It reads no body of a caller that
// the rules turn away.
func (m *metering) describe(req *core.Request, r *http.Request) error {
	if err := req.CheckRequired(r.Context()); err != nil {
		return err
	}
	api, obstacle := classify(r)
	if api != nil {
		m.prompt.sender = req.Sender(r.Context(), r)
		body, err := m.prompt.receive(r, m.exchange)
		if err != nil {
			return err
		}
		m.call, obstacle = api.Read(r.URL, body)
		m.load(r, body)
	}
	if obstacle != nil && mustMeter(req, r) {
		return obstacle
	}
	if m.call == nil {
		req.SetLLMFree("")
		return nil
	}
	m.price = req.SetLLMCall(core.LLMCall{
		Model:     m.call.Model,
		Input:     m.call.Input,
		MaxOutput: m.call.MaxOutput,
		Choices:   m.call.Choices,
		NoOutput:  m.call.Choices == 0,
	})
	return nil
}

// classify returns the API that is to read the request's body, or why a request that
// may use tokens cannot be metered. It returns neither for one that is free.
func classify(r *http.Request) (*llm.API, error) {
	if r.Header.Get("Upgrade") != "" {
		return nil, errUpgrade
	}
	if !isKnownCall(r) {
		posts := slices.Contains(methodsOf(r), http.MethodPost)
		switch {
		case (posts || r.ContentLength != 0) && mayReachModel(r):
			return nil, errOddSpelling
		case posts:
			return nil, errUnknownCall
		}
		return nil, nil
	}
	api, kind := llm.Route(r.Method, r.URL.Path)
	switch {
	case kind == llm.Free:
		return nil, nil
	case isEncoded(r.Header):
		return nil, errEncoded
	}
	return api, nil
}

// mustMeter reports whether an enforced rule would be evaded if the request went unread.
func mustMeter(req *core.Request, r *http.Request) bool {
	return req.MayChargeLLM(r.Context()) || mayReachModel(r) && req.MayNeedModel(r.Context())
}

// mayReachModel reports whether any router could take the path for that of a metered call.
func mayReachModel(r *http.Request) bool {
	readings, err := clean.Readings(r.URL.EscapedPath())
	if err != nil {
		return true
	}
	return slices.ContainsFunc(append(readings, r.URL.Path), func(path string) bool {
		_, kind := llm.Route(http.MethodPost, geminiCase.Replace(path))
		return kind == llm.Metered
	})
}

// geminiCase restores the capitals that a reading loses.
var geminiCase = strings.NewReplacer(
	":generatecontent", ":generateContent", ":streamgeneratecontent", ":streamGenerateContent",
)

// isEncoded reports whether the upstream could decode the body into another than mete reads.
func isEncoded(h http.Header) bool {
	if isCompressed(h) {
		return true
	}
	for _, line := range h["Content-Type"] {
		if !strings.Contains(line, ";") {
			continue
		}
		_, parameters, err := mime.ParseMediaType(line)
		charset := strings.ToLower(parameters["charset"])
		if err != nil || !slices.Contains([]string{"", "utf-8", "utf8"}, charset) {
			return true
		}
	}
	return false
}

func isCompressed(h http.Header) bool {
	return slices.ContainsFunc(h["Content-Encoding"], func(coding string) bool {
		return coding != "" && !strings.EqualFold(coding, "identity")
	})
}
