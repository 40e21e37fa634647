// Package proxy is the limiting reverse proxy.
package proxy

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// Proxy passes the requests that an engine admits to an upstream.
type Proxy struct {
	engine     *rules.Engine
	upstream   Upstream
	limit      func(http.Handler) http.Handler
	transports transports
	buffers    buffers
	prompts    promptRoom
	timeouts   timeouts
	cutOff     chan struct{} // closed when a stop has no more time for requests
	log        *slog.Logger
	copyLog    *log.Logger
	warnings   *warn.Log
}

// New returns a proxy, or an error if a rule cannot work in one.
func New(engine *rules.Engine, upstream Upstream, logger *slog.Logger) (*Proxy, error) {
	(*core.Engine)(engine).AllowResponseCosts()
	opts := append(llmAttributes(), httplimit.WithRefusal(refuse), httplimit.WithLogger(logger))
	limit, err := httplimit.New(engine, opts...)
	if err != nil {
		return nil, err
	}
	if upstream.holdsKey() {
		(*core.Engine)(engine).RequireVerifier()
	}
	p := &Proxy{
		engine:     engine,
		upstream:   upstream,
		limit:      limit,
		transports: newTransports(),
		prompts:    promptRoom{size: promptRoomBytes, held: map[mete.Key]int64{}},
		timeouts:   defaultTimeouts,
		cutOff:     make(chan struct{}),
		log:        logger,
		warnings:   warn.New(logger),
	}
	p.copyLog = log.New(copyLog{p}, "", 0)
	return p, nil
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, leave := context.WithCancel(r.Context())
	defer leave()
	r = r.WithContext(ctx) // a copy, since the server needs its own body back
	x := &exchange{proxy: p, client: ctx, leave: leave}
	if r.ContentLength != 0 {
		x.upload = newUpload(w, r, x)
		defer x.upload.end()
		r.Body = x.upload
	}
	if r.ProtoMajor == 2 {
		stream := newStream(w, x)
		defer stream.startWrite() // net/http writes the last of the response
		w = stream
	}
	// The rules would see no path in x:http://host/login, and the upstream would.
	// HTTP/2 lets a space through, which would end the target in HTTP/1.
	notAPath := r.URL.Opaque != "" || r.Method == http.MethodConnect || strings.Contains(r.URL.RawQuery, " ")
	denied := p.gate(r)
	switch {
	case denied != nil:
		p.deny(w, r, denied)
	case notAPath:
		http.Error(w, "Bad Request: the request's target is not a path.", http.StatusBadRequest)
	case p.hasLLMRules():
		x.serveLLM(w, r)
	case isGRPC(r.Header):
		x.serveCall(w, r)
	default:
		p.limit(http.HandlerFunc(x.forward)).ServeHTTP(w, r)
	}
}

func refuse(w http.ResponseWriter, _ *http.Request, res *rules.Result) {
	if c, ok := w.(*call); ok {
		c.refuse(res)
		return
	}
	header.Refuse(w, http.StatusTooManyRequests)
}

// buffers spares each response a new buffer for copying.
type buffers struct{ pool sync.Pool }

type buffer = [32 << 10]byte

func (b *buffers) Get() []byte {
	if buf, ok := b.pool.Get().(*buffer); ok {
		return buf[:]
	}
	return new(buffer)[:]
}

func (b *buffers) Put(buf []byte) { b.pool.Put((*buffer)(buf)) }
