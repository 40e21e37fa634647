package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// The timeouts that docs/reference/access.md promises.
const readTimeout, writeTimeout, idleTimeout = 5 * time.Second, 10 * time.Second, 2 * time.Minute

// pipes is a listener in memory, so that synctest can run the timeouts.
type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipes() *pipes { return &pipes{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (p *pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipe"} }

func (p *pipes) Close() error {
	p.once.Do(func() { close(p.closed) })
	return nil
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) dial(text string) net.Conn {
	client, server := net.Pipe()
	p.conns <- server
	_, _ = io.WriteString(client, text)
	return client
}

var takeHead = fmt.Sprintf("POST /v1/take HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", len(acme))

// start serves until ctx ends, and returns the API's listener and the result.
func start(ctx context.Context, t *testing.T) (*pipes, <-chan error) {
	s, api, done := newServer(t, "{name: all, limit: 1/h}"), newPipes(), make(chan error, 1)
	go func() { done <- listen.ServeAPI(ctx, api, s, nil, time.Minute, slog.New(slog.DiscardHandler)) }()
	return api, done
}

func TestStalledCallersAreCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		sent, reply string
		after       time.Duration
	}{
		"in the headers":  {"POST /v1/take HTTP/1.1\r\n", "", readTimeout},
		"in the body":     {takeHead + "{", "HTTP/1.1 408", readTimeout},
		"after an answer": {takeHead + acme, "HTTP/1.1 200", idleTimeout},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			api, done := start(ctx, t)
			began := time.Now()
			reply, _ := io.ReadAll(api.dial(c.sent))
			if took := time.Since(began); !strings.HasPrefix(string(reply), c.reply) || took < c.after || took > c.after+time.Second {
				t.Errorf("%s: got %q and a close after %v", name, reply, took)
			}
			stop()
			if err := <-done; err != nil {
				t.Error(err)
			}
		})
	}
}

func TestStoppingFinishesTheRequestsInProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		api, done := start(ctx, t)
		slow := api.dial(takeHead)
		api.dial(takeHead + acme[:1]) // never finishes, nor reads
		synctest.Wait()
		stop()
		<-api.closed
		time.Sleep(time.Second)
		if len(done) > 0 {
			t.Fatal("stopped with requests in progress")
		}
		_, _ = io.WriteString(slow, acme)
		if reply, _ := io.ReadAll(slow); !strings.HasPrefix(string(reply), "HTTP/1.1 200") {
			t.Errorf("got %q", reply)
		}
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestAFailedListenerStopsTheService(t *testing.T) {
	api, done := start(t.Context(), t)
	_ = api.Close()
	if err := <-done; !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

func TestAuthIsUnguardedAndMayOutlastTheTimeouts(t *testing.T) {
	for _, body := range []string{"\r\n", "Content-Length: 2\r\n\r\nhi", "Content-Length: 2\r\n\r\n"} {
		synctest.Test(t, func(t *testing.T) {
			s, api := newServer(t, "{name: all, limit: 1/h}"), newPipes()
			_ = s.token.UnmarshalText([]byte("secret"))
			s.Auth = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				select {
				case <-time.After(time.Hour):
					w.WriteHeader(http.StatusNoContent)
				case <-r.Context().Done():
				}
			})
			go func() { _ = listen.ServeAPI(t.Context(), api, s, nil, time.Minute, slog.New(slog.DiscardHandler)) }()
			reply, _ := io.ReadAll(api.dial("PUT /v1/auth HTTP/1.1\r\nHost: shop.test\r\nOrigin: https://other.test\r\n" + body))
			if !strings.HasPrefix(string(reply), "HTTP/1.1 204") {
				t.Errorf("with %q: got %q", body, reply)
			}
		})
	}
}

func TestRefusedCallersAreNotCharged(t *testing.T) {
	s := newServer(t, "{name: all, limit: 1/h}")
	take := func(name, value string) int {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://localhost/v1/take", strings.NewReader(acme))
		r.Header.Set(name, value)
		s.ServeHTTP(w, r)
		return w.Code
	}
	page := take("Origin", "https://other.test")
	_ = s.token.UnmarshalText([]byte("secret"))
	if wrong, right := take("Authorization", "Bearer guess"), take("Authorization", "Bearer secret"); page != 403 || wrong != 401 || right != 200 {
		t.Errorf("got %d, %d and %d", page, wrong, right)
	}
}

func TestALastingConnectionStaysCurrentUntilItStopsReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, _ := start(t.Context(), t)
		conn, reply := api.dial(""), make([]byte, 4096)
		for range 3 {
			_, _ = io.WriteString(conn, takeHead+acme)
			n, err := conn.Read(reply)
			if date := "Date: " + time.Now().UTC().Format(http.TimeFormat); !strings.Contains(string(reply[:n]), date) {
				t.Fatalf("got %q, %v; want %s", reply[:n], err, date)
			}
			time.Sleep(2 * writeTimeout)
		}
		_, _ = io.WriteString(conn, takeHead+acme)
		_, _ = conn.Read(reply)
		_, _ = io.WriteString(conn, takeHead+acme)
		time.Sleep(writeTimeout + time.Second)
		if n, err := conn.Read(reply); !errors.Is(err, io.EOF) {
			t.Errorf("got %q, %v; want the connection closed", reply[:n], err)
		}
	})
}
