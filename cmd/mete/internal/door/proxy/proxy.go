// Package proxy is the limiting reverse proxy.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/internal/text/header"
	"github.com/mete/mete/rules"
)

// Upstream is the scheme and host of the application.
type Upstream struct{ scheme, host string }

// UnmarshalText reads a URL such as http://127.0.0.1:3000. It takes no path,
// since a client could then spell one page in ways that the rules see as two.
func (u *Upstream) UnmarshalText(text []byte) error {
	parsed, err := url.Parse(string(text))
	isHTTP := err == nil && (parsed.Scheme == "http" || parsed.Scheme == "https")
	if !isHTTP || parsed.Hostname() == "" {
		return errors.New("need an http or https URL, such as http://127.0.0.1:3000")
	}
	hasPath := parsed.Path != "" && parsed.Path != "/"
	if parsed.User != nil || hasPath || parsed.RawQuery != "" || parsed.Fragment != "" {
		return fmt.Errorf("requests are passed on unchanged, so the URL takes no user, path or query; use %s://%s",
			parsed.Scheme, parsed.Host)
	}
	*u = Upstream{parsed.Scheme, parsed.Host}
	return nil
}

func (u Upstream) String() string { return u.scheme + "://" + u.host }

// Proxy passes the requests that an engine admits to an upstream.
type Proxy struct {
	engine     *rules.Engine
	upstream   Upstream
	limit      func(http.Handler) http.Handler
	transports transports
	buffers    buffers
	timeouts   timeouts
	cutOff     chan struct{} // closed when a stop has no more time for requests
	log        *slog.Logger
	copyLog    *log.Logger
	warnings   *warn.Log
}

// New returns a proxy, or an error if a rule cannot work in one.
func New(engine *rules.Engine, upstream Upstream, logger *slog.Logger) (*Proxy, error) {
	limit, err := httplimit.New(engine, httplimit.WithRefusal(refuse), httplimit.WithLogger(logger))
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		engine:     engine,
		upstream:   upstream,
		limit:      limit,
		transports: newTransports(),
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
	switch {
	case notAPath:
		http.Error(w, "Bad Request: the request's target is not a path.", http.StatusBadRequest)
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
