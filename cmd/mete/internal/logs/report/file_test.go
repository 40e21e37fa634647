package report

import (
	"os"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/logs/report/reporttest"

	"github.com/mete/mete/cmd/mete/internal/logs/replay"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPrepareRefuses(t *testing.T) {
	t.Chdir(t.TempDir())
	files := []string{"rules.yaml", "old.yaml", "a.log", "b.log"}
	for _, name := range files {
		check(t, os.WriteFile(name, []byte("kept"), 0o600))
	}
	check(t, os.Symlink("a.log", "soft.html"))
	check(t, os.Link("a.log", "hard.html"))
	for path, want := range map[string]string{
		"rules.yaml":    "replace the input rules.yaml",
		"old.yaml":      "replace the input old.yaml",
		"./a.log":       "replace the input a.log",
		"soft.html":     "replace the input a.log",
		"hard.html":     "replace the input a.log",
		"b.log":         "does not end in .html",
		"-":             "name a file",
		".":             "not a regular file",
		"absent/r.html": "absent/r.html: no such file",
		"a.log/r.html":  "not a directory",
	} {
		_, err := Prepare(path, Sources{"rules.yaml", "old.yaml", []string{"a.log"}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	for _, name := range files {
		if text, _ := os.ReadFile(name); string(text) != "kept" {
			t.Errorf("%s is now %q", name, text)
		}
	}
}

func TestSaveReplacesAReportWholeOrNotAtAll(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("r.html", []byte("earlier"), 0o600))
	check(t, os.Chmod("r.html", 0o640))
	check(t, os.Symlink("r.html", "latest.html"))
	file, err := Prepare("latest.html", Sources{})
	check(t, err)

	broken := reporttest.FullSummary("x")
	broken.Timeline = &replay.Timeline{} // fails halfway down the page
	err = file.Save(broken)
	if text, _ := os.ReadFile("r.html"); err == nil || string(text) != "earlier" {
		t.Errorf("got %v, and the report is %q", err, text)
	}

	check(t, file.Save(reporttest.FullSummary("x")))
	text, _ := os.ReadFile("r.html")
	info, _ := os.Stat("r.html")
	entries, _ := os.ReadDir(".")
	if !strings.Contains(string(text), "</html>") || info.Mode().Perm() != 0o640 || len(entries) != 2 {
		t.Errorf("got %d bytes with mode %v, among %v", len(text), info.Mode(), entries)
	}
}
