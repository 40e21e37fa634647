package dashboard

import (
	"slices"
	"testing"
)

func TestARequestIsShadowRefusedOnce(t *testing.T) {
	f := newFixture(t, `
attributes: {tenant: {from: caller}}
rules: [{name: a, limit: 0/h, shadow: true}, {name: b, limit: 0/h, shadow: true}]
`, nil)
	f.take(40, "tenant", "a")
	f.step()
	if got := read[state](f, "state", "").Requests; !slices.Equal(got.Shadow, []float64{20}) {
		t.Errorf("20 requests a second are shown as %+v", got)
	}
}
