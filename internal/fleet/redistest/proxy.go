package redistest

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy is a TCP proxy that stands for the network between a client and Redis.
type Proxy struct {
	Addr string // host:port
	URL  string

	delay    atomic.Int64
	hung     atomic.Bool
	dropNext atomic.Bool

	mu     sync.Mutex
	target string
	era    context.Context // the current connections end with it
	endEra context.CancelFunc
}

// StartProxy forwards connections to target, a host:port.
func StartProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	l := listen(t)
	p := &Proxy{Addr: l.Addr().String(), URL: "redis://" + l.Addr().String(), target: target}
	p.era, p.endEra = context.WithCancel(context.Background())
	var links sync.WaitGroup
	links.Go(func() {
		for {
			client, err := l.Accept()
			if err != nil {
				return
			}
			links.Go(func() { p.link(client) })
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		p.endEra()
		links.Wait()
	})
	return p
}

// Delay holds back each reply for d.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// DropReply lets the next script call reach Redis, then closes its connection
// in place of the reply.
func (p *Proxy) DropReply() { p.dropNext.Store(true) }

// Hang discards all traffic and leaves connections open, as a partition does.
func (p *Proxy) Hang() { p.hung.Store(true) }

// Resume ends Hang. Connections that lost traffic stay silent for good.
func (p *Proxy) Resume() { p.hung.Store(false) }

// Switch sends new connections to target. Open ones stay where they are, as
// after a change in DNS.
func (p *Proxy) Switch(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// Cut closes every open connection.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.endEra()
	p.era, p.endEra = context.WithCancel(context.Background())
}

func (p *Proxy) link(client net.Conn) {
	defer func() { _ = client.Close() }()
	p.mu.Lock()
	target := p.target
	ctx, end := context.WithCancel(p.era)
	p.mu.Unlock()
	defer end()
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer func() { _ = server.Close() }()

	var silent, doomed atomic.Bool
	pump := func(from, to net.Conn, proceed func([]byte) bool) {
		defer end()
		buf := make([]byte, 64<<10)
		for {
			n, err := from.Read(buf)
			if err != nil || !proceed(buf[:n]) {
				return
			}
			if p.hung.Load() || silent.Load() {
				silent.Store(true)
			} else if _, err := to.Write(buf[:n]); err != nil {
				return
			}
		}
	}
	go pump(client, server, func(request []byte) bool {
		if p.dropNext.Load() && bytes.Contains(bytes.ToLower(request), []byte("\r\neval")) && p.dropNext.Swap(false) {
			doomed.Store(true)
		}
		return true
	})
	go pump(server, client, func([]byte) bool {
		time.Sleep(time.Duration(p.delay.Load()))
		return !doomed.Load()
	})
	<-ctx.Done()
}
