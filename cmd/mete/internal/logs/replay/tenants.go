package replay

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rules"
)

const tenantsListed = 20 // in a table

// Tenants is how a fair rule divided its budgets. Peeks are left out.
type Tenants struct {
	// Distinct counts a tenant once for each budget that it used.
	Distinct
	// Total is exact, even if List is not.
	Total Traffic `json:"total"`
	// List has those that offered the most requests first.
	List []Tenant `json:"list"`
	// AtLeast is set if there were too many tenants to keep, so that List lacks
	// some and its counts are lower bounds.
	AtLeast bool `json:"at_least"`
	// Dollars says that units are millionths of a dollar.
	Dollars bool `json:"dollars,omitzero"`
}

// Tenant is one tenant's traffic in one budget.
type Tenant struct {
	Name string `json:"name"`
	// Key names the budget, if the rule has a key.
	Key string `json:"key,omitempty"`
	// Weight is that of its last request.
	Weight int `json:"weight"`
	Traffic
}

// Traffic is what was asked of a fair rule, and what came of it.
type Traffic struct {
	// Admitted counts the requests that this rule and all enforced ones allowed.
	Offered  int64 `json:"offered"`
	Admitted int64 `json:"admitted"`
	// The units are the costs of those requests.
	OfferedUnits  float64 `json:"offered_units"`
	AdmittedUnits float64 `json:"admitted_units"`
	ForFairness   int64   `json:"refused_for_fairness"`
	ForHeadroom   int64   `json:"refused_for_headroom"`
}

func (t *Traffic) add(a *rules.Applied, result *rules.Result) {
	t.Offered++
	t.OfferedUnits += float64(a.Cost)
	switch d := &a.Decision; {
	case d.Allowed() && result.Allowed():
		t.Admitted++
		t.AdmittedUnits += float64(a.Cost)
	case refused(d) && d.Reason == mete.ForFairness:
		t.ForFairness++
	case refused(d) && d.Reason == mete.ForHeadroom:
		t.ForHeadroom++
	}
}

func (t *Traffic) subtract(part Traffic) {
	t.Offered -= part.Offered
	t.Admitted -= part.Admitted
	t.OfferedUnits -= part.OfferedUnits
	t.AdmittedUnits -= part.AdmittedUnits
	t.ForFairness -= part.ForFairness
	t.ForHeadroom -= part.ForHeadroom
}

// A tenantTally follows the tenants of one fair rule, as many as its counter keeps.
type tenantTally struct {
	busiest counter
	byHash  map[uint64]*Tenant
	total   Traffic
}

// newTenantTally returns nil if the rule is not fair.
func newTenantTally(r *rules.Rule, room int) *tenantTally {
	if len(r.Fair.By) == 0 {
		return nil
	}
	return &tenantTally{busiest: counter{room: room}, byHash: map[uint64]*Tenant{}}
}

func (t *tenantTally) add(a *rules.Applied, result *rules.Result) {
	if t == nil || result.Peek {
		return
	}
	hash := maphash.Comparable(seed, [2]mete.Key{a.Key, a.Tenant})
	t.busiest.add(hash, func() string {
		t.byHash[hash] = newTenant(a)
		return ""
	})
	if len(t.byHash) > len(t.busiest.places) {
		maps.DeleteFunc(t.byHash, t.isDropped)
	}
	tenant := t.byHash[hash]
	tenant.Weight = a.Weight
	tenant.add(a, result)
	t.total.add(a, result)
}

func (t *tenantTally) isDropped(hash uint64, _ *Tenant) bool {
	_, kept := t.busiest.places[hash]
	return !kept
}

func newTenant(a *rules.Applied) *Tenant {
	tenant := &Tenant{Name: partsName(a.ShownTenant())}
	if key := a.ShownKey(); len(key) > 0 {
		tenant.Key = partsName(key)
	}
	return tenant
}

func (t *tenantTally) tenants(dollars bool) *Tenants {
	if t == nil {
		return nil
	}
	list := make([]Tenant, 0, len(t.byHash))
	for _, tenant := range t.byHash {
		list = append(list, *tenant)
	}
	slices.SortFunc(list, func(a, b Tenant) int {
		return cmp.Or(cmp.Compare(b.Offered, a.Offered), strings.Compare(a.Key, b.Key), strings.Compare(a.Name, b.Name))
	})
	distinct := t.busiest.distinct()
	return &Tenants{Distinct: distinct, Total: t.total, List: list, AtLeast: distinct.Estimated, Dollars: dollars}
}

func (s *Summary) writeTenants(w io.Writer) {
	for _, r := range s.Rules {
		if r.Evaluated && r.Tenants != nil && len(r.Tenants.List) > 0 {
			fmt.Fprintf(w, "\n%s, by tenant\n", r.title())
			r.Tenants.write(w)
		}
	}
}

func (t *Tenants) write(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  %s\n", strings.ToUpper(strings.Join(TenantColumns, "\t")))
	for _, row := range t.Table() {
		fmt.Fprintf(table, "  %s\n", strings.Join(row, "\t"))
	}
	_ = table.Flush() // w is in memory
	if note := t.Note(); note != "" {
		fmt.Fprintf(w, "  %s\n", note)
	}
}

// TenantColumns name the cells in a row of [Tenants.Table].
var TenantColumns = []string{
	"Tenant", "Weight", "Offered", "Admitted", "Of its own", "Of all admitted", "Refused for fairness",
}

// Table has a row for each of the busiest tenants, and one that sums the rest.
func (t *Tenants) Table() (rows [][]string) {
	shown := t.List[:min(len(t.List), tenantsListed)]
	rest := t.Total
	for _, tenant := range shown {
		name := tenant.Name
		if tenant.Key != "" {
			name = tenant.Key + ": " + name
		}
		rows = append(rows, t.row(name, comma(int64(tenant.Weight)), tenant.Traffic))
		rest.subtract(tenant.Traffic)
	}
	if len(t.List) > len(shown) || t.AtLeast {
		rows = append(rows, t.row("("+t.plus(-len(shown)).text()+" more)", "-", rest))
	}
	return rows
}

// Note says what [Tenants.Table] lacks, if anything.
func (t *Tenants) Note() string {
	switch {
	case t.AtLeast:
		return "There were too many tenants to keep, so those named have at least these counts."
	case len(t.List) > tenantsListed:
		return "--json lists every tenant."
	}
	return ""
}

// row gives the part of all that was admitted in units, as that is what a rule divides.
func (t *Tenants) row(name, weight string, traffic Traffic) []string {
	return []string{
		name, weight, comma(traffic.Offered), comma(traffic.Admitted), words.Share(traffic.Admitted, traffic.Offered),
		unitShare(traffic.AdmittedUnits, t.Total.AdmittedUnits), comma(traffic.ForFairness),
	}
}

// unitShare is [words.Share] for sums that can pass 64 bits.
func unitShare(part, whole float64) string {
	scale := max(whole/(1<<53), 1)
	return words.Share(int64(part/scale), int64(whole/scale))
}
