// Package dashboard serves the admin port's page, and the JSON that it reads
// beside /v1/top and /v1/reset.
package dashboard

import (
	"cmp"
	"embed"
	"net/http"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/internal/observe/tally"
	"github.com/mete/mete/metrics"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

//go:embed page
var files embed.FS

// Trusted types make the browser itself refuse to read a string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// A Node is what a dashboard shows.
type Node struct {
	Engine  *rules.Engine
	Metrics *metrics.Collector
	Status  func() rulefile.Status
	SaveErr func() error // why the last save of the state file failed
	Memory  *mete.Memory
	Redis   *redisstore.Store // nil without Redis
}

func (n Node) totals() tally.Totals { return (*tally.Collector)(n.Metrics).Totals() }

// A Dashboard shows one node. Its charts move while [Dashboard.Record] runs.
type Dashboard struct {
	node    Node
	history history
	watcher *watch.Watcher
}

// New returns the node's dashboard.
func New(node Node) *Dashboard {
	d := &Dashboard{node: node, watcher: watch.New(node.Engine)}
	d.history.start(node.totals(), time.Now())
	return d
}

// Mount adds the page at /, and its other routes under /dashboard/.
func (d *Dashboard) Mount(mux *http.ServeMux) {
	for pattern, handle := range map[string]http.HandlerFunc{
		"GET /{$}":              serveFile,
		"GET /dashboard/{file}": serveFile,
		"GET /dashboard/state":  d.serveState,
		"GET /dashboard/rule":   d.serveRule,
		"POST /dashboard/try":   d.serveTry,

		"GET /dashboard/quotas":       servePanel(d.quotas),
		"GET /dashboard/spend/keys":   servePanel(d.spendByKey),
		"GET /dashboard/spend/rules":  servePanel(d.spendByRule),
		"GET /dashboard/spend/models": servePanel(d.spendByModel),
		"GET /dashboard/tenants":      servePanel(d.tenants),
		"GET /dashboard/sources":      servePanel(d.lookups),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			h := w.Header()
			h.Set("Content-Security-Policy", contentPolicy)
			h.Set("X-Content-Type-Options", "nosniff")
			h.Set("Cache-Control", "no-store")
			handle(w, r)
		})
	}
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, files, "page/"+cmp.Or(r.PathValue("file"), "index.html"))
}

func writeJSON(w http.ResponseWriter, v any) {
	w.Header().Set("Content-Type", "application/json")
	_ = jsonout.Write(w, v) // fails only if the browser has gone
}

// A filter is text to look for, in any case.
type filter string

func filterOf(r *http.Request) filter {
	return filter(strings.ToLower(strings.TrimSpace(r.URL.Query().Get("filter"))))
}

func (f filter) passes(text string) bool {
	return f == "" || strings.Contains(strings.ToLower(text), string(f))
}
