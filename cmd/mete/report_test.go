package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReportOfAnInterruptedRunIsMarked(t *testing.T) {
	rules, path := tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/h}]"), filepath.Join(t.TempDir(), "report.html")
	ctx, interrupt := context.WithCancel(t.Context())
	log, more := io.Pipe()
	defer more.Close()
	go func() {
		_, _ = io.WriteString(more, twoTakes)
		interrupt()
	}()
	code := run(ctx, []string{"replay", "--rules", rules, "--report", path}, streams{log, io.Discard, io.Discard})
	if page, err := os.ReadFile(path); code != 1 || !strings.Contains(string(page), "<b>Partial.</b>") {
		t.Errorf("got %d, %v and %s", code, err, page)
	}
}

func TestReportHarmsNoFile(t *testing.T) {
	const ruleText = "rules: [{name: all, limit: 1/h}]"
	rules, earlier := tempFile(t, "rules.yaml", ruleText), tempFile(t, "report.html", "earlier")
	for _, c := range []struct{ report, log, says string }{
		{rules, twoTakes, "would replace the input"},
		{filepath.Join(t.TempDir(), "absent", "r.html"), twoTakes, "no such file"},
		{earlier, "not a log\n", "no readable line"},
	} {
		if code, stdout, stderr := runMete(t, c.log, "replay", "--rules", rules, "--decisions", "--report", c.report); code != 1 || stdout != "" || !strings.Contains(stderr, c.says) {
			t.Errorf("%s: got %d %q %q", c.report, code, stdout, stderr)
		}
	}
	for path, want := range map[string]string{rules: ruleText, earlier: "earlier"} {
		if text, _ := os.ReadFile(path); string(text) != want {
			t.Errorf("%s is now %q", path, text)
		}
	}
}
