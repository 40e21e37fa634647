package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

var binaryFolder string

func TestMain(m *testing.M) {
	binaryFolder = ok(os.MkdirTemp("", "mete"))
	defer os.RemoveAll(binaryFolder)
	m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(binaryFolder, "mete")
	if out, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return binary, nil
})

// buildMete returns the path of the binary, which is built once.
func buildMete(t *testing.T) string {
	t.Helper()
	binary, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// A launcher starts a command line. wait returns how it ended.
type launcher func(t *testing.T, args []string, log io.Writer) (signal func(os.Signal), wait func() error)

// inProcess is under the race detector's eye. Any signal only stops it.
func inProcess(_ *testing.T, args []string, log io.Writer) (signal func(os.Signal), wait func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	code := make(chan int, 1)
	go func() { code <- run(ctx, args, streams{nil, io.Discard, log}) }()
	return func(os.Signal) { cancel() }, func() error {
		if code := <-code; code != 0 {
			return fmt.Errorf("exit status %d", code)
		}
		return nil
	}
}

// ownProcess runs the binary, with more variables in its environment.
func ownProcess(env ...string) launcher {
	return func(t *testing.T, args []string, log io.Writer) (signal func(os.Signal), wait func() error) {
		binary := buildMete(t)
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		t.Cleanup(cancel)
		process := exec.CommandContext(ctx, binary, args...)
		process.Env, process.Stderr = append(os.Environ(), env...), log
		if err := process.Start(); err != nil {
			t.Fatal(err)
		}
		return func(s os.Signal) { _ = process.Process.Signal(s) }, process.Wait
	}
}

// A nodeLog is a node's standard error. Holding its lock blocks the node's writes.
type nodeLog struct {
	sync.Mutex
	text strings.Builder
}

func (l *nodeLog) Write(line []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(line)
}

func (l *nodeLog) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

// running is a node that serves until its test ends.
type running struct {
	*testing.T
	api, admin string // on loopback
	rules      string // the file
	client     *http.Client
	log        *nodeLog
	signal     func(os.Signal)
	// end sends the signal, waits, and returns the log. Only its first call counts.
	end func(os.Signal) string
}

var boundPorts = regexp.MustCompile(`msg=serving listen=\S+(:\d+) admin=\S+(:\d+)\s`)

// startNode runs a command under the rules, on free ports unless its flags say
// otherwise, and returns once it serves.
func startNode(t *testing.T, launch launcher, command, rules string, flags ...string) running {
	t.Helper()
	n := running{T: t, rules: tempFile(t, "rules.yaml", rules), log: new(nodeLog),
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}}}
	args := append([]string{command, "--rules", n.rules, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, flags...)
	signal, wait := launch(t, args, n.log)
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	var once sync.Once
	n.signal, n.end = signal, func(s os.Signal) string {
		once.Do(func() {
			n.client.CloseIdleConnections()
			signal(s)
			if err := <-ended; err != nil && s != os.Kill || strings.Contains(n.log.String(), "s3cret") {
				t.Errorf("mete %s ended with %v, and the log\n%s", command, err, n.log)
			}
		})
		return n.log.String()
	}
	t.Cleanup(func() { n.stop() })
	redistest.Await(t, "the node to serve", func() bool { return len(ended) > 0 || boundPorts.MatchString(n.log.String()) })
	bound := boundPorts.FindStringSubmatch(n.log.String())
	if bound == nil {
		t.Fatal("the node did not start")
	}
	n.api, n.admin = "127.0.0.1"+bound[1], "127.0.0.1"+bound[2]
	return n
}

// stop ends the node as an operator would, and returns its log.
func (n running) stop() string { return n.end(syscall.SIGTERM) }

func (n running) url(verb string) string { return "http://" + n.api + "/v1/" + verb }

// startInProcess is [startNode] for tests that need only the addresses of a mete serve.
func startInProcess(t *testing.T, flags ...string) (api, admin string) {
	t.Helper()
	n := startNode(t, inProcess, "serve", "rules: [{name: all, limit: 100/h}]", flags...)
	return n.api, n.admin
}
