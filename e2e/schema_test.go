package e2e

import (
	"encoding/json/v2"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/rulefile"
)

func compileSchema(t *testing.T, pointer string) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../docs/rules.schema.json#" + pointer)
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

// validate judges text as an editor does, once YAML has given each value a type.
func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var document, value any
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	data, err := json.Marshal(document)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		t.Fatal(err)
	}
	return schema.Validate(value)
}

// The loader names its choices when it is given a word that is near none of them.
func TestSchemaHasTheLoadersChoices(t *testing.T) {
	for pointer, text := range map[string]string{
		"rule/properties/algorithm":  "rules: [{algorithm: zzzzzzzz}]",
		"rule/properties/on_failure": "rules: [{on_failure: zzzzzzzz}]",
		"rule/properties/scope":      "rules: [{scope: zzzzzzzz}]",
		"attribute/properties/from":  "attributes: {a: {from: zzzzzzzz}}",
	} {
		var choices []string
		for _, choice := range compileSchema(t, "/definitions/"+pointer).Enum.Values {
			choices = append(choices, choice.(string))
		}
		slices.Sort(choices)
		if _, err := rulefile.Parse("f", []byte(text)); err == nil || !strings.HasSuffix(err.Error(), "; "+hint.Choose("zzzzzzzz", choices)) {
			t.Errorf("%s has %v, but the loader says: %v", pointer, choices, err)
		}
	}
}

func TestSchemaPassesEveryRuleFileInTheRepository(t *testing.T) {
	schema, root := compileSchema(t, ""), os.DirFS("..")
	isRules, block := regexp.MustCompile(`(?m)^rules:`), regexp.MustCompile("(?s)```yaml\n(.*?)```")
	found := 0
	err := fs.WalkDir(root, ".", func(path string, entry fs.DirEntry, err error) error {
		// The chart's values have a field called rules too. In a worktree, .git is a file.
		if (path == "bin" || path == "dist" || path == ".git" || path == "deploy/helm") && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".yaml") && !strings.HasSuffix(path, ".md") {
			return err
		}
		data, err := fs.ReadFile(root, path)
		texts := [][]string{{"", string(data)}}
		if strings.HasSuffix(path, ".md") {
			texts = block.FindAllStringSubmatch(string(data), -1)
		}
		for _, text := range texts {
			if isRules.MatchString(text[1]) {
				found++
				if _, err := rulefile.Parse(path, []byte(text[1])); err != nil {
					t.Error(err)
				}
				if err := validate(t, schema, text[1]); err != nil {
					t.Errorf("%s: %v", path, err)
				}
			}
		}
		return err
	})
	if err != nil || found < 10 {
		t.Errorf("found %d rule files: %v", found, err)
	}
}

func TestSchemaAndLoaderAgree(t *testing.T) {
	schema := compileSchema(t, "")
	rule := func(fields string) string { return "rules: [{name: a, " + fields + "}]" }
	before := func(text string) string { return text + "\n" + rule("limit: 1/s") }
	for valid, texts := range map[bool][]string{
		true: {
			rule("limit: 100 per second"), rule("limit: 100r/m"), rule("limit: '1,000/hour'"), rule("limit: 1/1.5s"), rule("limit: unlimited"),
			rule("limit: 10/Day, timezone: Asia/Tokyo"), rule("limit: 9/month, reset_day: 31"), rule("limit: 1/s, burst: '1,000', initial: 0"),
			rule("limit: 1/s, key: ip, cost: 0, warmup: 1h30m"), rule("limit: 1/s, count_status: 401, ban: 2 hours"),
			rule("limit: 9, algorithm: concurrency, adaptive: {min: 1}"), rule("limit: 1/s, algorithm: sliding-window, buckets: 100"),
			rule("limit: 1/s, algorithm: leaky-bucket, queue: 0"), rule("limit: 1/s, match: {domain: [007, true]}, overrides: null"),
			before("client:\nattributes:"), before("client: {trusted_proxies: 10.0.0.1, ipv6_prefix: 128}"),
			before("attributes: {k: {cookie: id, show: true}, q: {query: q}}"),
			rule("limit: $0.50/s, burst: $5, cost: llm.dollars"), before("llm: {prices: [{model: a, input: 0.025, output: $2}]}"),
			rule("limit: 9/s, fair: {by: ip}, headroom: 1%"), rule("limit: 9/s, overrides: [{match: {path: /a}, headroom: 100%}]"),
			"rules: [&a {name: a, limit: 1/s}, {<<: *a, name: b}]",
		},
		false: {
			"", "rules: []", "rules: {name: a, limit: 1/s}", "rules: [{limit: 1/s}]", "rules: [{name: '', limit: 1/s}]", before("rule: []"),
			rule("key: [ip]"), rule("limit: fast"), rule("limit: 100/"), rule("limit: -1/s"), rule("limit: 0.5"), rule("limit: [1/s]"),
			rule("limit: 1/s, brust: 5"), rule("limit: 1/s, burst: -1"), rule("limit: 1/s, burst: lots"), rule("limit: 1/s, cost: 1.5"),
			rule("limit: 1/s, burst: 1000000000000000"), rule("limit: 1/s, algorithm: gcra"), rule("limit: 1/s, on_failure: deny"),
			rule("limit: 1/s, scope: global"), rule("limit: 1/s, shadow: maybe"), rule("limit: 1/s, ban: 60"), rule("limit: 1/s, match: /login"),
			rule("limit: 1/s, match: {path: }"), rule("limit: 1/s, match: {path: []}"), rule("limit: 1/s, key: {ip: true}"),
			rule("limit: 1/s, count_status: [4xx]"), rule("limit: 1/s, count_status: [600]"), rule("limit: 1/s, count_status: []"),
			rule("limit: 1/month, reset_day: 32"), rule("limit: 1/s, algorithm: sliding-window, buckets: 101"),
			rule("limit: 9, algorithm: concurrency, adaptive: true"), rule("limit: 1/s, from: {cost: a}"),
			rule("limit: 1/s, overrides: [{match: {path: /a}, ban: 1h}]"), rule("limit: 1/s, overrides: {match: {path: /a}, cost: 2}"),
			rule("limit: 9/s, fair: true"), rule("limit: 9/s, fair: {}"), rule("limit: 9/s, fair: {by: []}"), rule("limit: 9/s, fair: null"),
			rule("limit: 9/s, headroom: 40"), rule("limit: 9/s, headroom: 101%"), rule("limit: 9/s, overrides: [{fair: {by: ip}}]"),
			before("client: {ipv6_prefix: 129}"), before("attributes: {k: {}}"), before("attributes: {k: {header: A, query: a}}"),
			before("llm: {output_estimate: 0}"), before("llm: {prices: [{model: a, input: 1}]}"),
			before("llm: {prices: [{model: a, input: -1, output: 1}]}"),
			before("attributes: {k: {from: header}}"),
		},
	} {
		for _, text := range texts {
			_, loader := rulefile.Parse("f", []byte(text))
			if editor := validate(t, schema, text); (loader == nil) != valid || (editor == nil) != valid {
				t.Errorf("%s\nloader: %v\nschema: %v", text, loader, editor)
			}
		}
	}
}
