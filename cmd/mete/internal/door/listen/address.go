// Package listen binds addresses, and serves HTTP on them until it is told to stop.
package listen

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Address is a host and port. The zero Address is unset.
type Address struct {
	host, port string
}

// UnmarshalText reads HOST:PORT. An empty host means every interface.
func (a *Address) UnmarshalText(text []byte) error {
	host, digits, splitErr := net.SplitHostPort(string(text))
	port, portErr := strconv.ParseUint(digits, 10, 16)
	if splitErr != nil || portErr != nil {
		return fmt.Errorf("%q is not a host and port, such as 127.0.0.1:8420 or :8420", text)
	}
	if strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	*a = Address{host, strconv.FormatUint(port, 10)}
	return nil
}

func (a Address) String() string { return net.JoinHostPort(a.host, a.port) }

// IsSet reports whether an address was given.
func (a Address) IsSet() bool { return a.port != "" }

// AnyPort reports whether the port is 0, which takes any free one.
func (a Address) AnyPort() bool { return a.port == "0" }

// IsLoopback reports whether only this machine can connect. Of names, only
// localhost counts: what another resolves to may change.
func (a Address) IsLoopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return err == nil && ip.IsLoopback()
}

// Listen binds the address.
func (a Address) Listen() (net.Listener, error) {
	return net.Listen("tcp", a.String())
}
