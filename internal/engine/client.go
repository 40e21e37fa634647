package engine

import (
	"cmp"
	"net/netip"
	"net/textproto"
	"net/url"
	"strings"

	"github.com/mete/mete/internal/text/clean"
)

// The headers that list every hop.
const (
	forwardedFor = "X-Forwarded-For"
	forwarded    = "Forwarded"
)

func (p *policy) setClient(c Client) error {
	at := site{}.field("client")
	if c.IPv6Prefix < 0 || c.IPv6Prefix > 128 {
		return at.field("ipv6_prefix").fault("use 1 to 128; 64 and 56 are usual", "an IPv6 prefix cannot have %d bits", c.IPv6Prefix)
	}
	p.ipv6Prefix = cmp.Or(c.IPv6Prefix, 64)

	ranges := make([]pattern, len(c.TrustedProxies))
	for i, r := range c.TrustedProxies {
		if !r.IsValid() {
			return at.field("trusted_proxies").item(i).fault(fixRange, "a trusted proxy's range is not valid")
		}
		ranges[i].addrs = clean.Range(r)
	}
	p.trusted = newCondition(attrIP, ranges)
	p.trustsUnix = c.TrustUnix

	switch {
	case !isToken(c.Header):
		return at.field("header").fault("write the name alone, such as CF-Connecting-IP", "%.64q cannot be the name of a header", c.Header)
	case c.Header != "" && !p.hasProxies():
		return at.field("header").fault("list the proxies that set it in trusted_proxies",
			"the client's header is believed only from trusted proxies, and there are none")
	}
	p.clientHeader = c.AddressHeader()

	for i, origin := range c.CORSOrigins {
		if !isOrigin(origin) {
			return at.field("cors_origins").item(i).fault(`write a scheme and a host, such as https://app.example, or "*" for all`,
				"%.64q is not an origin", origin)
		}
	}
	return nil
}

// AddressHeader returns the canonical name of Header, or of its default.
func (c *Client) AddressHeader() string {
	return textproto.CanonicalMIMEHeaderKey(cmp.Or(c.Header, forwardedFor))
}

func isOrigin(text string) bool {
	if text == "*" {
		return true
	}
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || strings.Contains(u.Host, "*") {
		return false
	}
	return strings.EqualFold(strings.TrimSuffix(text, "/"), u.Scheme+"://"+u.Host)
}

func (p *policy) hasProxies() bool { return len(p.trusted.patterns) > 0 || p.trustsUnix }

// setClient sets ip to an address, or to whatever else names the client.
func (r *Request) setClient(client string) {
	if addr, ok := clean.ParseAddress(client); ok {
		r.values[attrIP] = value{addr: addr, present: true}
	} else {
		r.put(attrIP, client)
	}
}

// setPeer sets ip to the peer, or to the client that a trusted peer names.
func (r *Request) setPeer(peer string, headers Headers) {
	p := r.policy
	switch {
	case p.hasProxies():
		client, _ := r.ClientAddr(peer, headers(p.clientHeader))
		if client.IsValid() {
			r.values[attrIP] = value{addr: client, present: true}
		} else {
			r.put(attrIP, peer)
		}
	case p.matched[attrIP]:
		r.setClient(peer)
	default: // parsing can wait until a key needs it
		r.values[attrIP] = value{text: peer, present: true, unparsed: true}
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
	name := r.policy.clientHeader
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
		return netip.Addr{}, r.policy.trustsUnix && isUnixPeer(strings.TrimSpace(hop))
	}
	return addr, r.policy.trusted.fits(&value{addr: addr}, &r.buckets)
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
