package accesslog

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// containerOutput has every format, and a line that a runtime must split.
var containerOutput = strings.Join(eachFormat, "\n") + "\n" +
	edit(envoy, `"ua"`, `"`+strings.Repeat("u a", 10_000)+`"`) + "\n"

// checkContainerLog checks that a log has the mark of its wrapper, and the requests of containerOutput.
func checkContainerLog(t *testing.T, log, mark string) {
	t.Helper()
	want, _ := readText(t, containerOutput)
	got, s := readText(t, log)
	if !strings.Contains(log, mark) || len(got) != len(eachFormat)+1 || !slices.Equal(got, want) ||
		s.Unreadable().Count > 0 {
		t.Errorf("%.300s\ngot  %q, %v\nwant %q and the mark %q", log, got, s.Unreadable(), want, mark)
	}
}

// runIn runs a program with dir as its home, and none of the user's settings. It
// prefers the copy that scripts/install-test-deps has installed.
func runIn(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	installed, err := filepath.Abs("../../../../../bin/kube-env/bin/" + name)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(installed); err == nil {
		name = installed
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append([]string{"HOME=" + dir, "PATH=" + os.Getenv("PATH")}, env...)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v", cmd.Args, err)
	}
	return string(out)
}

// mockAPI answers each path that ends in a key with its JSON, and a request for
// logs with containerOutput, each line put through frame.
func mockAPI(t *testing.T, answers map[string]string, frame func(line string) string) (addr string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Api-Version", "1.47")
		for end, answer := range answers {
			if strings.HasSuffix(r.URL.Path, end) {
				_, _ = io.WriteString(w, answer)
				return
			}
		}
		if !strings.HasPrefix(filepath.Base(r.URL.Path), "log") {
			http.NotFound(w, r)
			return
		}
		for line := range strings.Lines(containerOutput) {
			if r.FormValue("timestamps") != "" {
				line = atEnd + line
			}
			_, _ = io.WriteString(w, frame(line))
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestWhatKubectlWrites(t *testing.T) {
	t.Parallel()
	addr := mockAPI(t, map[string]string{
		"/api":  `{"kind":"APIVersions","versions":["v1"]}`,
		"/apis": `{"kind":"APIGroupList","groups":[]}`,
		"/api/v1": `{"kind":"APIResourceList","groupVersion":"v1",` +
			`"resources":[{"name":"pods","namespaced":true,"kind":"Pod","verbs":["get"]}]}`,
		"/pods/web": `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"web","namespace":"default"},` +
			`"spec":{"containers":[{"name":"app"}]}}`,
	}, func(line string) string { return line })
	dir := t.TempDir()
	logs := []string{"--server", "http://" + addr, "--namespace", "default", "logs", "web", "--prefix"}
	checkContainerLog(t, runIn(t, dir, nil, "kubectl", logs...), "[pod/web/app] {")
	checkContainerLog(t, runIn(t, dir, nil, "kubectl", append(logs, "--timestamps")...), "[pod/web/app] "+atEnd+"{")
}

func TestWhatComposeWrites(t *testing.T) {
	t.Parallel()
	const labels = `"Labels":{"com.docker.compose.project":"shop","com.docker.compose.service":"web",` +
		`"com.docker.compose.container-number":"1","com.docker.compose.oneoff":"False"}`
	addr := mockAPI(t, map[string]string{
		"/_ping":           "OK",
		"/containers/json": `[{"Id":"c1","Names":["/shop-web-1"],"State":"running",` + labels + `}]`,
		"/c1/json":         `{"Id":"c1","Name":"/shop-web-1","State":{},"Config":{"Tty":false,` + labels + `}}`,
	}, func(line string) string {
		// Docker's API puts the stream's number and the length before each line.
		return string(binary.BigEndian.AppendUint32([]byte{1, 0, 0, 0}, uint32(len(line)))) + line
	})
	dir := t.TempDir()
	logs := func(args ...string) string {
		env := []string{"DOCKER_HOST=tcp://" + addr}
		return runIn(t, dir, env, "docker-compose", append([]string{"--project-name", "shop"}, args...)...)
	}
	checkContainerLog(t, logs("logs"), "web-1  | {")
	checkContainerLog(t, logs("--ansi", "always", "logs", "--timestamps"), "\x1b[0m"+atEnd+"{")
}

// conmon writes the kubelet's files for CRI-O and Podman. The script stands in for
// the runtime: its "container" prints a file, once the runtime has gone and left it to conmon.
func TestWhatConmonWrites(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	const script = `(while kill -0 $$ 2>/dev/null; do sleep 0.05; done; cat "${0%/*}/output") &
printf %s $! >"${0%/*}/pid"`
	for name, text := range map[string]string{"output": containerOutput, "runtime.sh": script} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	runIn(t, dir, nil, "conmon", "--sync", "--cid", "c1", "--cuuid", "c1", "--name", "web",
		"--runtime", "/bin/sh", "--runtime-arg", dir+"/runtime.sh", "--bundle", dir, "--socket-dir-path", dir,
		"--container-pidfile", dir+"/pid", "--log-path", "k8s-file:"+dir+"/0.log")
	log, err := os.ReadFile(dir + "/0.log")
	if err != nil {
		t.Fatal(err)
	}
	checkContainerLog(t, string(log), " stdout P ")
}
