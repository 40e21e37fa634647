package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

const quotaRules = `
attributes: {user: {from: caller}}
rules:
  - {name: quota, match: {path: /quota}, key: [user], limit: 1/month, scope: node}
  - {name: login, match: {path: /login}, key: [user], limit: 1/100ms, ban: 1h}
`

// restartable starts mete serve again and again on one address, with a state
// folder of its own.
type restartable struct {
	running
	address, folder string
}

func newRestartable(t *testing.T) *restartable {
	return &restartable{running{T: t}, "127.0.0.1:" + redistest.FreePort(t), t.TempDir()}
}

func (r *restartable) file() string {
	return filepath.Join(r.folder, "mete", strings.ReplaceAll(r.address, ":", "_")+".state")
}

func (r *restartable) start(flags ...string) {
	r.Helper()
	r.running = startNode(r.T, ownProcess("XDG_STATE_HOME="+r.folder), "serve", quotaRules, append([]string{"--listen", r.address}, flags...)...)
}

func (r *restartable) expect(path, user, outcome string) {
	r.Helper()
	if got := r.take(path, user).Outcome; got != outcome {
		r.Errorf("%s for %s: got %q, want %q", path, user, got, outcome)
	}
}

// await polls for a file, for longer than several saves take.
func (r *restartable) await(path string, leastSize int64) {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		if info, err := os.Stat(path); err == nil && info.Size() >= leastSize {
			return
		}
	}
	r.Fatalf("%s never appeared", path)
}

// awaitBound polls until a process has the address, or until none has.
func (r *restartable) awaitBound(want bool) bool {
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("tcp", r.address)
		bound := err == nil
		if bound {
			_ = conn.Close()
		}
		if bound == want {
			return true
		}
	}
	return false
}

// fill writes a state file that is large enough to take a while to save.
func (r *restartable) fill() {
	memory, _ := mete.NewMemory()
	for i := range 300_000 {
		charge := mete.Charge{Key: mete.NewLocalKey("k").With(strconv.Itoa(i)), Limit: mete.TokenBucket(1, time.Hour), Cost: 1}
		_ = memory.Take(r.Context(), []mete.Charge{charge}, make([]mete.Decision, 1))
	}
	var saved strings.Builder
	_ = memory.Save(&saved)
	r.write(saved.String())
}

func (r *restartable) write(text string) {
	_ = os.MkdirAll(filepath.Dir(r.file()), 0o700)
	if err := os.WriteFile(r.file(), []byte(text), 0o600); err != nil {
		r.Fatal(err)
	}
}

func TestRestart(t *testing.T) {
	for name, test := range map[string]func(*restartable){
		"keeps a used quota and a ban": func(r *restartable) {
			r.start()
			r.expect("/quota", "ann", "allowed")
			redistest.Await(r.T, "a ban", func() bool { return r.take("/login", "ann").Outcome == "limited" })
			r.stop()
			time.Sleep(100 * time.Millisecond) // only the ban is left to refuse
			r.start("--max-memory", "64KiB")
			r.expect("/quota", "ann", "limited")
			r.expect("/login", "ann", "limited")
			r.expect("/quota", "bob", "allowed")
		},
		"keeps a take that was answered while draining": func(r *restartable) {
			r.start()
			conn, err := net.Dial("tcp", r.address)
			if err != nil {
				r.Fatal(err)
			}
			defer conn.Close()
			const body = `{"attributes": {"path": "/quota", "user": "ann"}}`
			_, _ = fmt.Fprintf(conn, "POST /v1/take HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))
			_, _ = bufio.NewReader(conn).ReadString('\n') // the handler is running
			r.signal(syscall.SIGTERM)
			if !r.awaitBound(false) {
				r.Fatal("the first process kept its address")
			}
			go func() {
				r.awaitBound(true) // by the second process
				_, _ = io.WriteString(conn, body)
			}()
			r.start() // while the first process still has the file
			r.expect("/quota", "ann", "limited")
		},
		"after a kill in the middle of a save": func(r *restartable) {
			r.fill()
			r.start()
			r.expect("/quota", "ann", "allowed")
			r.stop()
			for tries, caught := 0, false; !caught; tries++ {
				if tries == 5 {
					r.Fatal("no kill came during a save")
				}
				r.start()
				r.expect("/quota", fmt.Sprint("user", tries), "allowed")
				r.await(r.file()+".tmp", 1)
				r.end(os.Kill)
				_, err := os.Stat(r.file() + ".tmp")
				caught = err == nil
			}
			r.start()
			r.expect("/quota", "ann", "limited")
			r.stop()
			if files, _ := filepath.Glob(r.file() + "*"); len(files) != 2 {
				r.Errorf("want the file and its lock, got %v", files)
			}
		},
		"after a kill keeps what is older than the interval": func(r *restartable) {
			r.start()
			r.expect("/quota", "ann", "allowed")
			_ = os.Remove(r.file()) // if it is there, it may be from before the take
			r.await(r.file(), 1)
			r.end(os.Kill)
			r.start()
			r.expect("/quota", "ann", "limited")
		},
		"on Redis keeps the node's own rules": func(r *restartable) {
			url := redistest.Start(r.T).URL
			r.start("--store", url)
			r.expect("/quota", "ann", "allowed")
			r.stop()
			r.start("--store", url)
			r.expect("/quota", "ann", "limited")
		},
		"reports a damaged file and serves": func(r *restartable) {
			r.write("damaged")
			r.start()
			if !strings.Contains(r.log.String(), r.file()+".damaged-1") {
				r.Errorf("the log is %q", r.log)
			}
			r.expect("/quota", "ann", "allowed")
		},
		"writes nothing when off or on any port": func(r *restartable) {
			for _, flag := range []string{"--state-file=off", "--listen=127.0.0.1:0"} {
				r.start(flag)
				r.stop()
			}
			if files, _ := os.ReadDir(r.folder); len(files) > 0 {
				r.Errorf("wrote %v", files)
			}
		},
		"refuses a file that is in use": func(r *restartable) {
			r.start()
			code, _, said := runMete(r.T, "", "serve", "--rules", r.rules, "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--state-file", r.file())
			if code != exitFailure || !strings.Contains(said, "in use by another process") {
				r.Errorf("got %d %q", code, said)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRestartable(t))
		})
	}
}

func TestUnusableStateFolderNamesTheWayOut(t *testing.T) {
	rules := tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/h}]")
	t.Setenv("HOME", "")
	for _, c := range []struct{ folder, file, says string }{
		{"", "", "$HOME"},
		{rules, "", "not a directory"},
		{"", t.TempDir(), "not a regular file"},
	} {
		t.Setenv("XDG_STATE_HOME", c.folder)
		code, _, said := runMete(t, "", "serve", "--rules", rules, "--listen", newRestartable(t).address, "--admin-listen", "127.0.0.1:0", "--state-file="+c.file)
		if code != exitFailure || !strings.Contains(said, c.says) || !strings.Contains(said, "--state-file off") {
			t.Errorf("%+v: got %d %q", c, code, said)
		}
	}
}
