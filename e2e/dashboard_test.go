package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

const (
	password = "correct-horse-battery"
	markup   = `<img src=//example.com/x onerror=alert(1)>`
	marked   = `
attributes: {tenant: {from: caller}, plan: {from: caller}}
rules:
  - name: <i>api</i>
    key: [tenant]
    limit: 2/h
    ban: 1h
    overrides: [{match: {tenant: <i>big</i>}, limit: 9/h, until: 2999-01-01T00:00:00Z}]
  - {name: plans, key: [plan], limit: 1/h}
`
)

// A tab shows the dashboard behind a token, and under a proxy's path prefix.
type tab struct {
	*browsertest.Page
	down atomic.Bool
	node atomic.Pointer[metetest.Node] // a test may put another in its place
}

// startMarked starts a node whose rules have markup in them, and returns their file.
func startMarked(t *testing.T, flags ...string) (node *metetest.Node, rules string) {
	t.Setenv("METE_ADMIN_TOKEN", password)
	rules = metetest.File(t, "rules.yaml", marked)
	return metetest.Start(t, append([]string{"serve", "--rules", rules}, flags...)...), rules
}

// takeTimes sends n requests with one attribute, and returns how many were allowed.
func takeTimes(node *metetest.Node, n int, name, value string) (allowed int) {
	for range n {
		answer := node.Post("/v1/take", fmt.Sprintf(`{"attributes": {%q: %q}}`, name, value))
		if answer.Status == http.StatusOK {
			allowed++
		}
	}
	return allowed
}

func openDashboard(t *testing.T, node *metetest.Node) *tab {
	return openDashboardIn(t, browsertest.Start(t), node)
}

func openDashboardIn(t *testing.T, page *browsertest.Page, node *metetest.Node) *tab {
	p := &tab{Page: page}
	p.node.Store(node)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() {
			panic(http.ErrAbortHandler)
		}
		port := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.node.Load().Admin})
		http.StripPrefix("/behind", port).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	p.Open(strings.Replace(server.URL, "//", "//anyone:"+password+"@", 1) + "/behind/")
	return p
}

func (p *tab) says(id, text string) {
	p.Wait("document.getElementById('" + id + "').innerText.includes(" + strconv.Quote(text) + ")")
}

// refresh spares a test the wait for the next step.
func (p *tab) refresh() { p.Eval("document.dispatchEvent(new Event('visibilitychange'))") }

func (p *tab) tabTo(t *testing.T, selector string) {
	t.Helper()
	for range 60 {
		p.Type("\t")
		if p.Eval("document.activeElement.matches("+strconv.Quote(selector)+")") == "true" {
			return
		}
	}
	t.Fatalf("Tab never reaches %s", selector)
}

func TestOnCallByKeyboard(t *testing.T) { browsertest.InEach(t, onCallByKeyboard) }

func onCallByKeyboard(t *testing.T, page *browsertest.Page) {
	node, _ := startMarked(t)
	p := openDashboardIn(t, page, node)
	takeTimes(node, 12, "tenant", markup)
	refusing := regexp.MustCompile(`Refused\n[1-5]\.\d`) // ten refusals, in one step of two seconds or across two
	redistest.Await(t, "a rate of refusals", func() bool {
		p.refresh()
		return refusing.MatchString(p.Eval("document.getElementById('traffic').innerText"))
	})
	p.says("top", "tenant="+markup)
	p.says("top", "banned")
	p.Wait("document.querySelector('#chart path.refused:not(.area)').getAttribute('d')")

	p.tabTo(t, "summary")
	p.Type("\r")
	p.says("rules", "For requests where tenant is <i>big</i>")
	p.says("rules", "ends in")

	// Rows change places around the focus, a selection and a half-typed form.
	p.Eval("document.querySelector('[name=tenant]').value = 'half'")
	p.Eval("getSelection().selectAllChildren(document.querySelector('#top .key'))")
	takeTimes(node, 100, "plan", "free")
	p.refresh()
	p.Wait("document.querySelector('#rules b').innerText == 'plans' && document.querySelector('#top .key').innerText == 'plan=free'")
	got := p.Eval("[document.activeElement.querySelector('b').innerText, getSelection(), document.querySelector('[name=tenant]').value]")
	if want := "<i>api</i>,tenant=" + markup + ",half"; got != want {
		t.Errorf("after a refresh: %s\nwant %s", got, want)
	}
	p.Eval("getSelection().empty()")

	p.tabTo(t, "[name=tenant]")
	p.Type(markup + "\r")
	p.says("verdict", "The key is banned")

	p.Window(380, 700, "dark")
	if width := p.Eval("document.documentElement.scrollWidth <= 380"); width != "true" {
		t.Error("a narrow window scrolls sideways")
	}

	p.tabTo(t, "#top li:last-child > button")
	p.Type("\r")
	p.says("confirm", markup)
	p.Type("\r") // Cancel has the focus
	p.Wait("!document.getElementById('confirm').open")
	if takeTimes(node, 1, "tenant", markup) != 0 {
		t.Fatal("Cancel reset the key")
	}
	p.Type("\r")
	p.Wait("document.getElementById('confirm').open")
	p.Type("\t\r")
	p.says("reset-outcome", "cleared its usage and ban")
	p.Wait("document.querySelectorAll('#top li').length == 1")
	if n := takeTimes(node, 3, "tenant", markup); n != 2 {
		t.Errorf("%d allowed after the reset, want 2", n)
	}

	p.tabTo(t, "#filter")
	p.Type("PLA")
	p.Wait("document.querySelectorAll('details.rule').length == 1")

	if n := p.Eval("document.querySelectorAll('i, main img, dialog img').length"); n != "0" {
		t.Errorf("text became %s elements", n)
	}
	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}
}
