package redistest

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// Ports are drawn from below the ephemeral range, which starts at 32768 on Linux and at
// 49152 on macOS. So the kernel gives none of them to a connection, or to a listener on port 0.
const (
	firstPort = 20000
	portCount = 12000
)

// FreePort returns a loopback TCP port that nothing listens on, and that no other test
// is given before this one ends, in any process.
func FreePort(t testing.TB) string {
	t.Helper()
	var err error
	for range 100 {
		port := strconv.Itoa(firstPort + rand.IntN(portCount))
		err = reserve(t, "127.0.0.1:"+port)
		if err == nil {
			return port
		}
	}
	t.Fatalf("found no free port: %v", err)
	return ""
}

// reserve holds the UDP port of the same number, as a lock that leaves the TCP port free.
func reserve(t testing.TB, address string) error {
	var config net.ListenConfig
	lock, err := config.ListenPacket(t.Context(), "udp", address)
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = lock.Close() })
	listener, err := config.Listen(t.Context(), "tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
