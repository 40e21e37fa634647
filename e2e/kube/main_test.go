//go:build linux

package kube

import (
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

// patience is long enough for an API server to start on a loaded machine.
const patience = 2 * time.Minute

// dist holds the images while the tests run.
var dist string

func TestMain(m *testing.M) {
	var err error
	dist, err = os.MkdirTemp("", "mete-images")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dist)
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return out
}

// kubeProgram prefers the copy that scripts/install-test-deps has installed.
func kubeProgram(name string) string {
	path, err := exec.LookPath(metetest.Root("bin/kube-env/bin/" + name))
	if err != nil {
		return name
	}
	return path
}

func freeAddress(t *testing.T) string { return "127.0.0.1:" + redistest.FreePort(t) }

// A process is a server that is killed when its test ends.
type process struct {
	t       *testing.T
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
}

func start(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{t: t, cmd: cmd, logPath: metetest.File(t, "log", ""), ended: make(chan struct{})}
	logFile := must(os.Create(p.logPath))
	defer logFile.Close()
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL // a test that times out runs no cleanup
	check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // stop reads the status
		close(p.ended)
	}()
	t.Cleanup(p.kill)
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.ended
}

// stop sends SIGTERM, and expects status 0.
func (p *process) stop() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.await("the end", p.hasEnded)
	if !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%v: %v\n%s", p.cmd.Args, p.cmd.ProcessState, p.log())
	}
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *process) log() []byte { return must(os.ReadFile(p.logPath)) }

// await polls until done is true. It fails, with the log, if the process ends first.
func (p *process) await(what string, done func() bool) {
	p.t.Helper()
	deadline := time.Now().Add(patience)
	for {
		lastChance := p.hasEnded() || time.Now().After(deadline)
		if done() {
			return
		}
		if lastChance {
			p.t.Fatalf("%v: gave up waiting for %s\n%s", p.cmd.Args, what, p.log())
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// A caller sends requests to one port.
type caller struct {
	client     *http.Client
	url, token string
}

// An answer to a request that failed has status 0, and the error as its body.
type answer struct {
	status int
	body   string
}

func (c caller) get(path string) answer { return c.send(http.MethodGet, path, "") }

func (c caller) post(path, body string) answer { return c.send(http.MethodPost, path, body) }

func (c caller) take() answer { return c.post("/v1/take", `{"attributes": {}}`) }

func (c caller) send(method, path, body string) answer {
	request := must(http.NewRequest(method, c.url+path, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.client.Do(request)
	if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	return answer{status: response.StatusCode, body: string(text)}
}

func plainCaller(address, token string) caller {
	return caller{client: &http.Client{Timeout: patience}, url: "http://" + address, token: token}
}

func (a answer) want(t *testing.T, status int) answer {
	t.Helper()
	if a.status != status {
		t.Fatalf("got %d, want %d: %s", a.status, status, a.body)
	}
	return a
}
