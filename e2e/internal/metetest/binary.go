// Package metetest builds the mete binary once for a test run, runs its
// commands and starts nodes. Its functions fail the test on an error.
package metetest

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// folder holds the binary while [Main] runs.
var folder string

// Main is the TestMain of a package that runs the binary.
func Main(m *testing.M) {
	var err error
	folder, err = os.MkdirTemp("", "mete-e2e")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	m.Run()
}

// Root returns the path of a file in the repository.
func Root(path string) string { return filepath.Join(root, path) }

// root is found before any test can change the working directory.
var root = func() string {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/mete/mete").Output()
	if err != nil {
		log.Fatal("finding the repository: ", err)
	}
	return strings.TrimSpace(string(out))
}()

// Binary returns the path of mete, built as users build it.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	if folder == "" {
		return "", errors.New("this package's TestMain must call metetest.Main")
	}
	path := filepath.Join(folder, "mete")
	out, err := exec.Command("go", "-C", Root(""), "build", "-o", path, "./cmd/mete").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("building mete: %w\n%s", err, out)
	}
	return path, nil
})

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs mete to its end. A status other than 0 does not fail the test.
func Run(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), Binary(t), args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err := cmd.Run()
	if cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// File writes a file that lasts until the test ends, and returns its path.
func File(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Write(t, path, text)
	return path
}

// Write replaces a file's text.
func Write(t testing.TB, path, text string) {
	t.Helper()
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
}
