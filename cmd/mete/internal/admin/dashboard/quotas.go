package dashboard

import (
	"net/http"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
	"github.com/mete/mete/cmd/mete/internal/admin/watch"
)

// A ranking is a page of the keys nearest their quotas, or of those that spent most.
type ranking struct {
	paging.List[rankedKey]
	Coverage watch.Coverage `json:"coverage"`
	Scan     watch.Progress `json:"scan"`
	// Since is from when this node's decisions have been heard without a break.
	Since time.Time `json:"since"`
	// Cut is how many keys are kept, once some have been left out.
	Cut int `json:"cut"`
	// Error is why the page's figures could not be read again.
	Error string `json:"error,omitempty"`
}

type rankedKey struct {
	Rule    string     `json:"rule"`
	Key     []keyValue `json:"key"`
	Shadow  bool       `json:"shadow"`
	OnNode  bool       `json:"on_node"`
	Dollars bool       `json:"dollars"`
	Used    int64      `json:"used"`
	Granted int64      `json:"granted"`
	Quota   int64      `json:"quota"` // 0 if there is none, or none is known
	Seen    time.Time  `json:"seen"`
	Free    time.Time  `json:"free"`
}

func (d *Dashboard) quotas(r *http.Request, window paging.Window) any {
	view, since := d.watcher.Look()
	page := ranking{Coverage: view.Features.Quotas, Scan: view.Scan.Progress(), Since: since}
	return page.withKeys(r, window, view.Quotas)
}

// withKeys adds the keys in the window, with the figures that the store has now.
func (page ranking) withKeys(r *http.Request, window paging.Window, keys *watch.Ranking) ranking {
	wanted := filterOf(r)
	fits := func(k *watch.Key) bool { return wanted.PassesKey(k.Rule.Name, k.Shown) }
	found, cut := keys.List(fits)
	changed, err := keys.Refresh(r.Context(), paging.Cut(found, window).Items)
	if err != nil {
		page.Error = err.Error()
	}
	if changed {
		found, cut = keys.List(fits)
	}
	if cut {
		page.Cut = watch.Kept
	}
	page.List = paging.Map(paging.Cut(found, window), func(listed *watch.Key) rankedKey {
		k := keys.Copy(listed)
		return rankedKey{
			Rule: k.Rule.Name, Key: keyValues(k.Shown),
			Shadow: k.Rule.Shadow, OnNode: k.Rule.OnNode, Dollars: k.Rule.Dollars,
			Used: k.Used, Granted: k.Granted, Quota: k.Quota, Seen: k.Seen, Free: k.Free,
		}
	})
	return page
}
