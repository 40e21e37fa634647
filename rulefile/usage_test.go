package rulefile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mete/mete/rulefile"
)

const usageRule = `attributes: {tenant: {from: caller}, api_key: {from: caller}, team: {header: X-Team, show: true}}
rules:
  - name: monthly
    `

func TestRecordAndNotifyAreRead(t *testing.T) {
	for text, want := range map[string][]int{"[80%, 100%]": {80, 100}, "5%": {5}, "[]": {}} {
		file, err := rulefile.Parse("rules.yaml", []byte(usageRule+"limit: 9/day\n    record: true\n    notify: "+text))
		if err != nil {
			t.Fatal(err)
		}
		if r := file.Set.Rules[0]; !r.Record || !slices.Equal(r.Notify, want) {
			t.Errorf("%s: record %v, notify %v", text, r.Record, r.Notify)
		}
	}
}

func TestRecordAndNotifyRefuseWhatTheyCannotServe(t *testing.T) {
	for fields, want := range map[string]string{
		"notify: 80; limit: 9/day":                                                    "like 80%",
		"notify: [0%]; limit: 9/day":                                                  "like 80%",
		"notify: [101%]; limit: 9/day":                                                "like 80%",
		"notify: [99.5%]; limit: 9/day":                                               "like 80%",
		"notify: [80%]; limit: 9/min":                                                 "notify is only for a calendar",
		"record: true; limit: 9/24h":                                                  "record is only for a calendar",
		"record: true; limit: unlimited":                                              "record is only for a calendar",
		"record: true; limit: 9/day; algorithm: sliding-window":                       "record is only for a calendar",
		"overrides: [{match: {tenant: a}, limit: 9/min}]; record: true; limit: 9/day": "record is only for a calendar",
		"record: true; limit: 9/day; key: [ip]":                                       `a client can choose "ip"`,
		"record: true; limit: 9/day; key: [tenant, team]":                             `a client can choose "team"`,
		"record: true; limit: 9/day; key: [api_key]":                                  `"api_key" are hidden`,
		"record: true; limit: 9/day; scope: node":                                     "remove record or scope",
	} {
		_, err := rulefile.Parse("rules.yaml", []byte(usageRule+strings.ReplaceAll(fields, "; ", "\n    ")))
		if err == nil || !strings.HasPrefix(err.Error(), "rules.yaml:4:") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q on line 4", fields, err, want)
		}
	}
}
