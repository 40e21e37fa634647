package folder

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

func parseText(text string) ([]tree.Config, []tree.Problem, error) {
	return reading{files: []file{{"a.yaml", text}}}.parse()
}

// withFields gives a file whose third line ends a descriptor with these fields.
func withFields(fields string) string {
	return "domain: shop\ndescriptors:\n- {key: k, " + fields + "}\n"
}

func mustParse(t *testing.T, text string) []tree.Node {
	t.Helper()
	configs, _, err := parseText(text)
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return configs[0].Descriptors
}

const everyField = `domain: shop
descriptors:
  - key: file
    value: café*
    share_threshold: true
    value_to_metric: yes
    descriptors:
      - key: user
        shadow_mode: On
        quota_mode: y
        detailed_metric: TRUE
        metadata: {tier: gold, n: {on: [1, 2.5, no, "no", ~, 2026-01-02]}}
        rate_limit:
          name: files
          unit: Week
          requests_per_unit: 4294967295
          replaces: [{name: other}]
  - key: free
    value:
    rate_limit: {unlimited: true, unit: none}
`

func TestEveryFieldIsReadHoweverTheFileIsSaved(t *testing.T) {
	want := []tree.Node{
		{Key: "file", Value: "café*", ShareThreshold: true, ValueToMetric: true, Line: 3, Children: []tree.Node{{
			Key: "user", Shadow: true, Quota: true, DetailedMetric: true, Line: 8,
			Metadata: map[string]any{
				"tier": "gold", "n": map[string]any{"true": []any{int64(1), 2.5, false, "no", nil, "2026-01-02"}},
			},
			Limit: &tree.Limit{Name: "files", Unit: tree.Week, Count: 4294967295, Replaces: []string{"other"}},
		}}},
		{Key: "free", Limit: &tree.Limit{Unlimited: true}, Line: 18},
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everyField)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain": everyField, "BOM": "\uFEFF" + everyField, "CRLF": strings.ReplaceAll(everyField, "\n", "\r\n"),
		"UTF-16": utf16, "stray end": everyField + "---\n",
	} {
		configs, warnings, err := parseText(text)
		if err != nil || len(warnings) > 0 || !reflect.DeepEqual(configs[0].Descriptors, want) {
			t.Errorf("%s: got %+v, %v, %v", name, configs, warnings, err)
		}
	}
}

func TestValuesKeepTheirSpelling(t *testing.T) {
	for _, value := range strings.Fields("007 0x1F 1_000 +1 -0 yes Off true 2026-01-02 10.0.0.1 1:30 <<") {
		if got := mustParse(t, withFields("value: "+value))[0].Value; got != value {
			t.Errorf("%s is read as %q", value, got)
		}
	}
	for text, want := range map[string]string{`"1.5"`: "1.5", "!!str 1.5": "1.5", "null": "", `"null"`: "null"} {
		if got := mustParse(t, withFields("value: "+text))[0].Value; got != want {
			t.Errorf("%s is read as %q", text, got)
		}
	}
	for text, want := range map[string]uint32{"010": 8, "0x10": 16, "1_000": 1000, "0b11": 3, "+5": 5, "~": 0} {
		if got := mustParse(t, withFields("rate_limit: {requests_per_unit: "+text+"}"))[0].Limit.Count; got != want {
			t.Errorf("%s counts %d", text, got)
		}
	}
}

func TestLaterFieldsWinEvenIfMerged(t *testing.T) {
	nodes := mustParse(t, `descriptors:
- &base {key: a, rate_limit: {unit: day, requests_per_unit: 1}}
- {<<: *base, key: b, rate_limit: {requests_per_unit: 2}}
- {key: c, <<: *base}
- {<<: [{key: d}, *base], rate_limit: ~}
`)
	var got []string
	for _, n := range nodes {
		got = append(got, fmt.Sprint(n.Key, n.Limit))
	}
	want := []string{"a&{day 1 false  []}", "b&{day 2 false  []}", "a&{day 1 false  []}", "d<nil>"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func aliasBomb() string {
	text := "metadata:\n- &a0 [x, x]\n"
	for i := range 40 {
		text += fmt.Sprintf("- &a%d [*a%d, *a%d]\n", i+1, i, i)
	}
	return text
}

func TestFaultsNameFileLineAndCause(t *testing.T) {
	for _, c := range []struct{ text, want string }{
		{"", "a.yaml: the file is empty"},
		{"# nothing\n", "a.yaml: the file is empty"},
		{"- a\n", "a.yaml:1: the file must be fields"},
		{"domain: a\n\tdescriptors:\n", "a.yaml:2: invalid YAML"},
		{"domain: a\n# \xff\n", "a.yaml:2: invalid YAML"},
		{withFields("value: *.png"), "a.yaml:3: invalid YAML"},
		{withFields("value: *"), "quote a value that starts with *"},
		{"descriptors:\n\t- key: a\n", "indent with spaces"},
		{withFields("valeu: a"), `a.yaml:3: "valeu" is not a field; did you mean "value"?`},
		{withFields("unit: {colour: red}"), `a.yaml:3: "colour" is not a field`},
		{withFields("value: 1.10"), "a.yaml:3: YAML reads the value 1.10 as a number"},
		{withFields("value: [a]"), "a.yaml:3: value must be one value"},
		{withFields("descriptors: [a]"), "a.yaml:3: a descriptor must be fields"},
		{withFields("descriptors: {key: a}"), "a.yaml:3: descriptors must be a list"},
		{withFields(`shadow_mode: "true"`), "a.yaml:3: shadow_mode must be true or false"},
		{withFields("metadata: [a]"), "a.yaml:3: metadata must be fields"},
		{withFields("rate_limit: {unit: seconds}"), `a.yaml:3: "seconds" is not a unit`},
		{withFields("rate_limit: {replaces: [a]}"), "a.yaml:3: an item of replaces must be fields"},
		{withFields("rate_limit: {requests_per_unit: -1}"), "a.yaml:3: requests_per_unit must be a whole"},
		{withFields("rate_limit: {requests_per_unit: 1e3}"), "a.yaml:3: requests_per_unit must be a whole"},
		{withFields("rate_limit: {requests_per_unit: 4294967296}"), "a.yaml:3: requests_per_unit must be a whole"},
		{withFields("metadata: {a: " + strings.Repeat("[", 30) + strings.Repeat("]", 30) + "}"), "more than 24 deep"},
		{"descriptors: &a [{descriptors: *a}]", "a.yaml:1: an alias is inside"},
		{aliasBomb(), "aliases expand to more than"},
		{strings.Repeat("[", 1000), "more than 100 levels"},
		{strings.Repeat(",", 1_000_001), "over a million"},
	} {
		if _, _, err := parseText(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.80q: got %v, want %q", c.text, err, c.want)
		}
	}
}

func TestWhatIsIgnoredIsWarnedOf(t *testing.T) {
	for text, want := range map[string]string{
		withFields("rate_limit: {shadow_mode: true}"): "a.yaml:3: shadow_mode is ignored here; it belongs beside",
		withFields("unit: day"):                       "a.yaml:3: unit is ignored here; it belongs under rate_limit",
		withFields("value: !admin "):                  "a.yaml:3: YAML drops !admin from the value",
		withFields("key: again"):                      "a.yaml:3: key overrides the one on line 3",
		withFields("<<: {key: merged}"):               "a.yaml:3: key is overridden by a later <<",
		"domain: a\n---\ndomain: b\n":                 "a.yaml:2: only a file's first YAML document",
		"domain: a\n---\n[":                           "only a file's first YAML document",
	} {
		_, warnings, err := parseText(text)
		if err != nil || len(warnings) != 1 || !strings.Contains(warnings[0].Error(), want) {
			t.Errorf("%q: got %v and %v, want %q", text, warnings, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyField)
	f.Add("domain: a\ndescriptors: [&a {key: a*, rate_limit: {unit: day}}, {<<: *a, value: !!binary /w==}]\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		configs, _, err := parseText(text)
		var built *tree.Tree
		if err == nil {
			built, err = tree.Build(configs, false)
		}
		if err != nil {
			if !strings.HasPrefix(err.Error(), "a.yaml") || strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error %q is not one line about the file", err)
			}
			return
		}
		paths := map[string]bool{}
		for _, leaf := range built.Leaves() {
			if paths[leaf.Path] {
				t.Fatalf("two limits have the path %s", leaf.Path)
			}
			paths[leaf.Path] = true
		}
	})
}
