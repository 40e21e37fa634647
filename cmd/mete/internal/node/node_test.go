package node

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func addressOf(text string) listen.Address {
	var address listen.Address
	err := address.UnmarshalText([]byte(text))
	return must(address, err)
}

func TestAPublicPortTakesNoToken(t *testing.T) {
	ports := []Port{ProxyPort(addressOf(":80"), proxy.Upstream{}), adminPort(addressOf("localhost:0"))}
	var config Config
	if err := config.checkTokens(ports); err != nil {
		t.Error(err)
	}
	config.Token = access.NewToken("s3cret")
	if err := config.checkTokens(ports); err == nil || !strings.Contains(err.Error(), "public") {
		t.Errorf("got %v", err)
	}
}

func TestAPortsFaultStopsTheNode(t *testing.T) {
	const needsACaller = "attributes: {tenant: {from: caller}}\nrules:\n- {name: a, key: [tenant], limit: 1/s}"
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(needsACaller), 0o600); err != nil {
		t.Fatal(err)
	}
	anyPort := addressOf("localhost:0")
	config := Config{Rules: path, MaxMemory: 1 << 20, Store: memoryStore, AdminListen: anyPort}
	failing := Port{flag: "--listen", address: anyPort, open: func(*node) (serveFunc, error) {
		return func(context.Context, net.Listener) error { return net.ErrClosed }, nil
	}}
	for want, port := range map[string]Port{
		"rules.yaml:3: ":      ProxyPort(anyPort, proxy.Upstream{}),
		net.ErrClosed.Error(): failing,
	} {
		err := Run(t.Context(), config, io.Discard, port)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLoopbackAndTrustedProxiesHaveNoCap(t *testing.T) {
	const text = "client: {trusted_proxies: [192.0.2.0/24]}\nrules: [{name: all, limit: 1/s}]"
	file := must(rulefile.Parse("rules.yaml", []byte(text)))
	n := node{engine: must(rules.New(file.Set, must(mete.NewMemory())))}
	for peer, want := range map[string]bool{"127.0.0.9": true, "::1": true, "192.0.2.7": true, "198.51.100.7": false} {
		if got := n.speaksForMany(netip.MustParseAddr(peer)); got != want {
			t.Errorf("%s: got %v", peer, got)
		}
	}
}

func TestTheDrainDelayIsForPortsBeyondLoopback(t *testing.T) {
	for address, want := range map[string]time.Duration{"127.0.0.1:80": 0, ":80": 5 * time.Second} {
		ports := []Port{{address: addressOf(address)}}
		var config Config
		if got := config.drainDelay(ports); got != want {
			t.Errorf("%s: got %v, want %v", address, got, want)
		}
		config.DrainDelay = new(time.Duration(0))
		if got := config.drainDelay(ports); got != 0 {
			t.Errorf("%s, with a delay of 0: got %v", address, got)
		}
	}
}
