package tree

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

var hourly = &Limit{Unit: Hour, Count: 5}

func limited(key, value string, children ...Node) Node {
	return Node{Key: key, Value: value, Limit: hourly, Children: children}
}

func shop(nodes ...Node) []Config {
	return []Config{{Source: "shop.yaml", Domain: "shop", Descriptors: nodes}}
}

func mustBuild(t testing.TB, configs []Config) *Tree {
	t.Helper()
	built, err := Build(configs, false)
	if err != nil {
		t.Fatal(err)
	}
	return built
}

// walk takes a descriptor such as "plan=free user=7".
func walk(t *Tree, descriptor string) (*Leaf, []Entry) {
	var entries []Entry
	branch := t.Domain("shop")
	for pair := range strings.FieldsSeq(descriptor) {
		key, value, _ := strings.Cut(pair, "=")
		entries = append(entries, Entry{key, value})
		branch = branch.Step(key, value)
	}
	return branch.Leaf(), entries
}

func TestDescriptorSelectsAtMostOneLimit(t *testing.T) {
	built := mustBuild(t, shop(
		limited("path", "", limited("user", "")),
		limited("path", "/a*"), limited("path", "/ab*"), limited("path", "/abc"), limited("path", "*x*x"),
		Node{Key: "path", Value: "/health"},
		limited("any", "*"), limited("a_b", ""), limited("c", "d_e"), limited("c_d", "e"),
		limited("route/*", "route/*"), limited("tag*", ""),
	))
	for descriptor, want := range map[string]string{
		"path=/abc": "path=/abc", "path=/abd": "path=/a*", "path=/a": "path=/a*", "path=/ab*": "path=/ab*",
		"path=/A": "path", "path=": "path", "path=xx": "path=*x*x", "path=x": "path", "any=": "any=*",
		"path=/z user=7": "path,user", "path=/abc user=7": "", "path=/z user=7 more=1": "", "path=/health": "",
		"a=b": "", "a_b=1": "a_b", "c=d_e": "c=d_e", "c_d=e": "c_d=e", "any_thing=1": "", "Path=/a": "", "": "",
		"route/*=route/*": "route/*=route/*", "route/1=route/2": "route/*=route/*", "route/1=x": "", "tags=1": "tag*",
	} {
		got := ""
		if leaf, _ := walk(built, descriptor); leaf != nil {
			got = strings.TrimPrefix(leaf.Path, "shop:")
		}
		if got != want {
			t.Errorf("%q selects %q, want %q", descriptor, got, want)
		}
	}
	if built.Domain("other").Step("path", "/a").Leaf() != nil {
		t.Error("an unknown domain has a limit")
	}
	if n := testing.AllocsPerRun(10, func() { built.Domain("shop").Step("path", "axbx") }); n != 0 {
		t.Errorf("a step allocates %v times", n)
	}
}

func TestLevelsSayWhatTellsCountersApart(t *testing.T) {
	shared := Node{Key: "file", Value: "*.png", ShareThreshold: true}
	shared.Children = []Node{limited("plan", "free", limited("path", "/*", limited("h*", "")))}
	leaf, _ := walk(mustBuild(t, shop(shared)), "file=a.png plan=free path=/a host=b")
	want := []Level{
		{Key: "file", Value: "*.png", Shared: true}, {Key: "plan", Value: "free"},
		{Key: "path", Value: "/*", ValueVaries: true}, {Key: "h*", KeyVaries: true, ValueVaries: true},
	}
	if !slices.Equal(leaf.Levels, want) {
		t.Errorf("got %+v", leaf.Levels)
	}
}

// checkFirstFit compares a trie of patterns with trying each as a regular expression.
func checkFirstFit(t *testing.T, patterns []Entry, requests ...Entry) {
	t.Helper()
	compile := func(pattern string) *regexp.Regexp {
		return regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
	}
	var wildcards trie
	var models [][2]*regexp.Regexp
	for i, p := range patterns {
		wildcards.add(p.Key, p.Value, &Branch{order: i})
		models = append(models, [2]*regexp.Regexp{compile(p.Key), compile(p.Value)})
	}
	for _, r := range requests {
		want := slices.IndexFunc(models, func(m [2]*regexp.Regexp) bool {
			return m[0].MatchString(r.Key) && m[1].MatchString(r.Value)
		})
		got := -1
		if branch := wildcards.first(r.Key, r.Value); branch != nil {
			got = branch.order
		}
		if got != want {
			t.Fatalf("%q fits number %d of %q, want %d", r, got, patterns, want)
		}
	}
}

func TestFirstWrittenWildcardWins(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, most int) string {
		text := make([]byte, random.IntN(most+1))
		for i := range text {
			text[i] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	entries := func(n int, letters string) (list []Entry) {
		for range n {
			list = append(list, Entry{word(letters, 2), word(letters, 7)})
		}
		return list
	}
	for range 300 {
		checkFirstFit(t, entries(20, "ab*"), entries(50, "aaabbb*")...)
	}
}

func FuzzWildcards(f *testing.F) {
	f.Add("a*b ab* *b*b *", "abb")
	f.Fuzz(func(t *testing.T, values, value string) {
		if !utf8.ValidString(values) || !utf8.ValidString(value) {
			return // the model reads runes
		}
		var patterns []Entry
		for pattern := range strings.SplitSeq(values, " ") {
			patterns = append(patterns, Entry{"k", pattern})
		}
		checkFirstFit(t, patterns, Entry{"k", value})
	})
}

// Trying each way to split this value among the stars would never end.
func TestManyStarsDoNotBacktrack(t *testing.T) {
	built := mustBuild(t, shop(limited("k", strings.Repeat("*a", 30)+"b")))
	if leaf, _ := walk(built, "k="+strings.Repeat("a", 10_000)); leaf != nil {
		t.Errorf("selected %s", leaf.Path)
	}
}

func TestPathsAreDistinctRuleNames(t *testing.T) {
	long := strings.Repeat("x", 300)
	texts := []string{"a", "a=a", "a,a", "a:a", "%61", " ", "\x00\n\xff", "é", "~", long + "1" + long, long + "2" + long}
	var configs []Config
	for _, domain := range texts {
		config := Config{Domain: domain}
		for _, key := range texts {
			for _, value := range append([]string{""}, texts...) {
				config.Descriptors = append(config.Descriptors, limited(key, value, limited("a", ""), limited(long, "")))
			}
		}
		configs = append(configs, config)
	}
	var set rules.Set
	for i, leaf := range mustBuild(t, configs).Leaves() {
		if leaf.Index != i || len(leaf.Path) > MaxPath {
			t.Fatalf("leaf %d has the index %d and the path %q", i, leaf.Index, leaf.Path)
		}
		set.Rules = append(set.Rules, rules.Rule{Name: leaf.Path, Limit: mete.FixedWindow(1, time.Hour)})
	}
	if err := set.Validate(); err != nil {
		t.Error(err)
	}
}

// Stored usage is found by these names.
func TestPathsNeverChange(t *testing.T) {
	leaves := mustBuild(t, shop(limited("a b", "/é,*"), limited("route", strings.Repeat("0123456789", 12)))).Leaves()
	for i, want := range []string{
		"shop:a%20b=/%C3%A9%2C*",
		"shop:route=012345678901234567890~b4358f9b477c9b76~89012345678901234567890123456789012345678901234567890123456789",
	} {
		if leaves[i].Path != want {
			t.Errorf("got %s, want %s", leaves[i].Path, want)
		}
	}
}

func TestStatNames(t *testing.T) {
	detailed := Node{Key: "ip", Limit: hourly, DetailedMetric: true}
	built := mustBuild(t, shop(
		limited("plain", "", limited("path", "/a*"), limited("host", "a.b:80|x"), detailed),
		Node{Key: "named", ValueToMetric: true, Limit: hourly, Children: []Node{limited("user", "")}},
		Node{Key: "file", Value: "f*", ShareThreshold: true, ValueToMetric: true, Limit: hourly, Children: []Node{detailed}},
	))
	for descriptor, want := range map[string]string{
		"plain=1":               "shop.plain",
		"plain=1 path=/ab":      "shop.plain.path_/a*",
		"plain=1 host=a.b:80|x": "shop.plain.host_a.b_80_x",
		"plain=x ip=10.0.0.1":   "shop.plain_x.ip_10_0_0_1",
		"plain= ip=":            "shop.plain_.ip_",
		"named=x user=7":        "shop.named_x.user",
		"named=":                "shop.named",
		"file=f1":               "shop.file_f*",
		"file=f1 ip=":           "shop.file_f*.ip",
	} {
		leaf, entries := walk(built, descriptor)
		if !leaf.StatVaries {
			entries = nil
		}
		if got := leaf.StatName(entries, false); got != want {
			t.Errorf("%s: got %s, want %s", descriptor, got, want)
		}
	}
	got := string(AppendOverrideStat(nil, "a.b", []Entry{{"c.d", "e.f"}, {"g", ""}}, true))
	if got != "a.b.c_d_e_f.g" {
		t.Errorf("with flat dots: got %s", got)
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	deep := Node{Key: "k", Line: 7}
	for range MaxDepth {
		deep = Node{Key: "k", Children: []Node{deep}}
	}
	for want, node := range map[string]Node{
		"no key":            {Value: "v"},
		"longer than 4096":  {Key: "k", Value: strings.Repeat("v", MaxText+1)},
		"needs a unit":      {Key: "k", Limit: &Limit{Count: 1}},
		"cannot have a uni": {Key: "k", Limit: &Limit{Unlimited: true, Unit: Day}},
		"has no name":       {Key: "k", Limit: &Limit{Unit: Day, Replaces: []string{""}}},
		"replaces itself":   {Key: "k", Limit: &Limit{Unit: Day, Name: "n", Replaces: []string{"n"}}},
		"share_threshold":   {Key: "k", Value: "v", ShareThreshold: true},
		"metadata":          {Key: "k", Metadata: map[string]any{"a": "\xff"}},
		"at shop.yaml:2":    {Key: "first"},
		"more than 32 deep": deep,
	} {
		node.Line = 7
		_, err := Build(shop(Node{Key: "first", Line: 2}, node), false)
		problem, ok := errors.AsType[*Problem](err)
		if !ok || !strings.HasPrefix(err.Error(), "shop.yaml:7: ") || !strings.Contains(problem.Text, want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestNodesAreLimitedInNumber(t *testing.T) {
	nodes := make([]Node, MaxNodes+1)
	for i := range nodes {
		nodes[i].Key = strconv.Itoa(i)
	}
	if _, err := Build(shop(nodes...), false); err == nil || !strings.Contains(err.Error(), "more than 100000") {
		t.Errorf("got %v", err)
	}
}

func TestDomainsMergeOnlyOnRequest(t *testing.T) {
	configs := append(shop(limited("a", "")), shop(limited("b", ""))...)
	if _, err := Build(configs, false); err == nil || !strings.Contains(err.Error(), "MERGE_DOMAIN_CONFIG") {
		t.Errorf("unmerged: %v", err)
	}
	merged, err := Build(configs, true)
	if err != nil || len(merged.Leaves()) != 2 || len(merged.Domains()) != 1 {
		t.Errorf("merged: %v", err)
	}
	if _, err := Build(append(configs, configs[0]), true); err == nil {
		t.Error("a merge took the same descriptor twice")
	}
	if _, err := Build([]Config{{Source: "a.yaml"}}, true); err == nil {
		t.Error("a config needs no domain")
	}
}

func TestWarningsFindWhatHasNoEffect(t *testing.T) {
	var got []string
	for _, w := range mustBuild(t, shop(
		limited("a", "/x/y*"), limited("a", "/x*"), limited("a", "/x/z*"), limited("a", "/x/z"), limited("a", ""),
		limited("b", ""), limited("b", "*"),
		Node{Key: "c", Shadow: true, Children: []Node{{Key: "d", Limit: &Limit{Unit: Day, Name: "known"}}}},
		Node{Key: "e", Limit: &Limit{Unit: Day, Replaces: []string{"known", "unknown"}}},
	)).Warnings() {
		got = append(got, w.Text)
	}
	want := []string{
		"shop:a=/x/z*: it is never reached", "shop:b: it is never reached",
		"shop:c: shadow_mode does nothing", `shop:e: it replaces "unknown"`,
	}
	if !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q", got)
	}
}

func BenchmarkStep(b *testing.B) {
	for _, shape := range []string{"/api/%05d", "/api/%05d/*", "*.%05d.example", "/api/*/%05d", "*-%05d-*"} {
		for _, size := range []int{10, 10_000} {
			var nodes []Node
			var values []string
			for i := range size {
				nodes = append(nodes, limited("path", fmt.Sprintf(shape, i*99_991%100_000)))
				values = append(values, strings.ReplaceAll(nodes[i].Value, "*", "something"))
			}
			root := mustBuild(b, shop(nodes...)).Domain("shop")
			b.Run(fmt.Sprintf("%s of %d", shape, size), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					if root.Step("path", values[i%size]) == nil {
						b.Fatal("no match")
					}
				}
			})
		}
	}
}
