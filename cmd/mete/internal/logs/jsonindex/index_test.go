package jsonindex

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

// decode builds what encoding/json would, finding each member by its name.
func decode(v Value) any {
	switch v.Kind() {
	case Object:
		members := map[string]any{}
		for child := range v.Children() {
			name := string(child.Name())
			members[name] = decode(v.Get(name))
		}
		return members
	case Array:
		elements := []any{}
		for child := range v.Children() {
			elements = append(elements, decode(child))
		}
		return elements
	case String:
		return string(v.Text())
	case Number:
		n, _ := strconv.ParseFloat(string(v.Raw()), 64)
		return n
	case Bool:
		return string(v.Raw()) == "true"
	}
	return nil
}

// strictly rewrites the strings and numbers, where alone the index is lenient.
func strictly(line []byte, nodes []node) (out []byte) {
	isString := false
	numbers := map[int]int{}
	for _, n := range nodes {
		if n.kind == Number {
			numbers[int(n.value.start)] = int(n.value.end)
		}
	}
	for at := 0; at < len(line); at++ {
		switch c := line[at]; {
		case c == '"':
			isString = !isString
			out = append(out, c)
		case isString && c == '\\':
			at++
		case isString:
		case numbers[at] > 0:
			out = append(out, '0')
			at = numbers[at] - 1
		default:
			out = append(out, c)
		}
	}
	return out
}

var broken = []string{
	``, ` `, `{`, `{"a"`, `{"a":`, `{"a":1`, `{"a":1,}`, `{"a" 1}`, `{a:1}`, `{"a":1]`, `[1,]`, `[1 2]`, `{} {}`,
	`"a`, `"a\"`, `"a long string that ends in\`, `nul`, `truer`, `1x`, "[\x00]", strings.Repeat("[", 1e5),
}

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range append(broken,
		` { "a" : [ 1 , -2.5e+3 , { } , [ ] ] , "" : null , "b" : { "a" : true , "c" : false } } `,
		`{"\u0061\n":"\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00\ufffd","é¢Ü#]":"1234567\\","axb":1,"ayb":[["z"],2]}`,
		`{"a":"\x41\ud83d\u12","b":-Inf}`,
	) {
		f.Add([]byte(seed))
	}
	var x Index
	f.Fuzz(func(t *testing.T, line []byte) {
		before := bytes.Clone(line)
		root, ok := x.Parse(line)
		got := decode(root)
		if !bytes.Equal(line, before) {
			t.Fatalf("the line became %q", line)
		}
		if ok && !jsontext.Value(strictly(line, x.nodes)).IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Fatal("accepted")
		}
		var want any
		mayBeTooDeep := bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{")) > maxDepth
		if json.Unmarshal(line, &want) != nil || (mayBeTooDeep && !ok) {
			return
		}
		if !ok || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v", got, ok, want)
		}
	})
}

func TestWhatLogsHaveBeyondJSONIsKept(t *testing.T) {
	var x Index
	root, _ := x.Parse([]byte(`{"a":"\x41\ud83d\u12\n` + "\xff\t" + `","a":"second","b":NaN}`))
	if got := string(root.Get("a").Text()); got != `\x41\ud83d\u12`+"\n\xff\t" {
		t.Errorf("got %q", got)
	}
	if got := root.Get("b"); got.Kind() != Number || string(got.Raw()) != "NaN" {
		t.Errorf("got %q", got.Raw())
	}
}

func TestAPathThatLeadsNowhereIsMissing(t *testing.T) {
	var x Index
	root, _ := x.Parse([]byte(`{"a":{"b":1},"c":[{"d":2}]}`))
	for _, path := range [][]string{{"b"}, {"z", "a"}, {"a", "b", "c"}, {"c", "d"}, {"c", ""}} {
		if v := root.Get(path...); root.Exists(path...) || v.Kind() != Missing || v.Text() != nil {
			t.Errorf("%q leads to %q", path, v.Raw())
		}
	}
}
