package rules

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/mete/mete/internal/clean"
)

// ClientAddr returns the address that [Request.SetHTTP] finds for a request from
// the peer with these X-Forwarded-For lines, and whether the peer is a trusted
// proxy. The address is invalid if the peer has none.
func (r *Request) ClientAddr(peer string, forwardedFor []string) (client netip.Addr, relayed bool) {
	addr, ok := clean.ParseAddress(peer)
	trusted := &r.policy.trusted
	if !ok || len(trusted.patterns) == 0 || !trusted.fits(&value{addr: addr}, &r.buckets) {
		return addr, false
	}
	return forwardedClient(addr, forwardedFor, trusted, &r.buckets), true
}

// forwardedClient walks X-Forwarded-For from the right. Each trusted hop
// vouches for the entry before it; anything further left is the client's word.
func forwardedClient(hop netip.Addr, lines []string, trusted *condition, scratch *[]int32) netip.Addr {
	for _, line := range slices.Backward(lines) {
		for rest, more := line, true; more; {
			if !trusted.fits(&value{addr: hop}, scratch) {
				return hop
			}
			comma := strings.LastIndexByte(rest, ',')
			addr, ok := clean.ParseAddress(rest[comma+1:])
			if !ok {
				return hop
			}
			hop, rest, more = addr, rest[:max(comma, 0)], comma >= 0
		}
	}
	return hop
}
