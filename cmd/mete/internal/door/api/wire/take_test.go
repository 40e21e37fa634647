package wire

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"reflect"
	"strings"
	"testing"
)

func TestParseReadsTakes(t *testing.T) {
	var p Parser // shared, so that nothing may linger from the take before
	for body, want := range map[string]Take{
		`{"attributes":{}}`:                                          {nil, 1, false, 0},
		"\uFEFF {\r\n\"attributes\" : { } }\r\n":                     {nil, 1, false, 0},
		`{"peek":true,"cost":0,"attributes":{"a":""}}`:               {[]Attribute{{"a", ""}}, 0, true, 0},
		`{"attributes":{"\u0061":"x\"\né"},"cost":9e2,"peek":false}`: {[]Attribute{{"a", "x\"\né"}}, 900, false, 0},
		`{"attributes":{"a":900.0,"b":-0,"c":-7}}`:                   {[]Attribute{{"a", "900"}, {"b", "0"}, {"c", "-7"}}, 1, false, 0},
		`{"attributes":{"id":18446744073709551617}}`:                 {[]Attribute{{"id", "18446744073709551617"}}, 1, false, 0},
		`{"attributes":{},"cost":999999999999999}`:                   {nil, 999999999999999, false, 0},
	} {
		got, err := p.Parse([]byte(body))
		got.Attributes = append([]Attribute(nil), got.Attributes...)
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v; want %v", body, got, err, want)
		}
	}
}

var badBodies = map[string]string{
	``:                                               "the body must be a JSON object",
	`[]`:                                             "the body must be a JSON object",
	`{}`:                                             `"attributes" is missing`,
	`{"attributes":null}`:                            `"attributes" must be a JSON object`,
	`{"attributes":{}`:                               "ends too soon",
	`{"attributes":{},}`:                             "invalid JSON at byte",
	`{'attributes':{}}`:                              "invalid JSON at byte 2",
	`{"attributes":{}}{}`:                            "text follows",
	`{"Attributes":{}}`:                              `unknown field "Attributes"`,
	`{"attributes":{},"time":1}`:                     `unknown field "time"`,
	`{"attributes":{},"cost":1,"cost":2}`:            "duplicate",
	`{"attributes":{"a":"1","\u0061":1}}`:            "duplicate",
	"{\"attributes\":{\"a\":\"\xff\"}}":              "UTF-8",
	`{"attributes":{"a":"\ud800"}}`:                  "invalid JSON",
	`{"attributes":{"a":1.5}}`:                       `"a" must be a string or a whole number`,
	`{"attributes":{"a":1e400}}`:                     `"a" must be a string or a whole number`,
	`{"attributes":{"a":null}}`:                      `"a" must be a string or a whole number`,
	`{"attributes":{"a":["x"]}}`:                     `"a" must be a string or a whole number`,
	`{"attributes":{},"cost":-5}`:                    `"cost" must be`,
	`{"attributes":{},"cost":0.5}`:                   `"cost" must be`,
	`{"attributes":{},"cost":"1"}`:                   `"cost" must be`,
	`{"attributes":{},"cost":1e15}`:                  `"cost" must be`,
	`{"attributes":{},"peek":"true"}`:                `"peek" must be`,
	`{"attributes":{},"cost":184467440737095516161}`: `"cost" must be`,
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	var p Parser
	for body, want := range badBodies {
		if _, err := p.Parse([]byte(body)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
	if _, err := p.Parse([]byte(`{"attributes":{"a":` + strings.Repeat("[", MaxBody))); err == nil || len(err.Error()) > 100 {
		t.Errorf("deep nesting: got %.200v, want a short error", err)
	}
}

func TestTimesAreExactToTheMicrosecond(t *testing.T) {
	var p Parser
	for _, text := range []string{
		`1800000000.000013`, `1800000000.0000139`, `1.800000000000013e9`,
		`"2027-01-15T08:00:00.000013Z"`, `"2027-01-15t08:00:00.000013z"`, `"2027-01-15 10:00:00.000013999+02:00"`,
	} {
		_, at, err := p.ParseTimed([]byte(`{"attributes":{},"time":` + text + `}`))
		if err != nil || at.UnixMicro() != 1800000000000013 {
			t.Errorf("%s: got %d, %v", text, at.UnixMicro(), err)
		}
	}
	for _, member := range []string{``, `,"time":null`, `,"time":"2027-01-15T08:00:00"`, `,"time":1e30`} {
		if _, _, err := p.ParseTimed([]byte(`{"attributes":{}` + member + `}`)); err == nil || !strings.Contains(err.Error(), `"time"`) {
			t.Errorf("%s: got %v, want an error about the time", member, err)
		}
	}
}

func FuzzParseAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"attributes":{"a":"x\u00e9","b":12},"cost":3,"peek":true}`))
	for body := range badBodies {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		got, err := new(Parser).Parse(body)
		if err != nil {
			return
		}
		want := struct {
			Attributes map[string]jsontext.Value `json:"attributes"`
			Cost       float64                   `json:"cost"`
			Peek       bool                      `json:"peek"`
		}{Cost: 1}
		if err := json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &want); err != nil {
			t.Fatalf("accepted %q: %v", body, err)
		}
		if float64(got.Cost) != want.Cost || got.Peek != want.Peek || len(got.Attributes) != len(want.Attributes) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for _, a := range got.Attributes {
			var text string
			if raw, ok := want.Attributes[a.Name]; !ok || json.Unmarshal(raw, &text) == nil && text != a.Value {
				t.Errorf("%q: got %q, want %s", a.Name, a.Value, raw)
			}
		}
	})
}
