//go:build linux

package kube

import (
	"encoding/json/v2"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// dashboardQueries returns those of the panels and variables, as Grafana would fill them in.
func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	readJSON(t, metetest.Root("deploy/grafana/mete.json"), &dashboard)
	filled := strings.NewReplacer("$job", "mete", "$rule", ".*", "$__rate_interval", "5m")
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			// A count by a label that no series has is the plain count, which this takes away.
			withLabel := labelValues.ReplaceAllString(variable.Query, `count by ($2) ($1) unless count($1)`)
			queries = append(queries, filled.Replace(withLabel))
		}
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, filled.Replace(target.Expr))
		}
	}
	return queries
}

// hasData reports whether a query gives series, and a number for each.
func hasData(t *testing.T, prometheus caller, query string) bool {
	var response struct {
		Data struct{ Result []struct{ Value [2]any } }
	}
	text := prometheus.get("/api/v1/query?query="+url.QueryEscape(query)).want(t, http.StatusOK).body
	check(t, json.Unmarshal([]byte(text), &response, json.MatchCaseInsensitiveNames(true)))
	for _, series := range response.Data.Result {
		if series.Value[1] == "NaN" {
			return false
		}
	}
	return len(response.Data.Result) > 0
}

func TestEveryQueryOfTheGrafanaDashboardHasData(t *testing.T) {
	t.Parallel()
	objects := render(t, `
redis: true
args: [--store-timeout, 10s]
rules: "rules: [{name: all, limit: 100000/365d}, {name: trial, limit: 1/365d, shadow: true}]"
`)
	p := startPod(t, objects, secrets{"mete": secretWithRedis(t)}, http.DefaultClient)
	config := metetest.File(t, "prometheus.yml", fmt.Sprintf(`
scrape_configs:
  - job_name: mete
    scrape_interval: 1s
    authorization: {credentials: admin}
    static_configs: [{targets: [%q]}]
`, p.addresses["admin"]))
	address := freeAddress(t)
	server := start(t, exec.Command("prometheus",
		"--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address))
	prometheus := plainCaller(address, "")
	server.await("readiness", func() bool { return prometheus.get("/-/ready").status == http.StatusOK })

	api := p.caller("http", "api", "caller")
	for _, query := range dashboardQueries(t) {
		server.await(query, func() bool {
			api.take()
			return hasData(t, prometheus, query)
		})
	}
}
