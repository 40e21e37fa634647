package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/cmd/mete/internal/logs/report"
	"github.com/mete/mete/cmd/mete/internal/logs/report/reporttest"
)

func TestReportInABrowser(t *testing.T) { browsertest.InEach(t, reportInABrowser) }

func reportInABrowser(t *testing.T, page *browsertest.Page) {
	text := `</title></style></svg>"'><img src=/img class=planted><script>document.title=1</script>&amp;` + strings.Repeat("w", 200)
	html := reporttest.Render(t, report.Write, reporttest.FullSummary(text),
		report.Sources{Rules: text, Against: text, Logs: []string{text}})
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		fmt.Fprint(w, html)
	}))
	defer server.Close()
	page.Open(server.URL)
	expect := func(expression, want string) {
		t.Helper()
		if got := page.Eval(expression); got != want {
			t.Errorf("%s is %q, want %q", expression, got, want)
		}
	}

	expect(`document.querySelectorAll("script, img, .planted").length`, "0")
	expect(`document.title`, "Partial replay of "+text+" · mete")
	for _, place := range []string{".masthead bdi", "#against h2 bdi", "#against .key", "#rules a", "#notes li", ".fault", "#rule-1 h2", "#rule-1 .key", ".peaks .key", ".tenants .key", "#rules .note bdi"} {
		expect(fmt.Sprintf(`document.querySelector(%q).textContent`, place), text)
	}
	expect(`[...document.querySelectorAll(".banner b")].map(b => b.textContent)`, "Partial.,1 rule not evaluated")
	expect(`[...document.querySelectorAll("td.words")].map(td => td.textContent)`, "Not evaluated: the logs lack "+text+",Applied to no request")
	expect(`document.querySelector("figure + figure figcaption").firstChild.data`, "1 of 40 keys (2.5%) asked for more than 5 in any minute. ")
	expect(`["line.limit", ".bin.over"].map(s => Math.round(document.querySelector(s).getBBox().x)).reduce((a, b) => Math.abs(a - b) <= 1)`, "true")

	refused := map[string]string{"light": "rgb(196, 67, 10)", "dark": "rgb(255, 143, 82)"}
	for scheme, card := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(23, 27, 33)"} {
		for _, width := range []int64{320, 360, 600, 820, 1280} {
			page.Window(width, 800, scheme)
			expect(`getComputedStyle(document.querySelector("section")).backgroundColor`, card)
			expect(`getComputedStyle(document.querySelector("td.refused")).color`, refused[scheme])
			expect(`document.documentElement.scrollWidth <= innerWidth`, "true")
			expect(`[...document.querySelectorAll("td")].every(td =>
				td.getBoundingClientRect().right <= td.closest("section").getBoundingClientRect().right)`, "true")
		}
	}
	if faults := page.Faults(); len(faults) > 0 || requests.Load() != 1 {
		t.Errorf("%d requests, and faults %q", requests.Load(), faults)
	}

	// Even markup that got in could load nothing.
	page.Eval(`document.body.insertAdjacentHTML("beforeend", "<img src=/img>")`)
	page.Wait(`document.querySelector("img").complete`)
	if requests.Load() != 1 {
		t.Error("the page's policy let an image load")
	}
}

func TestReportOfRealReplays(t *testing.T) {
	const markup = "<img%20src=x><b>"
	rules := metetest.File(t, "<b>.yaml", "rules: [{name: each, key: [ip], limit: 2/min}]")
	line := func(client string, after time.Duration) string {
		at := time.Date(2026, time.March, 3, 12, 0, 0, 0, time.UTC).Add(after)
		return fmt.Sprintf("%s - - [%s] \"GET /%s HTTP/1.1\" 200 5\n", client, at.Format("02/Jan/2006:15:04:05 -0700"), markup)
	}
	page := browsertest.Start(t)
	for log, wants := range map[string][]string{
		line("192.0.2.1", 0): {"3 Mar 2026, 12:00:00 UTC", "requests per second", "0 of 1 key (0.0%) asked for more than 2 in any minute"},
		line("192.0.2.1", 0) + line("192.0.2.1", 100*24*time.Hour):     {"to 11 Jun 2026", "requests per day"},
		strings.Repeat(line("192.0.2.1", 0), 5) + line("192.0.2.2", 0): {"1 of 2 keys (50.0%)", "192.0.2.1", "/<img", "<b>.yaml"},
	} {
		path := filepath.Join(t.TempDir(), "report.html")
		result := metetest.Run(t, log, "replay", "--rules", rules, "--report", path)
		if result.Code != 0 || !strings.Contains(result.Stdout, "each") {
			t.Fatalf("got %+v", result)
		}
		page.Open("file://" + path)
		text := page.Eval("document.body.innerText")
		for _, want := range wants {
			if !strings.Contains(text, want) {
				t.Errorf("the page lacks %q:\n%s", want, text)
			}
		}
		if faults := page.Faults(); len(faults) > 0 || page.Eval("document.images.length") != "0" {
			t.Errorf("faults %q, or a path became an image", faults)
		}
	}
}
