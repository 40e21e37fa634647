package main

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckExplainsAFolder(t *testing.T) {
	file := tempFile(t, "shop.yaml", `domain: shop
descriptors:
- key: path
  value: /files/*
  share_threshold: true
  descriptors:
  - {key: user, shadow_mode: true, rate_limit: {unit: minute, requests_per_unit: 1200, replaces: [{name: gone}]}}
  - {key: user, value: admin}
- {key: bot, requests_per_unit: 5, rate_limit: {unit: day}}
`)
	code, stdout, stderr := runMete(t, "", "check", filepath.Dir(file))
	want := filepath.Dir(file) + ` is valid: 2 limits in 1 domain.

shop:path=/files/*,user (` + file + `:7)
  Matches "path" with a value like "/files/*" (all share one count), then "user" with any value.
  Admits 1,200 per minute for each "user".
  Replaces "gone", if the same request matches that too.
  Is in shadow mode: it counts, and never refuses.

shop:bot (` + file + `:9)
  Matches "bot" with any value.
  Admits nothing: requests_per_unit is 0, or absent.

shop:path=/files/*,user=admin
  Has no rate_limit, so what it matches is exempt.
`
	if code != 0 || stdout != want {
		t.Errorf("exit %d\n%s", code, stdout)
	}
	for _, warning := range []string{file + ":9: warning: requests_per_unit is ignored", `it replaces "gone", but`} {
		if !strings.Contains(stderr, warning) {
			t.Errorf("no %q in %s", warning, stderr)
		}
	}
}

func TestCheckFailsAnInvalidOrEmptyFolder(t *testing.T) {
	file := tempFile(t, ".shop.yaml", "domain: shop\ndescriptors: [{value: a}]")
	if code, _, stderr := runMete(t, "", "check", filepath.Dir(file)); code != 1 || !strings.Contains(stderr, file+":2: ") {
		t.Errorf("exit %d\n%s", code, stderr)
	}
	t.Setenv("RUNTIME_IGNOREDOTFILES", "true")
	if code, _, stderr := runMete(t, "", "check", filepath.Dir(file)); code != 1 || !strings.Contains(stderr, "no config files") {
		t.Errorf("exit %d\n%s", code, stderr)
	}
}
