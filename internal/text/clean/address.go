package clean

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"strings"
)

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// ParseRange reads an address range such as "10.0.0.0/8", or one address.
func ParseRange(s string) (netip.Prefix, error) {
	text := strings.TrimSpace(s)
	if addr, err := netip.ParseAddr(text); err == nil {
		return Range(netip.PrefixFrom(addr, addr.BitLen())), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%.64q is not an address or a range", s)
	}
	return Range(prefix), nil
}

// Range gives a range the form that plain gives to its addresses.
func Range(p netip.Prefix) netip.Prefix {
	if addr := plain(p.Addr()); p.Bits() >= 96 && addr.Is4() {
		p = netip.PrefixFrom(addr, p.Bits()-96)
	}
	return p.Masked()
}

// plain returns the IPv4 address that a mapped or NAT64 address stands for.
// Left as IPv6, all of those would share one prefix, and so one budget.
func plain(addr netip.Addr) netip.Addr {
	if nat64.Contains(addr) {
		b := addr.As16()
		return netip.AddrFrom4([4]byte(b[12:]))
	}
	return addr.Unmap()
}

// ParseAddress reads an address, with or without brackets, zone and port.
func ParseAddress(s string) (netip.Addr, bool) {
	if addr, ok := parseIPv4(s); ok {
		return addr, true
	}
	host := WithoutPort(strings.TrimSpace(s))
	if i := strings.IndexByte(host, '%'); i >= 0 && strings.Contains(host[:i], ":") {
		host = host[:i]
	}
	addr, err := netip.ParseAddr(host)
	return plain(addr), err == nil
}

// parseIPv4 reads "192.0.2.1" or "192.0.2.1:80" in one pass. Most peers are such,
// and the general way is a seventh of the middleware's time.
func parseIPv4(s string) (netip.Addr, bool) {
	var packed, octet uint32
	dots, digits, end := 0, 0, 0
	for ; end < len(s) && s[end] != ':'; end++ {
		c := s[end]
		leadingZero := digits == 1 && octet == 0
		switch {
		case isDigit(c) && !leadingZero:
			octet = octet*10 + uint32(c-'0')
			digits++
		case c == '.' && digits > 0:
			packed = packed<<8 | octet
			octet, digits = 0, 0
			dots++
		default:
			return netip.Addr{}, false
		}
		if octet > 255 {
			return netip.Addr{}, false
		}
	}
	for i := end + 1; i < len(s); i++ {
		if !isDigit(s[i]) {
			return netip.Addr{}, false
		}
	}
	var octets [4]byte
	binary.BigEndian.PutUint32(octets[:], packed<<8|octet)
	return netip.AddrFrom4(octets), dots == 3 && digits > 0
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

// WithoutPort returns the host in "host:80", "[::1]:80" or "[::1]", and
// anything else as it is.
func WithoutPort(s string) string {
	i := len(s) - 1
	for i >= 0 && isDigit(s[i]) {
		i--
	}
	// In an IPv6 address without brackets, the last colon starts no port.
	hasPort := i > 0 && s[i] == ':' && (s[i-1] == ']' || strings.IndexByte(s, ':') == i)
	if hasPort {
		s = s[:i]
	}
	if len(s) > 1 && s[0] == '[' && s[len(s)-1] == ']' {
		s = s[1 : len(s)-1]
	}
	return s
}
