package folder

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(text), 0o600))
}

// link makes or swaps a symlink in one step.
func link(t *testing.T, path, target string) {
	t.Helper()
	check(t, os.Symlink(target, path+"_tmp"))
	check(t, os.Rename(path+"_tmp", path))
}

// mountConfigMap lays out a version of a ConfigMap as the kubelet does.
func mountConfigMap(t *testing.T, version, text string) {
	t.Helper()
	write(t, "config/.."+version+"/limits.yaml", text)
	link(t, "config/..data", ".."+version)
	link(t, "config/limits.yaml", "..data/limits.yaml")
}

func domains(configs []tree.Config) string {
	var names []string
	for _, c := range configs {
		names = append(names, c.Domain)
	}
	return strings.Join(names, " ")
}

func TestEveryFileAtAnyDepthIsAConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, domain := range map[string]string{
		"config/b": "b", "config/a/deep.txt": "a", "config/.c": "c", "config/.d/d": "d", "config.yaml": "e", "other/f": "f",
	} {
		write(t, path, "domain: "+domain)
	}
	link(t, "config/dangling", "nowhere")
	link(t, "config/loop", ".")
	for want, f := range map[string]Folder{
		"c d a b": {Path: "config"},
		"a b":     {Path: "config/", IgnoreDotFiles: true},
		"e a b":   {Path: "config", IgnoreDotFiles: true, Namesakes: true},
	} {
		configs, warnings, err := f.Read()
		if got := domains(configs); got != want || len(warnings) != 2 || err != nil {
			t.Errorf("%+v: got %q, %v, %v", f, got, warnings, err)
		}
	}
	check(t, os.RemoveAll("config"))
	if configs, _, err := (Folder{Path: "config", Namesakes: true}).Read(); domains(configs) != "e" {
		t.Errorf("with only a namesake: %v, %v", configs, err)
	}
}

func TestConfigMapWithDotFilesSaysWhatToSet(t *testing.T) {
	t.Chdir(t.TempDir())
	mountConfigMap(t, "1", "domain: a")
	_, warnings, _ := Folder{Path: "config"}.Read()
	if len(warnings) != 1 || !strings.Contains(warnings[0].Text, "RUNTIME_IGNOREDOTFILES") {
		t.Errorf("got %v", warnings)
	}
}

func TestFilesShareOneLimitOnSize(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"config/a", "config/b"} {
		write(t, path, "")
		check(t, os.Truncate(path, 9<<20))
	}
	if _, _, err := (Folder{Path: "config"}).Read(); err == nil || !strings.Contains(err.Error(), "more than 16 MiB") {
		t.Errorf("got %v", err)
	}
}

// follow returns a function that lets time pass, and compares the loads made meanwhile.
func follow(t *testing.T, path string) (expect func(loads ...string)) {
	loads := make(chan string, 100)
	f := Folder{
		Path: path, IgnoreDotFiles: true, Log: slog.New(slog.DiscardHandler),
		Failed: func(error) { loads <- "failed" },
	}
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go f.Follow(ctx, func(configs []tree.Config) error {
		loads <- domains(configs)
		return nil
	})
	synctest.Wait()
	return func(want ...string) {
		t.Helper()
		time.Sleep(5 * readInterval)
		synctest.Wait()
		var got []string
		for len(loads) > 0 {
			got = append(got, <-loads)
		}
		if !slices.Equal(got, want) {
			t.Errorf("loaded %q, want %q", got, want)
		}
	}
}

func TestFollowsARootSymlink(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		write(t, "v1/config/a", "domain: one")
		write(t, "v2/config/a", "domain: two")
		link(t, "current", "v1")
		expect := follow(t, "current/config")
		expect("one")
		link(t, "current", "v2")
		expect("two")
	})
}

func TestFollowsAConfigMap(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		mountConfigMap(t, "1", "domain: one")
		expect := follow(t, "config")
		expect("one")
		mountConfigMap(t, "2", "domain: two")
		expect("two")
		check(t, os.RemoveAll("config/..1"))
		expect()
	})
}

func TestFollowsEditsAndAppliesNoBadLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		expect := follow(t, "config")
		expect("failed")
		write(t, "config/a", "domain: a")
		expect("a")
		write(t, "config/sub/b", "domian: b")
		expect("failed")
		expect()
		write(t, "config/sub/b", "domain: b")
		expect("a b")
		check(t, os.Remove("config/a"))
		expect("b")
		check(t, os.RemoveAll("config"))
		expect("failed")
	})
}

func TestAFileIsNotLoadedWhileItGrows(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		write(t, "config/a", "domain: old")
		expect := follow(t, "config")
		for _, part := range []string{"", "domain: n", "domain: ne", "domain: new"} {
			write(t, "config/a", part)
			time.Sleep(readInterval)
			synctest.Wait()
		}
		expect("old", "new")
	})
}
