package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

const usageRules = `
attributes:
  tenant: {from: caller}
  tokens: {from: caller}
  api_key: {from: caller}
rules:
  - name: monthly
    key: [tenant]
    limit: 100/month
    cost: tokens
    record: true
    overrides: [{match: {tenant: big}, limit: unlimited}]
  - {name: by-key, key: [api_key], limit: 5/month}
  - {name: bucket, key: [ip], limit: 5/h}
  - {name: here, key: [host], limit: 5/month, scope: node}
`

func startMeter(t *testing.T, flags ...string) running {
	t.Helper()
	return startNode(t, inProcess, "serve", usageRules, append(flags, "--store-timeout", "5s", "--state-file", "off")...)
}

// wantAnswer makes a call, and matches its status and body.
func wantAnswer(t *testing.T, method, url, body, pattern string, headers ...string) {
	t.Helper()
	request := ok(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	if len(headers) > 0 {
		request.Header.Set(headers[0], headers[1])
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	got := fmt.Sprintf("%d %s", response.StatusCode, ok(io.ReadAll(response.Body)))
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s %s %.80s: got %s, want %s", method, url, body, got, pattern)
	}
}

func (n running) use(tenant string, tokens int) {
	n.Helper()
	body := fmt.Sprintf(`{"attributes": {"tenant": %q, "tokens": %d}}`, tenant, tokens)
	wantAnswer(n.T, http.MethodPost, n.url("take"), body, "^200")
}

func (n running) wantUsage(tenant, pattern string) {
	n.Helper()
	wantAnswer(n.T, http.MethodPost, n.url("usage"), fmt.Sprintf(`{"attributes": {"tenant": %q}}`, tenant), pattern)
}

func TestUsageIsShownGrantedAndExported(t *testing.T) {
	for name, store := range map[string]string{"memory": "memory", "redis": redistest.Start(t).URL} {
		t.Run(name, func(t *testing.T) {
			n := startMeter(t, "--store", store)
			admin := "--admin=" + n.admin
			wantRun(t, 0, "^tenant,period_start,period_end,used,granted\n$", "usage", "monthly", admin)
			n.use("acme", 100)
			n.use("big", 5000)
			n.use("=1+1", 1)
			n.wantUsage("acme", `^200 {"limits":\[{"rule":"monthly","limit":100,"used":100,"granted":0,"remaining":0,"reset_after_ms":\d+}]}\n$`)
			n.wantUsage("big", `^200 {"limits":\[{"rule":"monthly","used":5000,"granted":0,"reset_after_ms":\d+}]}`)
			wantAnswer(t, http.MethodPost, n.url("usage"), `{"attributes": {}}`, `^200 {"limits":\[]}`)

			grant := []string{"grant", "monthly", "tenant=acme", "--units", "50", admin}
			wantRun(t, 0, "^Granted 50 units, with the id a.\n.* 50 granted, and 50 remaining", append(grant, "--id", "a")...)
			wantRun(t, 0, "was not repeated.\n.* 50 granted", append(grant, "--id", "a")...)
			wantRun(t, 0, `^Granted 50 units, with the id \w{26}.\n.* 100 granted`, grant...)
			n.use("acme", 70)

			out := wantRun(t, 0, `\nacme,\S+-01T00:00:00Z,\S+-01T00:00:00Z,170,100\n`, "usage", "monthly", admin)
			if !strings.Contains(out, "\n'=1+1,") || !strings.Contains(out, ",5000,0\n") || strings.Count(out, "\n") != 4 {
				t.Errorf("the export is\n%s", out)
			}
			wantRun(t, 0, `^{"tenant":"=1\+1","period_start":"\S+","period_end":"\S+","used":1,"granted":0}\n$`,
				"usage", "monthly", "tenant==1+1", "--format", "json", admin)
			wantRun(t, 0, "^tenant.*granted\n$", "usage", "monthly", "--period", "2020-01", admin)
			wantRun(t, 0, "\n192.0.2.1,,,0,0\n$", "usage", "bucket", "ip=192.0.2.1", admin)

			wantRun(t, 0, "^Granted 1 unit,", "grant", "by-key", "api_key=s3cret", "--units", "1", admin)
			logged := regexp.MustCompile(`(?s)msg="granted units" rule=monthly key.tenant=acme units=50 id=a repeated=false` +
				`.*rule=by-key key.api_key=(digest:\S+) units=1`)
			redistest.Await(t, "the grants' log", func() bool { return logged.MatchString(n.log.String()) })
			digest := logged.FindStringSubmatch(n.log.String())[1]
			wantRun(t, 0, "3 granted", "grant", "by-key", "api_key="+digest, "--units", "2", admin)
			if log := n.stop(); !strings.Contains(log, digest+" units=2") {
				t.Errorf("the log is\n%s", log)
			}
		})
	}
}

func TestAnExportOfManyPagesHasEachKeyOnce(t *testing.T) {
	n := startMeter(t, "--store", redistest.Start(t).URL)
	const tenants = 2500
	for i := range tenants {
		n.use(fmt.Sprint("t", i), 1)
	}
	rows := strings.Fields(wantRun(t, 0, "", "usage", "monthly", "--admin", n.admin))[1:]
	seen := map[string]bool{}
	for _, row := range rows {
		seen[row] = true
	}
	if len(rows) != tenants || len(seen) != tenants {
		t.Errorf("got %d rows of %d keys", len(rows), len(seen))
	}
}

func TestNodesOfOneStoreCountOnceAndOthersAreRefused(t *testing.T) {
	redis := redistest.Start(t)
	a := startMeter(t, "--store", redis.URL)
	b := startMeter(t, "--store", "redis://localhost:"+redis.Port())
	both := "--admin=" + a.admin + "," + b.admin
	a.use("acme", 3)
	b.use("acme", 4)
	grant := []string{"grant", "monthly", "tenant=acme", "--units", "10", both}
	wantRun(t, 0, "^Granted.*\n.* 10 granted", grant...)
	wantRun(t, 0, "^tenant.*\nacme,.*,7,10\n$", "usage", "monthly", both)

	for reason, other := range map[string]running{
		"own memory":                         startMeter(t),
		"different Redis stores or prefixes": startMeter(t, "--store", redis.URL, "--store-prefix", "other:"),
	} {
		wantRun(t, 1, "^mete: .*"+reason, append(grant, "--admin", other.admin)...)
		wantRun(t, 1, "^mete: .*"+reason, "usage", "monthly", both, "--admin", other.admin)
		other.wantUsage("acme", `"granted":0,`)
	}
	wantRun(t, 1, "own memory", "grant", "here", "host=a", "--units", "1", both)

	gone := "--admin=127.0.0.1:" + redistest.FreePort(t)
	wantRun(t, 0, "(?s) 20 granted.*no answer", append(grant, gone)...)
	wantRun(t, 1, "(?s),7,20\n.*no answer.*1 of 3 nodes failed", "usage", "monthly", gone, both)
}

func TestALostReplyDoesNotDoubleAGrant(t *testing.T) {
	n := startMeter(t)
	var calls atomic.Int64
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: n.admin})
	lossy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	defer lossy.Close()
	wantRun(t, 0, "^Granted 10 units", "grant", "monthly", "tenant=acme", "--units", "10", "--admin", lossy.URL)
	n.wantUsage("acme", `"granted":10,`)
	if calls.Load() != 2 {
		t.Errorf("there were %d calls", calls.Load())
	}
}

func TestInAnOutageNoFigureIsMadeUp(t *testing.T) {
	redis := redistest.Start(t)
	n := startMeter(t, "--store", redis.URL)
	n.use("acme", 3)
	redis.Kill()
	n.wantUsage("acme", `^200 {"limits":\[{"rule":"monthly","limit":100}],"degraded":true}`)
	wantAnswer(t, http.MethodGet, "http://"+n.admin+"/v1/usage?rule=monthly", "", "^503")
	wantAnswer(t, http.MethodPost, "http://"+n.admin+"/v1/grant", `{"rule": "monthly", "attributes": {"tenant": "acme"}, "units": 1}`, "^503")
	wantRun(t, 1, `again with --id \w{26}`, "grant", "monthly", "tenant=acme", "--units", "1", "--admin", n.admin)
	wantRun(t, 1, "^mete: .*the store did not answer", "usage", "monthly", "--admin", n.admin)
}

func TestBadQuestionsAndGrantsAreRefusedWithTheCause(t *testing.T) {
	n := startMeter(t)
	for query, want := range map[string]string{
		"":                                   "^400 .*rule is missing",
		"rule=monthy":                        "^404 .*monthly",
		"rule=by-key":                        "^400 .*record",
		"rule=monthly&perod=2027-01":         "^400 .*period",
		"rule=monthly&period=2027-13":        "^400 .*period",
		"rule=monthly&period=2027-01&period": "^400 .*twice",
		"rule=monthly&period=%zz":            "^400 .*escaped",
		"rule=monthly&n=10001":               "^400 .*10000",
		"rule=monthly&key=acme":              "^400 .*key=tenant=acme",
		"rule=monthly&key=tenat=acme":        "^400 .*not declared",
		"rule=monthly&cursor=nonsense":       "^400 .*cursor",
	} {
		wantAnswer(t, http.MethodGet, "http://"+n.admin+"/v1/usage?"+query, "", want)
	}
	const acme = `{"rule": "monthly", "attributes": {"tenant": "acme"}`
	for body, want := range map[string]string{
		acme + `}`:                        "^400 .*units.* is missing",
		acme + `, "units": 0}`:            "^400 .*whole number",
		acme + `, "units": -5}`:           "^400 .*whole number",
		acme + `, "units": 1, "id": 7}`:   "^400 .*string",
		acme + `, "unit": 1}`:             "^400 .*unknown field",
		`{"units": 1}`:                    "^400 .*rule.* is missing",
		`{"rule": "monthy", "units": 1}`:  "^404",
		`{"rule": "monthly", "units": 1}`: "^400 .*tenant",
		`{}` + strings.Repeat(" ", 1<<18): "^413",
		`{"rule": "bucket", "attributes": {"ip": "192.0.2.1"}, "units": 1}`: "^400 .*window",
	} {
		wantAnswer(t, http.MethodPost, "http://"+n.admin+"/v1/grant", body, want)
	}
	wantRun(t, 2, "--units", "grant", "monthly", "tenant=acme", "--admin", n.admin)
	wantRun(t, 2, "--units must be", "grant", "monthly", "tenant=acme", "--units", "0", "--admin", n.admin)
	wantRun(t, 1, "(?s)tenant.*nothing was granted", "grant", "monthly", "--units", "1", "--admin", n.admin)
	n.wantUsage("acme", `"granted":0,`)
}

func TestExportsAndGrantsAreBehindTheAdminPortsGuards(t *testing.T) {
	open, guarded := startMeter(t), startMeter(t, "--admin-token", "s3cret")
	const body = `{"rule": "monthly", "attributes": {"tenant": "acme"}, "units": 1}`
	for path, method := range map[string]string{
		"/v1/usage?rule=monthly": http.MethodGet, "/v1/grant": http.MethodPost, "/v1/mark?rule=monthly&mark=a": http.MethodPost,
	} {
		wantAnswer(t, method, "http://"+open.admin+path, body, "^403", "Origin", "https://other.test")
		wantAnswer(t, method, "http://"+guarded.admin+path, body, "^401")
		wantAnswer(t, method, "http://"+guarded.admin+path, body, "^200", "Authorization", "Bearer s3cret")
		wantAnswer(t, method, "http://"+open.api+path, body, "^40[45]")
	}
	open.wantUsage("acme", `"granted":0,`)
	guarded.wantUsage("acme", `"granted":1,`)
}
