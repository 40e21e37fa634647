package dashboard

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

// numbered repeats a format for each number below n.
func numbered(n int, format string) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func TestRulesComeByPagesAndOpenOnesStay(t *testing.T) {
	f := newFixture(t, "rules:\n"+numbered(60, "- {name: r%d, limit: 1/h}\n"), nil)
	s := read[state](f, "state?offset=50&n=5&open=r7&open=r51&open=gone", "")
	if s.Rules.Total != 60 || len(s.Rules.Items) != 5 || s.Rules.Items[0].Name != "r50" {
		t.Errorf("the page is %+v", s.Rules)
	}
	if len(s.Open) != 1 || s.Open[0].Name != "r7" {
		t.Errorf("beside it are %+v, want r7", s.Open)
	}
	for _, path := range []string{"state?n=101", "top?offset=-1", "rule?name=r1&n=x", "rule?name=r1&values_n=x"} {
		if w := f.call("/dashboard/"+path, ""); w.Code != http.StatusBadRequest {
			t.Errorf("%s: %d %s", path, w.Code, w.Body)
		}
	}
}

func TestOverridesAndValuesComeByPages(t *testing.T) {
	f := newFixture(t, "attributes: {tenant: {from: caller}}\nrules:\n- name: api\n  limit: 1/h\n"+
		"  match: {tenant: ["+numbered(60, "t%d, ")+"]}\n"+
		"  overrides:\n"+numbered(60, "  - {match: {tenant: t%d}, limit: 2/h}\n"), nil)
	r := read[ruleDetail](f, "rule?name=api&offset=58&values_offset=40&values_n=2", "")
	if r.Overrides.Total != 60 || len(r.Overrides.Items) != 2 || r.Overrides.Items[0].Number != 59 {
		t.Errorf("overrides: %+v", r.Overrides)
	}
	if got := fmt.Sprint(r.Values); got != "{[t40 t41] 40 60}" || !strings.Contains(r.Words[0].Text, "t41") {
		t.Errorf("values: %s in %q", got, r.Words[0].Text)
	}
	if r := read[ruleDetail](f, "rule?name=api&filter=t5", ""); r.Overrides.Total != 11 || r.Values.Total != 11 {
		t.Errorf("the filter finds %d overrides and %d values, want 11", r.Overrides.Total, r.Values.Total)
	}
}
