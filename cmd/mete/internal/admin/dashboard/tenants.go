package dashboard

import (
	"net/http"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
)

// tenantShares is a page of what this node has given the tenants of fair rules.
type tenantShares struct {
	paging.List[tenantShare]
	Since time.Time `json:"since"`
	// Cut is how many tenants are kept, once some have been left out.
	Cut int `json:"cut"`
}

type tenantShare struct {
	Rule     string     `json:"rule"`
	Key      []keyValue `json:"key"`
	Tenant   []keyValue `json:"tenant"`
	Shadow   bool       `json:"shadow"`
	Dollars  bool       `json:"dollars"`
	Weight   int        `json:"weight"`
	Admitted int64      `json:"admitted"`
	Of       int64      `json:"of"`
	Requests int64      `json:"requests"`
	Refused  int64      `json:"refused"`
}

func (d *Dashboard) tenants(r *http.Request, window paging.Window) any {
	view, _ := d.watcher.Look()
	shares, since, cut := view.Tenants.List()
	wanted := filterOf(r)
	shares = slices.DeleteFunc(shares, func(s watch.Share) bool {
		return !wanted.PassesKey(s.Rule.Name, s.Tenant) && !wanted.PassesKey(s.Rule.Name, s.Key)
	})
	page := tenantShares{List: paging.Map(paging.Cut(shares, window), newTenantShare), Since: since}
	if cut {
		page.Cut = watch.Kept
	}
	return page
}

func newTenantShare(s watch.Share) tenantShare {
	return tenantShare{
		Rule: s.Rule.Name, Key: keyValues(s.Key), Tenant: keyValues(s.Tenant),
		Shadow: s.Rule.Shadow, Dollars: s.Rule.Dollars, Weight: s.Weight,
		Admitted: s.Admitted, Of: s.Of, Requests: s.Requests, Refused: s.Refused,
	}
}
