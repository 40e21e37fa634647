package redistest

import (
	"net"
	"testing"
)

func TestAFreePortIsGivenToNobodyElse(t *testing.T) {
	given := map[string]bool{}
	for range 400 {
		port := FreePort(t)
		if given[port] {
			t.Fatalf("port %s was given twice", port)
		}
		given[port] = true
	}
	for range 400 {
		listener := listen(t)
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		_ = listener.Close()
		if given[port] {
			t.Fatalf("a listener on port 0 got port %s", port)
		}
	}
}
