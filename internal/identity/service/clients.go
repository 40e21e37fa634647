package service

import (
	"context"
	"errors"
	"net/netip"
	"sync"
	"time"
)

// placesPerClient is how many calls for new values an address may have in flight.
// A call that brings no row keeps its place for a second more, so this is also the
// most 404s that the address can cause in any second.
const placesPerClient = 50

var (
	errCapped  = errors.New("too many lookups for the client's address have just found nothing")
	errCrowded = errors.New("too many lookups for the client's address are in flight")
)

// clients keeps the places of each address that holds or awaits one.
type clients struct {
	mu        sync.Mutex
	byNetwork map[netip.Prefix]*place
}

// A place is one of an address's, and all of those share this record. A nil place
// is that of a call which needed none.
type place struct {
	clients *clients
	network netip.Prefix
	taken   chan struct{}

	// These are under clients.mu.
	users  int // that hold a place or wait for one
	wasted int // places that are kept after their calls
}

func newClients() *clients { return &clients{byNetwork: map[netip.Prefix]*place{}} }

// networkOf takes an IPv6 client by its /64, all of which it can usually send from.
func networkOf(client netip.Addr) netip.Prefix {
	client = client.Unmap()
	return netip.PrefixFrom(client, min(client.BitLen(), 64)).Masked()
}

// try returns a place if one is free, or else nil.
func (c *clients) try(client netip.Addr) *place {
	p, _ := c.enter(client)
	select {
	case p.taken <- struct{}{}:
		return p
	default:
		p.leave()
		return nil
	}
}

// wait returns a place once one is free. It does not wait if all of them were wasted.
func (c *clients) wait(ctx context.Context, client netip.Addr) (*place, error) {
	p, capped := c.enter(client)
	if capped {
		p.leave()
		return nil, errCapped
	}
	select {
	case p.taken <- struct{}{}:
		return p, nil
	case <-time.After(timeout):
		p.leave()
		return nil, errCrowded
	case <-ctx.Done():
		p.leave()
		return nil, ctx.Err()
	}
}

func (c *clients) enter(client netip.Addr) (p *place, capped bool) {
	network := networkOf(client)
	c.mu.Lock()
	defer c.mu.Unlock()
	p = c.byNetwork[network]
	if p == nil {
		p = &place{clients: c, network: network, taken: make(chan struct{}, placesPerClient)}
		c.byNetwork[network] = p
	}
	p.users++
	return p, p.wasted >= placesPerClient
}

func (p *place) leave() {
	p.clients.mu.Lock()
	defer p.clients.mu.Unlock()
	p.users--
	if p.users == 0 {
		delete(p.clients.byNetwork, p.network)
	}
}

// free gives the place back.
func (p *place) free() {
	if p == nil {
		return
	}
	<-p.taken
	p.leave()
}

// waste gives the place back in a second.
func (p *place) waste() {
	if p == nil {
		return
	}
	p.addWasted(1)
	time.AfterFunc(time.Second, func() {
		p.addWasted(-1)
		p.free()
	})
}

func (p *place) addWasted(n int) {
	p.clients.mu.Lock()
	defer p.clients.mu.Unlock()
	p.wasted += n
}
