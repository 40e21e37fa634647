package metetest

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is long enough for a loaded machine.
const patience = 30 * time.Second

// Node is a running mete serve or mete proxy.
type Node struct {
	Listen, Admin string // as host:port

	t       testing.TB
	process *exec.Cmd
	logPath string
	ended   chan struct{}
	stop    sync.Once
}

// Serve starts mete serve under the rules in a text.
func Serve(t testing.TB, rules string, flags ...string) *Node {
	t.Helper()
	args := []string{"serve", "--rules", File(t, "rules.yaml", rules)}
	return Start(t, append(args, flags...)...)
}

// Start runs a command line on free loopback ports, and returns once the node
// serves. The node is stopped when the test ends.
func Start(t testing.TB, args ...string) *Node {
	t.Helper()
	freePorts := []string{"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
	n := &Node{
		t:       t,
		process: exec.Command(Binary(t), slices.Concat(args, freePorts)...),
		logPath: File(t, "node.log", ""),
		ended:   make(chan struct{}),
	}
	log, err := os.Create(n.logPath)
	n.check(err)
	defer log.Close()
	n.process.Stderr = log
	n.check(n.process.Start())
	go func() {
		_ = n.process.Wait() // Stop reads the status
		close(n.ended)
	}()
	t.Cleanup(n.Stop)

	bound := n.AwaitLog(`msg=serving listen=(\S+) admin=(\S+)\s`)
	n.Listen = bound[1]
	n.Admin = bound[2]
	return n
}

// Stop ends the node as an operator would, and expects status 0.
func (n *Node) Stop() {
	n.stop.Do(func() {
		_ = n.process.Process.Signal(syscall.SIGTERM) // fails only if it has ended
		select {
		case <-n.ended:
		case <-time.After(patience):
			_ = n.process.Process.Kill()
			<-n.ended
		}
		if !n.process.ProcessState.Success() {
			n.t.Errorf("mete ended with %v, and the log\n%s", n.process.ProcessState, n.Log())
		}
	})
}

// Log returns the node's standard error so far.
func (n *Node) Log() string {
	n.t.Helper()
	text, err := os.ReadFile(n.logPath)
	n.check(err)
	return string(text)
}

// AwaitLog waits for the log to match a pattern, and returns the submatches.
func (n *Node) AwaitLog(pattern string) []string {
	n.t.Helper()
	wanted := regexp.MustCompile(pattern)
	deadline := time.Now().Add(patience)
	for {
		lastChance := n.hasEnded() || time.Now().After(deadline)
		log := n.Log()
		if found := wanted.FindStringSubmatch(log); found != nil {
			return found
		}
		if lastChance {
			n.t.Fatalf("the log never had %q:\n%s", pattern, log)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (n *Node) hasEnded() bool {
	select {
	case <-n.ended:
		return true
	default:
		return false
	}
}

// Answer is a response, read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Post sends JSON to a path on the node's main port.
func (n *Node) Post(path, body string) Answer {
	n.t.Helper()
	client := http.Client{Timeout: patience}
	response, err := client.Post("http://"+n.Listen+path, "application/json", strings.NewReader(body))
	n.check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	n.check(err)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(text)}
}

func (n *Node) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}
