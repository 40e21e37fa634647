package explain

import (
	"slices"
	"testing"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

func TestRecordAndNotifyAreDescribed(t *testing.T) {
	rule := rules.Rule{Limit: mete.CalendarWindow(10, mete.Month), Record: true, Notify: []int{100, 80, 80}}
	lines := Rule(&rule, 0)
	for _, want := range []Line{
		{"record", "keeps each budget's usage in each period for 400 days, with its key's values; unlimited plans are counted too"},
		{"notify", "once a period for each budget, at 80% and 100% of its limit plus grants"},
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("%q is not among %q", want, lines)
		}
	}
}
