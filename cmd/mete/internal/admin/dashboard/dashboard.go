// Package dashboard serves the admin port's page, and the JSON that it reads
// beside the operator's routes under /v1/.
package dashboard

import (
	"cmp"
	"embed"
	"net/http"
	"net/url"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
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
	Refused *top.Tracker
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
		"GET /dashboard/top":    d.serveTop,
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

func filterOf(r *http.Request) paging.Filter { return paging.NewFilter(r.URL.Query().Get("filter")) }

// readWindow returns the part of a list that a query asks for, or answers with a problem.
func readWindow(w http.ResponseWriter, query url.Values) (window paging.Window, ok bool) {
	window, err := paging.Parse(query)
	if err != nil {
		wire.Problem(w, http.StatusBadRequest, err.Error())
	}
	return window, err == nil
}
