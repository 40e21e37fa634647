package recipes

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestMain(m *testing.M) { metetest.Main(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A reader follows a page in a folder of its own.
type reader struct {
	t         *testing.T
	folder    string
	env       []string
	edits     []string          // pairs of a text on the page and the one to use
	addresses map[string]string // by the port on the page
	running   []func()          // each stops a terminal
}

func newReader(t *testing.T) *reader {
	r := &reader{t: t, folder: t.TempDir(), addresses: map[string]string{}}
	t.Cleanup(r.stopAll)
	r.edits = []string{"=../mete", "=" + strconv.Quote(metetest.Root(""))}
	path := []string{filepath.Dir(metetest.Binary(t)), metetest.Root("bin/node-env/bin"), os.Getenv("PATH")}
	r.env = append(os.Environ(),
		"PATH="+strings.Join(path, ":"),
		"METE_LISTEN="+r.address("8420"),
		"METE_ADMIN_LISTEN="+r.address("8421"),
		"METE_ADMIN="+r.address("8421"),
		"XDG_STATE_HOME="+t.TempDir(),
		"no_proxy=*",
	)
	// With these checksums, go mod tidy has none to look up.
	metetest.Write(t, filepath.Join(r.folder, "go.sum"), string(must(os.ReadFile(metetest.Root("go.sum")))))
	return r
}

// address returns the free address that stands for a port on the page.
func (r *reader) address(port string) string {
	if r.addresses[port] == "" {
		r.addresses[port] = "127.0.0.1:" + redistest.FreePort(r.t)
	}
	return r.addresses[port]
}

var (
	localAddress = regexp.MustCompile(`(localhost|127\.0\.0\.1):\d+`)
	outsideURL   = regexp.MustCompile(`https?://[a-z]\S*`)
	fileName     = regexp.MustCompile("as `([\\w-]+\\.\\w+)`")
)

// localize points a block at this test's own servers.
func (r *reader) localize(b doctest.Block) string {
	text := localAddress.ReplaceAllStringFunc(b.Text, func(address string) string {
		_, port, _ := strings.Cut(address, ":")
		return r.address(port)
	})
	text = strings.NewReplacer(r.edits...).Replace(text)
	if url := outsideURL.FindString(text); url != "" {
		r.t.Fatalf("%s would call %s", b, url)
	}
	return text
}

func (r *reader) follow(page string) {
	lines := strings.Split(doctest.Read(r.t, page).Source, "\n")
	read := 0
	for _, b := range doctest.Own(r.t, page) {
		prose := strings.Join(lines[read:b.Line-1], "\n")
		read = b.Line + strings.Count(b.Text, "\n")
		if strings.Contains(prose, "Ctrl-C") {
			r.stopAll()
		}
		switch b.Kind {
		case "sh":
			r.start(b)
		case "console":
			r.converse(b)
		default:
			r.save(b, prose)
		}
	}
}

func (r *reader) save(b doctest.Block, prose string) {
	name := fileName.FindStringSubmatch(prose)
	if name == nil {
		r.t.Fatalf("%s: the page does not say where to save this", b)
	}
	metetest.Write(r.t, filepath.Join(r.folder, name[1]), r.localize(b))
}

// saved returns a file that the page had its reader save.
func (r *reader) saved(name string) string {
	return string(must(os.ReadFile(filepath.Join(r.folder, name))))
}

func (r *reader) shell(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = r.folder
	cmd.Env = r.env
	return cmd
}

// start runs a script until it ends or serves.
func (r *reader) start(b doctest.Block) {
	screen := &screen{serving: make(chan struct{})}
	cmd := r.shell(r.localize(b))
	cmd.Stdout = screen
	cmd.Stderr = screen
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := cmd.Start()
	if err != nil {
		r.t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }() // which waits for the shell's children too, since they hold its output

	select {
	case err := <-ended:
		if err != nil {
			r.t.Fatalf("%s: %v\n%s", b, err, screen.text)
		}
	case <-screen.serving:
		r.running = append(r.running, func() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // fails only if it has ended
			if err := <-ended; err != nil {                     // the signal, as a rule
				r.t.Logf("%s: %v", b, err)
			}
		})
	}
}

func (r *reader) stopAll() {
	for _, stop := range r.running {
		stop()
	}
	r.running = nil
}

// A screen keeps a script's output until that says "serving".
type screen struct {
	text    []byte
	serving chan struct{}
}

func (s *screen) isServing() bool { return bytes.Contains(s.text, []byte("serving")) }

func (s *screen) Write(p []byte) (int, error) {
	if s.isServing() {
		return len(p), nil
	}
	s.text = append(s.text, p...)
	if s.isServing() {
		close(s.serving)
	}
	return len(p), nil
}

func (r *reader) converse(b doctest.Block) {
	for _, exchange := range strings.Split("\n"+r.localize(b), "\n$ ")[1:] {
		command, shown, _ := strings.Cut(exchange, "\n")
		printed := r.run(command)
		// The proxy settles a call just after it has answered.
		mayLag := strings.HasPrefix(command, "mete usage")
		for tries := 0; mayLag && tries < 100 && !agree(printed, shown); tries++ {
			time.Sleep(100 * time.Millisecond)
			printed = r.run(command)
		}
		if !agree(printed, shown) {
			r.t.Fatalf("%s: %s printed\n%s\nand the page shows\n%s", b, command, printed, shown)
		}
	}
}

func (r *reader) run(command string) string {
	out, err := r.shell(command).CombinedOutput()
	if err != nil {
		r.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

var (
	// What depends on when a page is followed: a month's bounds, and how long a test took.
	varying    = regexp.MustCompile(`\d{4}-\d\d-01T00:00:00Z|\d+\.\d+s\b`)
	retryAfter = regexp.MustCompile(`^Retry-After: (\d+)$`)
)

func agree(printed, shown string) bool {
	printed = strings.TrimSpace(varying.ReplaceAllString(printed, "…"))
	shown = strings.TrimSpace(varying.ReplaceAllString(shown, "…"))
	got, want := retryAfter.FindStringSubmatch(printed), retryAfter.FindStringSubmatch(shown)
	if got == nil || want == nil {
		return printed == shown
	}
	// A wait counts down from what is shown.
	left, whole := must(strconv.Atoi(got[1])), must(strconv.Atoi(want[1]))
	return whole/2 < left && left <= whole
}
