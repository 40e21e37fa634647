package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

const onCallRules = `attributes: {tenant: {from: caller}}
rules:
  - name: api
    key: [tenant]
    limit: 5/day
    algorithm: token-bucket
    overrides:
      - {match: {tenant: busy}, limit: 100000/s}
`

func TestTheOnCallStepsWorkAsWritten(t *testing.T) {
	page := string(ok(os.ReadFile("../../docs/reference/operations.md")))
	steps := regexp.MustCompile("(?s)```(?:sh|yaml)\n(.*?)```").FindAllStringSubmatch(page, -1)[1:] // after the variables
	top, reset, raise, override := steps[0][1], steps[1][1], steps[2][1], steps[3][1]
	override = regexp.MustCompile(`\d{4}-\S+Z`).ReplaceAllString(override, time.Now().Add(2*time.Hour).Format(time.RFC3339))

	binary, redis := buildMete(t), redistest.Start(t)
	wantRun(t, 0, "", "rules", "push", tempFile(t, "rules.yaml", onCallRules), "--store", redis.URL)
	var apis, admins [2]string
	for i := range apis {
		apis[i], admins[i] = startInProcess(t, "--rules", "store", "--store", redis.URL, "--store-timeout", "5s", "--state-file", "off", "--log-decisions", "none")
	}
	admitted := func(tenant string, calls int) (n int) {
		for i := range calls {
			if status, _ := postTo(t, "http://"+apis[i%2]+"/v1/take", fmt.Sprintf(`{"attributes": {"tenant": %q}}`, tenant)); status == http.StatusOK {
				n++
			}
		}
		return n
	}
	shell := func(script string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
		editor := tempFile(t, "editor", `sed "/overrides:/r `+tempFile(t, "override", override)+`" "$1" > edited && mv edited "$1"`)
		cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"),
			"METE_STORE="+redis.URL, "METE_ADMIN="+strings.Join(admins[:], ","), "EDITOR=sh "+editor)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
		return string(out)
	}

	load, stop := context.WithTimeout(t.Context(), 30*time.Second)
	var loaders sync.WaitGroup
	defer loaders.Wait()
	defer stop()
	loaders.Go(func() {
		for i := 0; i < 50_000 && load.Err() == nil; i++ {
			if admitted("busy", 2) != 2 {
				t.Error("another tenant was refused")
				return
			}
			admitted("noisy", 2)
		}
	})

	if n := admitted("acme", 20); n != 5 {
		t.Fatalf("at first %d were admitted", n)
	}
	if out := shell(top); !regexp.MustCompile(`\n15 .* limited +api tenant=acme\n`).MatchString(out) {
		t.Errorf("top says:\n%s", out)
	}
	shell(reset)
	if n := admitted("acme", 20); n != 5 {
		t.Errorf("after the reset %d were admitted", n)
	}
	shell(raise)
	for deadline := time.Now().Add(10 * time.Second); admitted("acme", 20) != 20; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the raise did not reach both nodes")
		}
	}
	if n := admitted("other", 20); n != 5 {
		t.Errorf("another tenant was admitted %d times", n)
	}
}
