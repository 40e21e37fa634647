package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
)

const callersKeyRules = "attributes: {api_key: {from: caller}}\nrules: [{name: r, key: [api_key], limit: 1/300d}]"

func TestNodesWithOneSecretShareTheirDigests(t *testing.T) {
	file := tempFile(t, "rules.yaml", callersKeyRules)
	refusing := func(secret, token string) (admin string) {
		t.Setenv("METE_DIGEST_SECRET", secret)
		api, admin := startInProcess(t, "--rules", file, "--admin-token", token)
		for _, want := range []int{http.StatusOK, http.StatusTooManyRequests} {
			if got, _ := postTo(t, "http://"+api+"/v1/take", `{"attributes": {"api_key": "s3cret"}}`); got != want {
				t.Fatalf("status %d, want %d", got, want)
			}
		}
		return admin
	}
	byToken, bySecret, apart := refusing("", "one"), refusing("one\n", "two"), refusing("", "two")
	twin := refusing("", "one")

	out := wantRun(t, 0, `KEY\n2 .* r api_key=digest:\S+\n$`, "top", "--admin", byToken+","+twin, "--admin-token", "one")
	shown := regexp.MustCompile(`api_key=\S+`).FindString(out)
	wantRun(t, 0, "^Cleared", "reset", "r", shown, "--admin", byToken+","+twin, "--admin-token", "one")
	wantRun(t, 0, "^Cleared", "reset", "r", shown, "--admin", bySecret, "--admin-token", "two")
	wantRun(t, 1, "another secret.*METE_DIGEST_SECRET", "reset", "r", shown, "--admin", apart, "--admin-token", "two")
	wantRun(t, 0, "^Cleared", "reset", "r", "api_key=s3cret", "--admin", apart, "--admin-token", "two")
}

func TestReplayAndSuggestShowNoCallersSecret(t *testing.T) {
	log := tempFile(t, "log.jsonl", strings.Repeat(`{"time": "2027-01-01T00:00:00Z", "attributes": {"api_key": "s3cret"}}`+"\n", 3))
	wantRun(t, 0, "digest:", "replay", "--rules", tempFile(t, "rules.yaml", callersKeyRules), log)
	wantRun(t, 0, "api_key", "suggest", "--key", "api_key", log)
}

func TestCheckWarnsAndShowsNoSecret(t *testing.T) {
	file := tempFile(t, "rules.yaml", `attributes: {plan: {header: X-Plan}, api_key: {from: caller}}
rules:
  - name: r
    match: {path: /orders/:id, api_key: s3cret}
    limit: 1/s
    overrides: [{match: {plan: s3cret}, limit: 9/s}]
`)
	wantRun(t, 0, `(?s)is valid.*api_key is \(hidden\).*:4: warning: .*write \{id\}.*:6: warning: .*client chooses`, "check", file)
}
