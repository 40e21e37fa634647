package accesslog

import (
	"bytes"
	"errors"
	"net/netip"
	"unsafe"
)

var errPrefix = errors.New("an unknown prefix, or a client that is neither an address nor a name")

// setLeadingClient takes a client from a place where a line's prefix could be mistaken for it.
func (p *parser) setLeadingClient(client []byte) error {
	if err := p.setClient(client); err != nil {
		return err
	}
	if !isClient(p.client) {
		return errPrefix
	}
	return nil
}

// isClient tells an address or a name from one with something stuck to its front,
// as in grep's "access.log:192.0.2.1".
func isClient(b []byte) bool {
	name := len(b) // what is left without the digits and dots at the end
	for name > 0 && (isDigit(b[name-1]) || b[name-1] == '.') {
		name--
	}
	if name == 0 {
		return true
	}
	if !bytes.ContainsAny(b, `:|[]<>"`) {
		endsWithIPv4 := bytes.Count(b[name:], []byte(".")) >= 3
		return !endsWithIPv4
	}
	if isAddress(b) || string(b) == "unix:" {
		return true
	}
	host, port, hasPort := bytes.CutLast(b, []byte(":"))
	if !hasPort || !onlyDigits(port) {
		return isAddress(bytes.Trim(b, "[]"))
	}
	return isAddress(bytes.Trim(host, "[]")) || !bytes.ContainsAny(host, `:|[]<>"`)
}

func isAddress(b []byte) bool {
	_, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(b), len(b))) // a copy would allocate
	return err == nil
}

// withoutPort takes a port that is always there, even after an IPv6 address with no brackets.
func withoutPort(address []byte) []byte {
	host, _, _ := bytes.CutLast(address, []byte(":"))
	if bytes.HasPrefix(host, []byte("[")) && bytes.HasSuffix(host, []byte("]")) {
		return host[1 : len(host)-1]
	}
	return host
}
