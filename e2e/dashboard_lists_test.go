package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// sixtyRules returns two that refuse everyone, and idle ones numbered from first to 60.
func sixtyRules(first int) string {
	var text strings.Builder
	text.WriteString(`
attributes: {tenant: {from: caller}, plan: {from: caller}}
rules:
  - {name: tenants, key: [tenant], limit: 0/h}
  - {name: plans, key: [plan], limit: 0/h}
`)
	for i := first; i <= 60; i++ {
		fmt.Fprintf(&text, "  - {name: idle-%d, match: {path: /%[1]d}, limit: 1/s}\n", i)
	}
	return text.String()
}

// lists waits until the elements that a selector finds have these texts.
func (p *tab) lists(selector string, texts ...string) {
	p.refresh()
	p.Wait(fmt.Sprintf("[...document.querySelectorAll(%q)].map((e) => e.innerText).join() == %q",
		selector, strings.Join(texts, ",")))
}

func TestListsAreTrueAndGoOn(t *testing.T) {
	t.Setenv("METE_ADMIN_TOKEN", password)
	rules := metetest.File(t, "rules.yaml", sixtyRules(3))
	node := metetest.Start(t, "serve", "--rules", rules, "--log-decisions", "none")
	p := openDashboard(t, node)
	p.Phone("light")

	// Every rule's keys are in one ranking.
	for i := 1; i <= 8; i++ {
		takeTimes(node, 5*i, "tenant", "t"+strconv.Itoa(i))
	}
	takeTimes(node, 1, "plan", "free")
	p.lists("#top .count", "40", "35", "30", "25", "20", "15", "10", "5", "1")

	// A tap leaves :hover on the list, which must not hold it still.
	p.Tap("#top .count")
	takeTimes(node, 49, "plan", "free")
	p.lists("#top li:first-child .key", "plan=free")

	// A row goes with its key, though it has the focus.
	p.Tap("#top li:first-child > button")
	p.Tap("#confirm [autofocus]")
	p.Wait("document.getElementById('top').contains(document.activeElement)")
	metetest.Write(t, rules, strings.Replace(sixtyRules(3), "name: plans", "name: renamed", 1))
	p.lists("#top li:first-child .key", "tenant=t8")
	p.Wait("!document.getElementById('top').innerText.includes('plan=free')")

	// So does a rule's, though it is open.
	p.Eval("[...document.querySelectorAll('#rules summary')].find((e) => e.innerText.startsWith('idle-3')).id = 'third'")
	p.Tap("#third")
	metetest.Write(t, rules, sixtyRules(4))
	p.Wait("!document.getElementById('third')")

	p.says("rules-panel", "Showing 25 of 59\u00a0rules")
	p.Tap("#rules + .pager button:last-child")
	p.says("rules-panel", "Showing 50 of 59\u00a0rules")
	p.Tap("#rules + .pager button:last-child")
	p.says("rules", "idle-60")
	p.Wait("document.querySelector('#rules + .pager').hidden")

	for i := range 55 {
		takeTimes(node, 1, "tenant", "rare-"+strconv.Itoa(i))
		takeTimes(node, 1, "plan", "rare-"+strconv.Itoa(i))
	}
	p.refresh()
	for _, shown := range []string{"25", "50", "75", "100"} {
		p.says("top-panel", "Showing "+shown+" of 118\u00a0keys")
		p.Tap("#top + .pager button:last-child")
	}
	p.says("top-panel", "Showing 101–118 of 118\u00a0keys")
	p.Tap("#top-filter")
	p.Type("RARE-54")
	p.lists("#top .key", "plan=rare-54", "tenant=rare-54")

	if faults := p.Faults(); len(faults) > 0 {
		t.Errorf("faults: %q", faults)
	}
}
