package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/mete/mete/cmd/mete/internal/completion"
)

func TestCompletionOffersCommandsFlagsAndValues(t *testing.T) {
	for line, want := range map[string][]string{
		"mete rep":                            {"replay"},
		"mete rules pu":                       {"pull", "push"},
		"mete completion ":                    {"bash", "fish", "zsh"},
		"mete completion bash ":               nil,
		"mete serve --admin-":                 {"--admin-listen", "--admin-token"},
		"mete serve --log-decisions ":         {"all", "none", "refused"},
		"mete serve --log-decisions=r":        {"--log-decisions=refused"},
		"mete serve --log-decisions all --he": {"--help"},
		"mete top --json --ke":                {"--keys"},
		"mete gr":                             {"grant"},
		"mete grant monthly --un":             {"--units"},
		"mete usage monthly --format ":        {"csv", "json"},
		"mete top -n --ke":                    nil,
		"mete replay -- --js":                 nil,
		"mete serve --rules ":                 nil, // the shell offers files
		"mete check ":                         nil,
	} {
		t.Setenv("COMP_LINE", line)
		code, stdout, stderr := runMete(t, "")
		if got := slices.Sorted(strings.FieldsSeq(stdout)); code != 0 || !slices.Equal(got, want) {
			t.Errorf("%q: got %d %v %s, want %v", line, code, got, stderr, want)
		}
	}
}

// An interactive bash is typed at, tabs and all, and echoes each finished line.
func TestTabCompletesInBash(t *testing.T) {
	bin, folder := filepath.Dir(buildMete(t)), t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "limits.yaml"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	const home, left = "\x01", "\x02"
	for keys, want := range map[string]string{
		"mete rep\t--js\t":                                "mete replay --json",
		"mete check lim\t":                                "mete check limits.yaml",
		"mete serve --rules=lim\t":                        "mete serve --rules=limits.yaml",
		"mete serve --log-decisions=r\t":                  "mete serve --log-decisions=refused",
		"mete serve --log-decisions n\t":                  "mete serve --log-decisions none",
		"mete rep a.log" + strings.Repeat(left, 6) + "\t": "mete replay a.log",
	} {
		bash := exec.CommandContext(t.Context(), "bash", "--norc", "-i")
		bash.Dir = folder
		bash.Env = []string{"PATH=" + bin, "HOME=" + folder, "TERM=dumb", "INPUTRC=/dev/null"}
		bash.Stdin = strings.NewReader(`eval "$(mete completion bash)"` + "\n" + keys + home + "echo \n")
		var screen bytes.Buffer
		bash.Stderr = &screen
		got, err := bash.Output()
		if err != nil || strings.TrimSpace(string(got)) != want {
			t.Errorf("%q: got %q, %v; want %q\n%s", keys, got, err, want, &screen)
		}
	}
}

func FuzzCompletionExtendsTheLastWord(f *testing.F) {
	for _, line := range []string{"", "mete", " ", "mete serve --log-decisions=", "mete rules -", "mete \xff = --"} {
		f.Add(line)
	}
	root := kong.Must(&commands{}).Model.Node
	f.Fuzz(func(t *testing.T, line string) {
		var out strings.Builder
		completion.Write(&out, root, line, nil)
		word := line[strings.LastIndexAny(line, " \t")+1:]
		for choice := range strings.Lines(out.String()) {
			if !strings.HasPrefix(choice, word) {
				t.Errorf("%q: offered %q", line, choice)
			}
		}
	})
}
