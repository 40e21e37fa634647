package engine

import (
	"net/netip"
	"strings"

	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/text/clean"
)

// The headers that list every hop.
const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
)

func (r *Request) setAddress(addr netip.Addr) {
	r.values[policy.AttrIP] = match.Value{Addr: addr, Present: true}
}

// setClient sets ip to an address, or to whatever else names the client.
func (r *Request) setClient(client string) {
	if addr, ok := clean.ParseAddress(client); ok {
		r.setAddress(addr)
	} else {
		r.put(policy.AttrIP, client)
	}
}

// setPeer sets ip to the peer, or to the client that a trusted peer names.
func (r *Request) setPeer(peer string, headers Headers) {
	p := r.policy
	switch {
	case p.Client.HasProxies:
		client, _ := r.ClientAddr(peer, headers(p.Client.Header))
		if client.IsValid() {
			r.setAddress(client)
		} else {
			r.put(policy.AttrIP, peer)
		}
	case p.Attributes[policy.AttrIP].Matched:
		r.setClient(peer)
	default: // parsing can wait until a key needs it
		r.values[policy.AttrIP] = match.Value{Text: peer, Present: true, Unparsed: true}
	}
}

// ClientAddr returns the address that [Request.SetHTTP] finds for a request from
// the peer with these lines of the client's header, and whether the peer is a
// trusted proxy. The address is invalid if there is none.
func (r *Request) ClientAddr(peer string, lines []string) (client netip.Addr, relayed bool) {
	client, relayed = r.readHop(peer)
	if !relayed {
		return client, false
	}
	name := r.policy.Client.Header
	isList := name == forwardedFor || name == forwarded
	// The walk is from the right. Each trusted hop vouches for the entry before
	// it; anything further left is the client's word.
	for i := len(lines) - 1; i >= 0; i-- {
		for rest, more := lines[i], true; more; {
			var entry string
			rest, entry, more = cutLastEntry(rest)
			if name == forwarded {
				entry = forParameter(entry)
			}
			addr, trusted := r.readHop(entry)
			if addr.IsValid() {
				client = addr
			}
			if !trusted || !isList || strings.TrimSpace(entry) == "" {
				return client, true
			}
		}
	}
	return client, true
}

// readHop returns a hop's address, if it has one, and whether it is trusted.
func (r *Request) readHop(hop string) (addr netip.Addr, trusted bool) {
	addr, ok := clean.ParseAddress(hop)
	if !ok {
		return netip.Addr{}, r.policy.Client.TrustsUnix && isUnixPeer(strings.TrimSpace(hop))
	}
	return addr, r.policy.Client.Trusted.Fits(&match.Value{Addr: addr}, &r.scratch)
}

// isUnixPeer knows Go's names for one, "@", "" or a path, and nginx's "unix:".
func isUnixPeer(peer string) bool {
	return peer == "" || peer[0] == '@' || peer[0] == '/' || strings.HasPrefix(peer, "unix:")
}

// cutLastEntry pays no heed to quotes: a client could open one to swallow what
// a proxy appends.
func cutLastEntry(list string) (rest, entry string, more bool) {
	rest, entry, more = strings.CutLast(list, ",")
	if !more {
		return "", list, false
	}
	return rest, entry, true
}

// forParameter returns the node in one element of Forwarded (RFC 7239), or "" if
// it does not name exactly one.
func forParameter(element string) (node string) {
	found := 0
	for pair := range strings.SplitSeq(element, ";") {
		name, text, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if strings.EqualFold(name, "for") {
			node = strings.Trim(text, `"`)
			found++
		}
	}
	if found != 1 {
		return ""
	}
	node, _, _ = strings.Cut(node, ":_") // an obfuscated port
	return node
}
