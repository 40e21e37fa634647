package listen

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"127.0.0.1:8420":        "127.0.0.1:8420 true",
		"127.8.8.8:08420":       "127.8.8.8:8420 true",
		"LocalHost:0":           "127.0.0.1:0 true",
		"[::1]:80":              "[::1]:80 true",
		"[::ffff:127.0.0.1]:80": "[::ffff:127.0.0.1]:80 true",
		":8420":                 ":8420 false",
		"0.0.0.0:8420":          "0.0.0.0:8420 false",
		"[::]:8420":             "[::]:8420 false",
		"192.0.2.1:8420":        "192.0.2.1:8420 false",
		"localhost.test:80":     "localhost.test:80 false",
		"8420":                  "not a host and port",
		"http://localhost:8420": "not a host and port",
		"127.0.0.1:65536":       "not a host and port",
	} {
		var a Address
		err := a.UnmarshalText([]byte(text))
		if got := fmt.Sprint(a, a.IsLoopback(), err); !strings.Contains(got, want) || a.IsSet() != (err == nil) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFailedHandshakesDoNotFillTheLog(t *testing.T) {
	var logged strings.Builder
	log := newErrorLog(slog.New(slog.NewTextHandler(&logged, nil)))
	for range 3 {
		log.Print("http: TLS handshake error from 127.0.0.1:1: EOF")
		log.Print("http: TLS handshake error from 127.0.0.1:1: bad certificate")
		log.Print("http: panic serving 127.0.0.1:1")
	}
	for text, want := range map[string]int{"EOF": 0, "bad certificate": 1, "panic": 3} {
		if got := strings.Count(logged.String(), text); got != want {
			t.Errorf("%q was logged %d times, want %d", text, got, want)
		}
	}
}
