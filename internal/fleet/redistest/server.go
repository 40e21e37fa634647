// Package redistest starts real Redis servers for tests: one alone, a Cluster
// or a Sentinel set, on free loopback ports, and stops them at cleanup.
//
// The program is $METE_TEST_REDIS, or else redis-server on PATH.
package redistest

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

// Server is one Redis process. It saves no data.
type Server struct {
	Addr string // host:port
	URL  string

	t      testing.TB
	dir    string
	args   []string
	client *redis.Client
	cmd    *exec.Cmd
	exited chan struct{}
}

// Start runs a server with extra arguments, such as "--maxmemory", "1mb".
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	return start(t, "", args...)
}

func start(t testing.TB, config string, args ...string) *Server {
	t.Helper()
	s := &Server{t: t, dir: t.TempDir()}
	t.Cleanup(s.Kill)
	if err := os.WriteFile(filepath.Join(s.dir, "redis.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	port := FreePort(t)
	s.Addr = "127.0.0.1:" + port
	s.args = append([]string{"./redis.conf", "--bind", "127.0.0.1", "--port", port}, args...)
	log, ready := s.launch()
	if !ready {
		t.Fatalf("Redis did not start:\n%s", log)
	}
	s.URL = "redis://" + s.Addr
	s.client = redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, DisableIdentity: true})
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

// launch waits on the log, which works whatever TLS and ACL allow, and cannot
// mistake another listener for this server.
func (s *Server) launch() (log string, ready bool) {
	s.t.Helper()
	out, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer func() { _ = out.Close() }()

	cmd := exec.CommandContext(context.Background(), cmp.Or(os.Getenv("METE_TEST_REDIS"), "redis-server"), s.args...)
	cmd.Args = append(cmd.Args, "--save", "")
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = s.dir, out, out, dieWithParent()
	if err := cmd.Start(); err != nil {
		s.t.Fatalf("%v (scripts/install-test-deps installs Redis)", err)
	}
	exited := make(chan struct{})
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()

	read := func() string {
		text, _ := os.ReadFile(out.Name())
		return string(text)
	}
	Await(s.t, "Redis to start or exit", func() bool {
		select {
		case <-exited:
			return true
		default:
			log := strings.ToLower(read())
			ready = strings.Contains(log, "ready to accept") || strings.Contains(log, "+monitor")
			return ready
		}
	})
	return read(), ready
}

// Client returns the server's one client, which is closed at cleanup.
func (s *Server) Client() *redis.Client { return s.client }

// Do runs a command that must succeed.
func (s *Server) Do(args ...any) any {
	s.t.Helper()
	reply, err := s.client.Do(context.Background(), args...).Result()
	if err != nil {
		s.t.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return reply
}

// Kill ends the process at once, if it is running.
func (s *Server) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
		s.cmd = nil
	}
}

// Restart kills the server and starts it on the same port, with no scripts,
// and with no data unless SAVE was called.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	if log, ready := s.launch(); !ready {
		s.t.Fatalf("Redis did not restart:\n%s", log)
	}
}

// Pause freezes the process. Connections still open, and get no answer.
func (s *Server) Pause() { s.signal(syscall.SIGSTOP) }

// Resume undoes Pause. The server then runs what was sent meanwhile.
func (s *Server) Resume() { s.signal(syscall.SIGCONT) }

func (s *Server) signal(sig os.Signal) {
	if err := s.cmd.Process.Signal(sig); err != nil {
		s.t.Errorf("signalling Redis: %v", err)
	}
}

// Port returns the port in Addr.
func (s *Server) Port() string { return strings.TrimPrefix(s.Addr, "127.0.0.1:") }

func listen(t testing.TB) net.Listener {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// Await polls until done is true, and fails the test after 30 seconds.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
