package e2e

import (
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

func (p *tab) text(id string) string {
	return p.Eval("document.getElementById('" + id + "').innerText")
}

// until refreshes the page, and does some work before each time, until an element has a text or lacks it.
func (p *tab) until(t *testing.T, id string, has bool, text string, work func()) {
	t.Helper()
	redistest.Await(t, "a change of "+text+" in #"+id, func() bool {
		work()
		p.refresh()
		return strings.Contains(p.text(id), text) == has
	})
}

func (p *tab) try(attribute, value string) {
	p.Wait("document.querySelector('#try [name=" + attribute + "]')")
	p.Eval("document.querySelector('#try [name=" + attribute + "]').value = '" + value + "'")
	p.Eval("document.getElementById('try').requestSubmit()")
}

func (p *tab) resetFirstKey() {
	p.Tap(`#top button[aria-label^="Reset"]`)
	p.Tap("dialog[open] [value=reset]")
}

func TestTheDashboardFollowsRedisDownAndUp(t *testing.T) {
	server := redistest.Start(t)
	node, _ := startMarked(t, "--store", server.URL, "--store-timeout", "10s")
	p := openDashboard(t, node)
	p.Phone("light")
	p.says("store", "Redis is up · 1\u00a0node")
	takeTimes(node, 5, "tenant", "acme")
	p.says("top", "tenant=acme")
	if got := p.text("banners"); got != "" {
		t.Errorf("while all is well: %s", got)
	}

	traffic := func() { takeTimes(node, 1, "tenant", "acme") }
	server.Kill()
	p.until(t, "banners", true, "Redis is down", traffic)
	p.says("store", "Redis is down")
	p.try("plan", "free")
	p.says("verdict", "of this node's share")
	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}
	p.resetFirstKey()
	p.says("reset-outcome", "Could not reset")

	server.Restart()
	p.until(t, "store", true, "Redis is up", traffic)
	p.until(t, "banners", false, "Redis is down", traffic)
	p.until(t, "reset-outcome", false, "Could not reset", func() {})
	p.resetFirstKey()
	p.says("reset-outcome", "cleared its")
}

func TestErrorsGoWhenTheNodeReturns(t *testing.T) {
	node, _ := startMarked(t)
	takeTimes(node, 5, "tenant", "acme")
	p := openDashboard(t, node)
	p.Phone("light")
	p.says("top", "tenant=acme")

	p.down.Store(true)
	p.resetFirstKey()
	p.says("reset-outcome", "No answer")
	p.try("plan", "free")
	p.says("verdict", "No verdict")
	p.refresh()
	p.says("banners", "The connection to this node is lost")
	if len(p.Faults()) == 0 {
		t.Error("the failed requests were not seen as faults")
	}

	p.down.Store(false)
	p.Wait("['banners', 'reset-outcome', 'verdict'].every(id => !document.getElementById(id).innerText)")
}

func TestANewAdminTokenAsksToSignIn(t *testing.T) {
	browsertest.InEach(t, func(t *testing.T, page *browsertest.Page) {
		node, rules := startMarked(t)
		p := openDashboardIn(t, page, node)
		p.says("rules", "plans")

		t.Setenv("METE_ADMIN_TOKEN", "another-"+password)
		p.node.Store(metetest.Start(t, "serve", "--rules", rules))
		p.refresh()
		p.Wait("document.getElementById('banners').innerText")
		if got := p.text("banners"); !strings.Contains(got, "Sign in") || strings.Contains(got, "lost") {
			t.Fatalf("the banner says: %s", got)
		}

		// The button loads the page without the old token. No test can answer the prompt that follows.
		p.Eval("navigation.onnavigate = (event) => { window.goingTo = event.destination.url; event.preventDefault() }")
		p.Eval("document.querySelector('#banners button').click()")
		p.Wait("window.goingTo == location.origin + '/behind/'")
	})
}

func TestAKeyWithTheFocusGoesWhenTheNodeRestarts(t *testing.T) {
	node, rules := startMarked(t)
	takeTimes(node, 5, "tenant", "acme")
	p := openDashboard(t, node)
	p.Tap("#top li > button")
	p.Tap("#confirm [autofocus]")
	p.Wait("document.getElementById('top').contains(document.activeElement)")

	p.node.Store(metetest.Start(t, "serve", "--rules", rules))
	p.lists("#top li")
}
