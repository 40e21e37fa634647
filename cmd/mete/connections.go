package main

import (
	"fmt"
	"net/netip"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

const (
	// A quarter of the open files, up to this many, are for state, rules and Redis.
	mostSpareFiles = 1024
	mostAdminSeats = 256
)

// connectionFlags bound a node's connections.
type connectionFlags struct {
	MaxConnections uint32 `default:"10000" help:"The most connections on each port, if the limit on open files allows. 0 leaves only that limit."`
}

// limitConnections bounds ports that are bound. Each has its own share of the
// open files, so that a flood on one stops no other, and no save.
func (f *nodeFlags) limitConnections(n *node, ports []port) error {
	files, err := listen.MaxOpenFiles()
	if err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	adminSeats := min(files/16, mostAdminSeats)
	share := (files - min(files/4, mostSpareFiles) - adminSeats) / (len(ports) - 1)
	for i, p := range ports {
		limits := listen.Limits{Seats: share, Exempt: n.uncapped, Guarded: f.Token.IsSet()}
		if p.public {
			limits.Seats /= 2 // the proxy opens a connection to the upstream for each
		}
		if f.MaxConnections > 0 {
			limits.Seats = int(min(uint32(limits.Seats), f.MaxConnections))
		}
		if p.last {
			limits.Seats, limits.Guarded = adminSeats, f.AdminToken.IsSet()
		}
		ports[i].listener = listen.Limit(p.listener, limits, n.log.With("port", p.name()))
	}
	return nil
}

// uncapped reports whether a peer speaks for many clients.
func (n *node) uncapped(peer netip.Addr) bool {
	request := n.engine.NewRequest(rules.ViaHTTP)
	defer request.Release()
	_, trusted := (*core.Request)(request).ClientAddr(peer.String(), nil)
	return trusted || peer.IsLoopback()
}
