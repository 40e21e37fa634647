package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

func pushes(t *testing.T, url, text string, wantCode int, says string, flags ...string) (said string) {
	t.Helper()
	code, stdout, stderr := runMete(t, "", append([]string{"rules", "push", tempFile(t, "new.yaml", text), "--store", url}, flags...)...)
	if said = stdout + stderr; code != wantCode || !strings.Contains(said, says) {
		t.Errorf("push %v: got %d %q, want %d and %q", flags, code, said, wantCode, says)
	}
	return said
}

func TestPushOverwritesOnlyWhatWasSeen(t *testing.T) {
	server := redistest.Start(t)
	url := server.URL
	pull := func(args ...string) string {
		_, stdout, stderr := runMete(t, "", append([]string{"rules", "pull", "--store", url}, args...)...)
		return stdout + stderr
	}
	const first = "attributes: {key: {header: K}}\nrules:\n- name: api\n  match: {key: [hunter2]}\n  limit: 1/h\n"
	if said := pull(); !strings.Contains(said, "mete rules push") {
		t.Errorf("got %q", said)
	}
	pushes(t, url, "rules: [{name: a, limit: 1/minuet}]", 1, "new.yaml:1")
	pushes(t, "memory", first, 2, "need Redis")
	pushes(t, url, first, 0, "Pushed version 1")
	pushes(t, url, first, 0, "Nothing to push")
	pulled := pull()
	pushes(t, url, pulled, 0, "Nothing to push")

	edited := strings.NewReplacer("1/h", "2/h", "hunter2", "hunter3", "\n", "\r\n").Replace("\uFEFF" + pulled)
	pushes(t, url, edited, 0, "Would push version 2", "--dry-run")
	if said := pushes(t, url, edited, 0, "+  limit: 2/h\nPushed version 2"); strings.Contains(said, "hunter") || !strings.Contains(said, "+  match") {
		t.Errorf("got %q", said)
	}
	rival := strings.Replace(pulled, "1/h", "3/h", 1)
	pushes(t, url, rival, 1, "was pulled as version 1")
	pushes(t, url, first, 1, "does not say")
	pushes(t, url, rival, 1, "not pushed", "--replaces", "1")
	refusal := strings.Fields(pushes(t, url, pull("1"), 1, "--replaces"))
	pushes(t, url, pull("1"), 0, "Pushed version 3", "--replaces", refusal[len(refusal)-1])
	pushes(t, url, rival, 0, "Pushed version 4", "--replaces", "3")

	if keys := server.Do("DBSIZE"); keys != int64(5) { // so no heartbeat
		t.Errorf("got %v keys", keys)
	}
	server.Do("FLUSHALL")
	pushes(t, url, quotaRules, 0, "Pushed version 1")
	pushes(t, url, rival, 1, "not pushed") // it was pulled as another version 1
}

func TestPushRefusesToDiscardLongUsageUntilTheRuleIsRenamed(t *testing.T) {
	url := redistest.Start(t).URL
	pushes(t, url, "rules: [{name: q, limit: 100/day}]", 0, "Pushed version 1")
	const respelled = "rules:\n- name: q\n  limit: 100/day\n  timezone: Etc/UTC\n"
	const refusal = `new.yaml:4: rule "q": changing timezone`
	pushes(t, url, respelled, 1, refusal, "--replaces", "1", "--dry-run")
	pushes(t, url, respelled, 1, refusal, "--replaces", "1")
	pushes(t, url, strings.Replace(respelled, ": q", ": q2", 1), 0, "Pushed version 2", "--replaces", "1")
}

func TestLiveRules(t *testing.T) {
	const open = "attributes: {user: {from: caller}}\nrules: [{name: open, match: {path: /open}, limit: 1000000/s}]\n"
	awaitQuota := func(r *restartable) {
		redistest.Await(r.T, "the quota", func() bool { return len(r.take("/quota", "ann").Limits) == 1 })
		r.expect("/quota", "ann", "limited")
	}

	t.Run("from a file", func(t *testing.T) {
		r, path := newRestartable(t), tempFile(t, "rules.yaml", open)
		r.start("--rules", path)
		r.signal(syscall.SIGHUP)
		if err := os.WriteFile(path, []byte(quotaRules), 0o600); err != nil {
			t.Fatal(err)
		}
		awaitQuota(r)
		r.stop()
	})

	t.Run("from the store", func(t *testing.T) {
		r, server := newRestartable(t), redistest.Start(t)
		flags := []string{"--rules", "store", "--store", server.URL}
		t.Setenv("XDG_STATE_HOME", r.folder)
		code, _, stderr := runMete(t, "", append([]string{"serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, flags...)...)
		if code != 1 || !strings.Contains(stderr, "mete rules push") {
			t.Errorf("with nothing pushed: got %d %q", code, stderr)
		}
		pushes(t, server.URL, open, 0, "Pushed")
		r.start(flags...)
		r.expect("/quota", "ann", "allowed")
		if saved, _ := filepath.Glob(r.file() + "*"); len(saved) > 0 {
			t.Errorf("with no rule of scope node: got %v", saved)
		}
		pushes(t, server.URL, quotaRules, 0, "Pushed", "--replaces", "1")
		awaitQuota(r)

		server.Kill()
		r.stop()
		r.start(flags...)
		r.expect("/quota", "ann", "limited")
		r.expect("/quota", "bob", "allowed")
	})
}
