package main

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

func TestTheDashboardFollowsTheNode(t *testing.T) {
	n := startObserved(t)
	for _, path := range []string{"/", "/dashboard/state", "/dashboard/rule?name=leased"} {
		if status := n.status(path); status != http.StatusUnauthorized {
			t.Errorf("%s without the token: %d", path, status)
		}
	}
	n.takes(5, `"user": "a"`)
	if err := os.WriteFile(n.rules, []byte("rules: 1"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, pattern := range []string{`"error":"[^"]*rules.yaml:1`, `"refused":\[[0.,]*[1-9]`} {
		redistest.Await(t, pattern, func() bool {
			_, state := n.send(http.MethodGet, n.admin+"/dashboard/state", "0perator-0perator", "")
			return regexp.MustCompile(pattern).MatchString(state)
		})
	}
}
