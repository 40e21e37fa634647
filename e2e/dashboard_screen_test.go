package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/browsertest"
	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// misfits lists what sticks out of a phone's screen, and the targets under 44 px.
const misfits = `[...document.body.querySelectorAll("*")].flatMap(element => {
	if (!element.checkVisibility()) return [];
	const box = element.getBoundingClientRect();
	const name = element.cloneNode().outerHTML + element.textContent.slice(0, 30);
	if (box.width && (box.left < 0 || box.right > 360.5)) return name + " sticks out";
	const isTarget = element.matches("a[href], button, input, select, summary");
	if (isTarget && Math.min(box.width, box.height) < 43.5) return name + " is " + box.width + " by " + box.height;
	return [];
}).join("\n")`

func (p *tab) fitsAPhone(t *testing.T, when string) {
	t.Helper()
	if got := p.Eval(misfits); got != "" {
		t.Errorf("%s:\n%s", when, got)
	}
	if p.Eval("document.documentElement.scrollWidth <= 360") != "true" {
		t.Errorf("%s, the page scrolls sideways", when)
	}
}

func TestTheDashboardOnEveryScreen(t *testing.T) {
	browsertest.InEach(t, func(t *testing.T, page *browsertest.Page) {
		node, rules := startMarked(t)
		long := strings.Repeat("w", 80)
		takeTimes(node, 5, "tenant", long)
		p := openDashboardIn(t, page, node)
		p.says("top", "tenant=www")
		p.hasColoursOfBothSchemes(t)

		p.Phone("dark")
		p.Tap("#rules summary")
		p.says("rules", "For requests where tenant is")
		p.try("tenant", long)
		p.Tap("#verdict summary")
		p.says("verdict", "Its key needs plan")
		p.fitsAPhone(t, "with a rule and a verdict open")

		p.Tap(`#top button[aria-label^="Reset"]`)
		p.Wait("document.querySelector('dialog[open]')")
		p.fitsAPhone(t, "asking about a reset")
		p.Tap("dialog[open] [value=reset]")
		p.says("reset-outcome", "cleared its usage and ban")

		p.Eval("scrollTo(0, document.body.scrollHeight)")
		metetest.Write(t, rules, "rules: [{name: <i>}]")
		p.until(t, "banners", true, `rules.yaml:1: rule "<i>" has no limit`, func() {})
		p.fitsAPhone(t, "after a failed reload")
		if p.Eval("scrollY > 300 && document.elementFromPoint(180, 20).closest('#banners') != null") != "true" {
			t.Error("the banner is out of sight")
		}
		if faults := p.Faults(); len(faults) > 0 {
			t.Errorf("faults: %q", faults)
		}
	})
}

func (p *tab) hasColoursOfBothSchemes(t *testing.T) {
	t.Helper()
	for _, c := range []struct{ selector, property, light, dark string }{
		{"html", "backgroundColor", "rgb(245, 246, 248)", "rgb(15, 18, 22)"},
		{"section", "backgroundColor", "rgb(255, 255, 255)", "rgb(23, 27, 33)"},
		{"section", "borderTopColor", "rgb(227, 230, 235)", "rgb(40, 46, 55)"},
		{"h2", "color", "rgb(24, 29, 37)", "rgb(230, 233, 238)"},
		{".note", "color", "rgb(93, 103, 117)", "rgb(152, 162, 176)"},
		{"#filter", "borderTopColor", "rgb(185, 192, 202)", "rgb(72, 81, 94)"},
		{"#chart path.allowed:not(.area)", "stroke", "rgb(31, 111, 196)", "rgb(98, 170, 245)"},
		{"#chart path.refused.area", "fill", "rgb(196, 67, 10)", "rgb(255, 143, 82)"},
		{"#chart path.shadow", "stroke", "rgb(58, 65, 76)", "rgb(213, 217, 224)"},
	} {
		for scheme, want := range map[string]string{"light": c.light, "dark": c.dark} {
			p.Window(1280, 800, scheme)
			got := p.Eval(fmt.Sprintf("getComputedStyle(document.querySelector(%q)).%s", c.selector, c.property))
			if got != want {
				t.Errorf("in the %s, the %s of %s is %s, want %s", scheme, c.property, c.selector, got, want)
			}
		}
	}
}

func TestTheDashboardWithAThousandRules(t *testing.T) {
	var rules strings.Builder
	rules.WriteString("attributes: {tenant: {from: caller}}\nrules:\n")
	for i := range 1000 {
		match := fmt.Sprint("t", i)
		if i < 30 {
			match = "many"
		}
		fmt.Fprintf(&rules, "- {name: rule-%d, match: {tenant: %s}, key: [tenant], limit: 1/h}\n", i, match)
	}
	t.Setenv("METE_ADMIN_TOKEN", password)
	node := metetest.Serve(t, rules.String())
	p := openDashboard(t, node)
	p.Phone("light")
	p.says("rules-panel", "of 1,000\u00a0rules")
	takeTimes(node, 9, "tenant", "t777")
	p.refresh()
	p.says("top", "tenant=t777")
	p.Wait("document.querySelector('#rules b').innerText == 'rule-777'")

	p.Tap("#filter")
	p.Type("rule-998")
	p.Wait("document.querySelectorAll('details.rule').length == 1")
	p.says("rules", "rule-998")

	p.try("tenant", "many")
	p.says("verdict", "Showing 25 of 30\u00a0rules")
	p.Tap("#verdict > .pager button:last-child")
	p.says("verdict", "rule-29")
	p.Tap("#verdict summary")
	p.says("verdict", "Showing 25 of 970\u00a0rules")
	p.Eval("document.querySelector('#try [name=tenant]').value = 'not yet tried'")
	for _, shown := range []string{"50", "75", "100", "101–200"} {
		p.Tap("#verdict details .pager button:last-child")
		p.says("verdict", "Showing "+shown+" of 970")
	}
	p.says("verdict", "It is only for requests where tenant is t229.")
	p.fitsAPhone(t, "with long lists")
	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}
}
