package main

import (
	"encoding/json/v2"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

func TestReplayComparesRuleFiles(t *testing.T) {
	old, current := tempFile(t, "old.yaml", "rules: [{name: all, limit: 9/h}]"), tempFile(t, "new.yaml", "rules: [{name: all, limit: 1/h}]")
	code, stdout, stderr := runMete(t, twoTakes, "replay", "--rules", current, "--against", old, "--json")
	var s replay.Summary
	if err := json.Unmarshal([]byte(stdout), &s); err != nil || code != 0 || s.Partial || s.Rules[0].Refused != 1 || s.Against.NewlyRefused.Requests != 1 {
		t.Errorf("got %d %q %q", code, stdout, stderr)
	}
}

func TestAnInterruptedReplayPrintsWhatItHas(t *testing.T) {
	binary, rules := buildMete(t), tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/h}]")
	for flag, mark := range map[string]string{"--json=false": "PARTIAL", "--json": `"partial": true`} {
		var stdout strings.Builder
		cmd := exec.CommandContext(t.Context(), binary, "replay", "--rules", rules, flag)
		cmd.Stdout = &stdout
		stdin, err := cmd.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		// This is more than buffers hold, so some has been read when it returns.
		if _, err := io.WriteString(stdin, strings.Repeat(twoTakes+"\n", 50_000)); err != nil {
			t.Fatal(err)
		}
		if err := cmd.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		err = cmd.Wait()
		if said := stdout.String(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(said, mark) || !strings.Contains(said, "all") {
			t.Errorf("%s: got %v, %q", flag, err, said)
		}
	}
}
