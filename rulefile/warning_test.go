package rulefile_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// warningOn returns the warnings about a rule whose fields start on line 3.
func warningOn(t *testing.T, fields ...string) string {
	t.Helper()
	const declared = "attributes: {plan: {header: X-Plan}, q: {query: q}, c: {cookie: c}, tier: {from: caller}}"
	return strings.Join(parse(t, inRule(fields...)+declared).Warnings(), "\n")
}

func TestValuesThatWouldMatchNothingAreWarnedOf(t *testing.T) {
	for entry, fix := range map[string]string{
		"path: /orders/:id": "write {id}", "path: /orders/:id/items": "write {id}", "path: /orders/<int:id>": "write {id}",
		"path: /orders/[id]": "write {id}", "path: /static/*filepath": "write * alone", "path: /a, /b": "[/a, /b]",
		"path: /a|/b": "[/a, /b]", "path: /api/.*": "regular expression", `path: /orders/\d+`: "regular expression",
		"path: /(a|b)": "regular expression", "path: /login$": "regular expression", "path: '/login '": "remove it",
		"method: POST.": "did you mean POST?", "method: psot": "did you mean POST?", "method: OPTION": "did you mean OPTIONS?",
		"method: ANY": "leave method out", "method: GET+POST": "[GET, POST]",
		"host: .example.com": `"*.example.com"`, "host: a.test|b.test": "as a list",
		"tier: free, hunter2": "as a list", "plan: ^hunter2$": "regular expression",
	} {
		got := warningOn(t, "limit: 1/s", "match:", "  "+entry)
		if !strings.HasPrefix(got, `rules.yaml:5: warning: rule "api": `) || !strings.Contains(got, fix) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %s", entry, got, fix)
		}
	}
	got := warningOn(t, "limit: 1/s", "overrides:", "- cost: 2", "  match:", "    path:", "    - /a", "    - /b/:id")
	if !strings.HasPrefix(got, "rules.yaml:9: ") {
		t.Errorf("in an override's list: %q", got)
	}
}

func TestOrdinaryValuesAreNotWarnedOf(t *testing.T) {
	for _, entry := range []string{
		"path: /orders/{id}", "path: /v1/*", "path: /v1/models/*:generateContent", "path: /index.*", "path: /.*", "path: /.well-known/*",
		"path: /odata/$metadata", "path: /pkg.Service/Method", "method: [get, PROPFIND, PURGE, M-SEARCH, BREW, '*']",
		"host: '*.example.com'", "host: '[::1]'", "tier: auth0|123", "plan: '*(KHTML, like Gecko)*'",
	} {
		if got := warningOn(t, "limit: 1/s", "match:", "  "+entry); got != "" {
			t.Errorf("%s: %s", entry, got)
		}
	}
}

func TestALimitThatTheClientCanLoosenIsWarnedOf(t *testing.T) {
	for override, warned := range map[string]bool{
		"{match: {plan: hunter2}, limit: 1000/min}":  true,
		"{match: {plan: hunter2}, limit: 10/s}":      true,
		"{match: {plan: hunter2}, burst: 500}":       true,
		"{match: {q: hunter2}, limit: unlimited}":    true,
		"{match: {plan: hunter2, tier: a}, cost: 0}": true,
		"{match: {tier: a}, cost: plan}":             true,
		"{match: {plan: hunter2}, limit: 10/min}":    false,
		"{match: {plan: hunter2}, cost: 5}":          false,
		"{match: {c: hunter2}, limit: 1000/min}":     false, // it is in the key
		"{match: {tier: hunter2}, limit: 1000/min}":  false,
		"{match: {path: /health}, limit: unlimited}": false,
	} {
		got := warningOn(t, "limit: 100/min", "key: [ip, c]", "overrides:", "- "+override)
		named := strings.HasPrefix(got, "rules.yaml:6: ") && strings.Contains(got, "the client chooses that value")
		if named != warned || (got != "") != warned || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q", override, got)
		}
	}
	pro := "- {match: {plan: pro}, limit: 9}"
	if got := warningOn(t, "limit: 2", "algorithm: concurrency", "overrides:", pro, pro); strings.Count(got, "warning:") != 1 {
		t.Errorf("want one warning for the rule, got %q", got)
	}
}

func TestWarningsAreLoggedAtEachLoad(t *testing.T) {
	var logged strings.Builder
	log := slog.New(slog.NewTextHandler(&logged, nil))
	apply := func(rules.Set) error { return nil }
	path := filepath.Join(t.TempDir(), "rules.yaml")
	if err := os.WriteFile(path, []byte(inRule("limit: 1/s", "match: {method: POST.}")), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := rulefile.Read(path)
	if err != nil {
		t.Fatal(err)
	}
	rulefile.Watch(file, apply, log).Close()
	if got := logged.String(); strings.Count(got, "level=WARN") != 1 || !strings.Contains(got, "line=4") || !strings.Contains(got, "mean POST?") {
		t.Errorf("at the start: %s", got)
	}

	logged.Reset()
	reloader := rulefile.NewReloader(file.Status(), apply, log)
	for range 2 { // the second changes nothing
		if err := reloader.Load([]byte(inRule("limit: 1/s", "match: {path: ["+strings.Repeat("/a/:id, ", 25)+"]}")), ""); err != nil {
			t.Fatal(err)
		}
	}
	if got := logged.String(); strings.Count(got, "write {id}") != 20 || !strings.Contains(got, "more=5") {
		t.Errorf("at a reload: %s", got)
	}
}
