// Package listen binds addresses, and serves HTTP on them until it is told to stop.
package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Address is a host and port, or a Unix socket. The zero Address is unset.
type Address struct {
	host, port string
	socket     string // a path
}

// Socket returns the address of a Unix socket.
func Socket(path string) Address { return Address{socket: path} }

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
	*a = Address{host: host, port: strconv.FormatUint(port, 10)}
	return nil
}

func (a Address) String() string {
	if a.IsSocket() {
		return a.socket
	}
	return net.JoinHostPort(a.host, a.port)
}

// IsSocket reports whether the address is a Unix socket's.
func (a Address) IsSocket() bool { return a.socket != "" }

// IsSet reports whether an address was given.
func (a Address) IsSet() bool { return a.port != "" || a.IsSocket() }

// AnyPort reports whether the port is 0, which takes any free one.
func (a Address) AnyPort() bool { return a.port == "0" }

// IsLoopback reports whether only this machine can connect. Of names, only
// localhost counts: what another resolves to may change.
func (a Address) IsLoopback() bool {
	ip, err := netip.ParseAddr(a.host)
	return a.IsSocket() || err == nil && ip.IsLoopback()
}

// Listen binds the address.
func (a Address) Listen() (net.Listener, error) {
	if !a.IsSocket() {
		return net.Listen("tcp", a.String())
	}
	if isAbandoned(a.socket) {
		if err := os.Remove(a.socket); err != nil {
			return nil, err
		}
	}
	return net.Listen("unix", a.socket)
}

// isAbandoned reports whether path is a socket that a killed process left behind.
func isAbandoned(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode().Type() != os.ModeSocket {
		return false
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close() // nothing was written
	}
	return errors.Is(err, syscall.ECONNREFUSED)
}
