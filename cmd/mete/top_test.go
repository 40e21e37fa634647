package main

import (
	"encoding/json/v2"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/internal/fleet/redistest"
)

const keysRules = `
attributes:
  api_key: {header: X-API-Key}
  team: {header: X-Team, show: true}
  quota: {from: caller}
rules:
  - {name: by key, key: [team, api_key], algorithm: fixed-window, limit: 1/300d, from: {limit: quota}, ban: 1h}
  - {name: trial, key: [ip], limit: 0/h, shadow: true}
`

func postTo(t *testing.T, url, body string) (status int, contentType string) {
	t.Helper()
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode, response.Header.Get("Content-Type")
}

func wantRun(t *testing.T, code int, pattern string, args ...string) string {
	t.Helper()
	got, out, errs := runMete(t, "", args...)
	if got != code || !regexp.MustCompile(pattern).MatchString(out+errs) || strings.Contains(out+errs, "s3cret") || strings.ContainsAny(out+errs, "\x1b\u202e") {
		t.Fatalf("%q: status %d, want %d and %s:\n%s%s", args, got, code, pattern, out, errs)
	}
	return out
}

func TestWhatTopShowsResetClears(t *testing.T) {
	server := redistest.Start(t)
	flags := []string{"--rules", tempFile(t, "rules.yaml", keysRules), "--store", server.URL, "--store-timeout", "5s", "--log-decisions", "none"}
	apiA, adminA := startInProcess(t, flags...)
	apiB, adminB := startInProcess(t, flags...)
	both := "--admin=" + adminA + "," + adminB + "," + adminA
	wantRun(t, 0, "^No refusals", "top", both)

	take := func(api string, want int) {
		t.Helper()
		body := `{"attributes": {"team": "it's $HOME, \\ \u001b[2J\u202e", "api_key": "s3cret", "quota": "1/400d", "ip": "2001:db8::1"}}`
		if got, _ := postTo(t, "http://"+api+"/v1/take", body); got != want {
			t.Fatalf("status %d, want %d", got, want)
		}
	}
	take(apiA, http.StatusOK)
	take(apiA, http.StatusTooManyRequests)
	take(apiB, http.StatusTooManyRequests)
	out := wantRun(t, 0, `\n2 .* banned +'by key' team=.* api_key=digest:\S{28}\n3 .* shadow +trial ip=2001:db8::/64\n$`, "top", both)
	var report top.Report
	if err := json.Unmarshal([]byte(wantRun(t, 0, "", "top", "trial", "--json", both)), &report); err != nil || len(report.Rules) != 1 || report.Rules[0].Refused != 3 {
		t.Errorf("the JSON is %+v, %v", report, err)
	}

	pasted, err := exec.Command("sh", "-c", `printf '%s\n' reset `+regexp.MustCompile(`'by key'.*`).FindString(out)).Output()
	if err != nil {
		t.Fatal(err)
	}
	reset := append(strings.Split(strings.TrimSpace(string(pasted)), "\n"), both)
	wantRun(t, 0, "^Cleared the key's usage and lifted its ban", reset...)
	wantRun(t, 0, "^Nothing to clear", reset...)
	if out := wantRun(t, 0, "", "top", both); strings.Contains(out, "api_key") {
		t.Errorf("the key is still listed:\n%s", out)
	}
	take(apiB, http.StatusOK)

	gone := "127.0.0.1:" + redistest.FreePort(t)
	wantRun(t, 1, `(?s)trial.*`+gone+`: no answer.*leave out 1 of 3 nodes`, "top", both, "--admin", gone)
	wantRun(t, 1, `did you mean "trial"`, "top", "trail", both)
	wantRun(t, 1, `needs a value for team and api_key`, "reset", "by key", "api_key=s3cret", both)
	wantRun(t, 2, `attribute 1 is not NAME=VALUE`, "reset", "by key", "s3cret", both)
	wantRun(t, 1, "no node gave", "top", "--admin", apiA)

	server.Kill()
	for body, want := range map[string]int{
		`{"rule": "trial", "attributes": {"ip": "192.0.2.1"}}`: http.StatusServiceUnavailable,
		`{"rule": "trail"}`:               http.StatusNotFound,
		`{"rule": "trial"}`:               http.StatusBadRequest,
		`{"rule": 1}`:                     http.StatusBadRequest,
		`{"rule": "trial", "key": "a"}`:   http.StatusBadRequest,
		`{}`:                              http.StatusBadRequest,
		`{}` + strings.Repeat(" ", 1<<18): http.StatusRequestEntityTooLarge,
	} {
		if got, kind := postTo(t, "http://"+adminA+"/v1/reset", body); got != want || kind != "application/problem+json" {
			t.Errorf("%.60s: %d %s, want %d", body, got, kind, want)
		}
	}
}

func TestTopAndResetUseTheTokenAndTLS(t *testing.T) {
	cert, key, _ := selfSigned(t)
	ca := tempFile(t, "cert.pem", cert)
	_, admin := startInProcess(t, "--admin-token", "s3cret", "--tls-cert", ca, "--tls-key", tempFile(t, "key.pem", key))
	wantRun(t, 0, "^No refusals", "top", "--admin", admin, "--tls-ca", ca, "--admin-token", "s3cret\n")
	wantRun(t, 0, "^Nothing to clear", "reset", "all", "--admin", "https://"+admin+"/", "--tls-ca", ca, "--admin-token", "s3cret")
	wantRun(t, 1, "set --admin-token", "reset", "all", "--admin", admin, "--tls-ca", ca)
	wantRun(t, 1, "certificate", "top", "--admin", "https://"+admin)
	wantRun(t, 1, "needs https://", "top", "--admin", admin)
	wantRun(t, 2, "no user or path", "top", "--admin", "https://me:s3cret@"+admin)
}

func TestTopSaysWhenItIsCutAndGoesOn(t *testing.T) {
	rules := tempFile(t, "rules.yaml", "attributes: {tenant: {from: caller}}\nrules: [{name: api, key: [tenant], limit: 0/h}]")
	api, admin := startInProcess(t, "--rules", rules, "--log-decisions", "none")
	for _, tenant := range "aaaabbbccd" {
		postTo(t, "http://"+api+"/v1/take", `{"attributes": {"tenant": "`+string(tenant)+`"}}`)
	}
	on := "--admin=" + admin
	wantRun(t, 0, `tenant=b\n3 .*\(the rest\)\n\nThe list is cut: --offset 2 goes on with 2 more keys`, "top", "-n", "2", on)
	wantRun(t, 0, `KEY\n2 .*tenant=c\n1 .*tenant=d\n7 .*\(the rest\)\n$`, "top", "-n", "2", "--offset", "2", on)
	wantRun(t, 0, `KEY\n1 .*tenant=d\n9 .*\(the rest\)\n$`, "top", "-n", "2", "--filter", "=D", on)
	wantRun(t, 0, `^No key .* passes the filter`, "top", "--filter", "nobody", on)
	wantRun(t, 0, `"more_keys":3`, "top", "-n", "1", "--json", on)
	wantRun(t, 2, `--offset must be`, "top", "--offset=-1", on)
}
