package proxy

import (
	"net/http"
	"slices"

	"github.com/mete/mete/httplimit"
	core "github.com/mete/mete/internal/engine"
)

// noteCosts reads the costs that the upstream gives in its response's headers.
func (x *exchange) noteCosts(res *http.Response) {
	if err := core.NoteResponse(httplimit.Ticket(x.upstream), res.Header); err != nil {
		x.proxy.warnings.Warn("the upstream gave a bad cost, so the estimate stands", err)
	}
	x.proxy.dropCostHeaders(res.Header)
}

// dropCostHeaders is for requests too, since an application may echo their headers.
func (p *Proxy) dropCostHeaders(h http.Header) {
	costHeaders := (*core.Engine)(p.engine).Policy().CostHeaders
	if len(costHeaders) == 0 {
		return
	}
	for name := range h {
		isIt := func(cost string) bool { return usualName(cost) == usualName(name) }
		if slices.ContainsFunc(costHeaders, isIt) {
			delete(h, name)
		}
	}
}
