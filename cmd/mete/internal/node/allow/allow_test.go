package allow

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func parse(t testing.TB, prefixes ...string) List {
	t.Helper()
	l, err := Parse(prefixes)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestURLsMustBeUnderAPrefix(t *testing.T) {
	l := parse(t, "https://id.example/keys/", "http://auth.example:81")
	for text, want := range map[string]bool{
		"https://id.example/keys":               true,
		"https://ID.example:443/keys/a?v=2":     true,
		"http://auth.example:81":                true,
		"http://auth.example:81/any":            true,
		"http://auth.example:810/":              false,
		"http://auth.example/":                  false,
		"http://auth.example:81@other.example":  false,
		"https://user@id.example/keys/a":        false,
		"https://id.example.other.example/keys": false,
		"http://id.example/keys/a":              false,
		"https://id.example/keys-old":           false,
		"https://id.example/keys/../a":          false,
		"https://id.example/keys/%2e%2e/a":      false,
		"https://id.example/keys%2fa":           false,
		"https://id.example/keys/.;/a":          false,
		`https://id.example/keys/a\b`:           false,
		"https://id.example?/keys/":             false,
		"https://id.example#/keys/":             false,
		"file:///keys/a":                        false,
	} {
		if err := l.checkURL(text); (err == nil) != want {
			t.Errorf("%s: got %v", text, err)
		}
		if (List{}).checkURL(text) == nil {
			t.Errorf("an empty list allows %s", text)
		}
	}
}

func TestFilesMustBeUnderAPrefix(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	err := errors.Join(
		os.MkdirAll("data/..v1", 0o700), os.MkdirAll("data-old/sub", 0o700),
		os.WriteFile("data/a", nil, 0o600), os.WriteFile("data/..v1/b", nil, 0o600), os.WriteFile("data-old/a", nil, 0o600),
		os.Symlink("..v1/b", "data/b"), os.Symlink("../data-old/a", "data/out"), os.Symlink("../data-old/sub", "data/far"),
		os.Symlink("data", "current"),
	)
	if err != nil {
		t.Fatal(err)
	}
	l := parse(t, "https://id.example", "data", "current/")
	if got := l.folder(); got != filepath.Join(root, "data") {
		t.Errorf("the folder is %s", got)
	}
	for name, want := range map[string]bool{
		"data/a": true, "data/b": true, "current/a": true,
		"data-old/a": false, "data/../data-old/a": false, "data/out": false, "data/far/../a": false, "data/absent": false,
	} {
		if err := l.checkFile(root + "/" + name); (err == nil) != want {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := l.checkFile(root + "/absent"); !errors.Is(err, errOutside) {
		t.Errorf("an absent file outside: got %v", err)
	}
}

func TestBadPrefixesAreRefused(t *testing.T) {
	for _, prefix := range []string{"", "https://", "ftp://id.example", "https://a@id.example", "https://id.example/?a=b"} {
		if _, err := Parse([]string{prefix}); err == nil {
			t.Errorf("%q was taken", prefix)
		}
	}
}

func FuzzAnAllowedURLBeginsWithItsPrefix(f *testing.F) {
	l := parse(f, "https://id.example:8443/keys")
	f.Add("HTTPS://id.example:8443/keys/a")
	f.Add("https://id.example:8443@other.example/keys")
	f.Fuzz(func(t *testing.T, text string) {
		if l.checkURL(text) == nil && !strings.HasPrefix(strings.ToLower(text), "https://id.example:8443/keys") {
			t.Errorf("%q is allowed", text)
		}
	})
}
