//go:build linux

package kube

import (
	"bytes"
	"crypto/x509"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

const oneAYear = "rules: [{name: all, limit: 1/365d}]\n"

func TestImagesHaveAUserAndRootCertificates(t *testing.T) {
	t.Parallel()
	for _, image := range []string{"mete", "mete-ratelimit"} {
		c := newContainer(t, image)
		if c.Config.User != "65532:65532" || c.OS != "linux" || c.Architecture != runtime.GOARCH {
			t.Errorf("%s: got %+v", image, c)
		}
		if !slices.Equal(c.tags, []string{image + ":latest"}) {
			t.Errorf("%s: the tags are %v", image, c.tags)
		}
		roots := must(os.ReadFile(filepath.Join(c.root, "etc/ssl/certs/ca-certificates.crt")))
		if !x509.NewCertPool().AppendCertsFromPEM(roots) || bytes.Count(roots, []byte("BEGIN CERTIFICATE")) < 50 {
			t.Errorf("%s lacks the usual roots", image)
		}
	}
}

func TestTheImageServesAndKeepsUsageAcrossARestart(t *testing.T) {
	t.Parallel()
	c := newContainer(t, "mete")
	c.mount("/etc/mete", map[string]string{"rules.yaml": oneAYear})
	for _, status := range []int{http.StatusOK, http.StatusTooManyRequests} {
		cmd := c.command(c.defaultCommand(), "METE_TOKEN=caller", "METE_ADMIN_TOKEN=admin")
		addresses := moveToLoopback(t, cmd)
		mete := start(t, cmd)
		admin := plainCaller(addresses["8421"], "")
		mete.await("readiness", func() bool { return admin.get("/readyz").status == http.StatusOK })
		plainCaller(addresses["8420"], "caller").take().want(t, status)
		mete.stop()
	}
}

// An empty program stands in for mete, which takes minutes to compile for another architecture.
func TestImagesAreRepeatableAndOfTheirBinarysArchitecture(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "binary")
	build := exec.Command("go", "build", "-o", binary, metetest.File(t, "main.go", "package main\nfunc main() {}\n"))
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOARCH=arm64")
	output(t, build)
	first, second := t.TempDir(), t.TempDir()
	output(t, pack(binary, first))
	output(t, pack(binary, second))
	output(t, exec.Command("diff", "-r", first, second))
	if got := unpack(t, first, "mete").Architecture; got != "arm64" {
		t.Errorf("the architecture is %s", got)
	}
}

func TestAFileThatIsNoProgramIsNotPacked(t *testing.T) {
	t.Parallel()
	out, err := pack(metetest.File(t, "notes", "some text"), t.TempDir()).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "notes") {
		t.Errorf("got %v: %s", err, out)
	}
}
