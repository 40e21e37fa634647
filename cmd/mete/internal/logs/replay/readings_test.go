package replay

import "testing"

func TestEveryReadingOfALoggedRequestIsJudged(t *testing.T) {
	log := logLine("192.0.2.1", 0, "/v1/search/..%2f..%2fx") + logLine("192.0.2.1", 1, "/;a/v1") +
		logLine("192.0.2.1", 2, "/item?_method=DELETE") + logLine("192.0.2.1", 3, "/projects/a%2Fb")
	s, err := run(t, "rules: [{name: a, match: {path: /v1/*}, limit: 0/s}, {name: b, match: {method: DELETE}, "+
		"limit: 0/s}]", Options{MaxMemory: 1 << 20}, log)
	if err != nil || s.Refused != 3 {
		t.Errorf("%+v, %v; want 3 refused", s, err)
	}
}
