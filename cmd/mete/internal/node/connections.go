package node

import (
	"fmt"
	"net/netip"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

const (
	// A quarter of the open files, up to this many, are for state, rules and Redis.
	mostSpareFiles = 1024
	mostAdminSeats = 256
)

// limitConnections caps the connections of ports that are bound. Each has its
// own share of the open files, so that a flood on one stops no other, and no save.
func (n *node) limitConnections(ports []Port) error {
	files, err := listen.MaxOpenFiles()
	if err != nil {
		return fmt.Errorf("reading the limit on open files: %w", err)
	}
	spareFiles := min(files/4, mostSpareFiles)
	adminSeats := min(files/16, mostAdminSeats)
	doors := len(ports) - 1
	filesPerDoor := (files - spareFiles - adminSeats) / doors

	for i, p := range ports {
		if p.address.IsSocket() { // whose file's permissions say who may connect
			continue
		}
		limits := listen.Limits{Exempt: n.speaksForMany}
		switch p.audience {
		case operators:
			limits.Seats = adminSeats
			limits.Guarded = n.config.AdminToken.IsSet()
		case programs, insiders:
			limits.Seats = n.config.capSeats(filesPerDoor)
			limits.Guarded = n.config.guardsPrograms()
		case anyone:
			// The proxy opens a connection to the upstream for each.
			limits.Seats = n.config.capSeats(filesPerDoor / 2)
		}
		ports[i].listener = listen.Limit(p.listener, limits, n.log.With("port", p.name()))
	}
	return nil
}

// capSeats applies --max-connections.
func (c *Config) capSeats(seats int) int {
	if c.MaxConnections == 0 {
		return seats
	}
	return int(min(int64(seats), int64(c.MaxConnections)))
}

// speaksForMany reports whether a peer is a trusted proxy, or on this machine.
func (n *node) speaksForMany(peer netip.Addr) bool {
	request := n.engine.NewRequest(rules.ViaHTTP)
	defer request.Release()
	_, trusted := (*engine.Request)(request).ClientAddr(peer.String(), nil)
	return trusted || peer.IsLoopback()
}
