package dashboard

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mete/mete/cmd/mete/internal/admin"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/internal/browsertest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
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
}

func (f *fixture) open() *tab {
	var token access.Token
	if err := token.UnmarshalText([]byte(password)); err != nil {
		f.t.Fatal(err)
	}
	p, port := new(tab), http.StripPrefix("/behind", admin.Handler(f.mux, token, func() bool { return false }))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() {
			panic(http.ErrAbortHandler)
		}
		port.ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	p.Page = browsertest.Start(f.t)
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
	for range 30 {
		if p.Type("\t"); p.Eval("document.activeElement.matches("+strconv.Quote(selector)+")") == "true" {
			return
		}
	}
	t.Fatalf("Tab never reaches %s", selector)
}

func TestOnCallByKeyboard(t *testing.T) {
	f := newFixture(t, marked, nil)
	f.take(12, "tenant", markup)
	f.step()
	p := f.open()
	p.says("top", "tenant="+markup)
	p.says("top", "banned")
	p.says("traffic", "Refused\n5.0")
	p.Wait("document.querySelector('#chart path.refused:not(.area)').getAttribute('d')")

	p.tabTo(t, "summary")
	p.Type("\r")
	p.says("rules", "For requests where tenant is <i>big</i>")
	p.says("rules", "ends in")

	// Rows change places around the focus, a selection and a half-typed form.
	p.Eval("document.querySelector('[name=tenant]').value = 'half'")
	p.Eval("getSelection().selectAllChildren(document.querySelector('#top .key'))")
	f.take(100, "plan", "free")
	f.step()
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

	p.tabTo(t, "#top li:last-child button")
	p.Type("\r")
	p.says("confirm", markup)
	p.Type("\r") // Cancel has the focus
	p.Wait("!document.getElementById('confirm').open")
	if f.take(1, "tenant", markup) != 0 {
		t.Fatal("Cancel reset the key")
	}
	p.Type("\r")
	p.Wait("document.getElementById('confirm').open")
	p.Type("\t\r")
	p.says("reset-outcome", "cleared its usage and ban")
	p.Wait("document.querySelectorAll('#top li').length == 1")
	if n := f.take(3, "tenant", markup); n != 2 {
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

func TestBanners(t *testing.T) {
	server := redistest.Start(t)
	redis := must(redisstore.Open("redis://" + server.Addr))
	defer redis.Close()
	f := newFixture(t, marked, redis)
	p := f.open()
	p.says("store", "Redis is up · 1\u00a0node")
	p.Wait("!document.querySelector('#banners .banner')")

	f.failReload("rules: [{name: <i>}]")
	server.Kill()
	redistest.Await(t, "an open breaker", func() bool { f.take(1, "plan", "a"); return redis.Stats().BreakerOpen })
	p.refresh()
	p.says("banners", `rules.yaml:1: rule "<i>" has no limit`)
	p.says("banners", "Redis is down")
	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}

	p.down.Store(true)
	p.refresh()
	p.says("banners", "The connection to this node is lost")
	if len(p.Faults()) == 0 {
		t.Error("the failed requests were not seen as faults")
	}
	p.down.Store(false)
	p.Wait("!document.getElementById('banners').innerText.includes('lost')")
}
