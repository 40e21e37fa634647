package failover

import (
	"context"

	"github.com/mete/mete"
)

// An account's book is the whole budget's, since a bucket drains as one. Beside it the
// ledger notes what each tenant put in, and the usage is written back in those parts.

// Past this many tenants in one outage, a new one's usage is written back as nobody's.
const maxTenants = 100_000

// attribute calls change, and notes for the tenant what that added to the account's book.
// It needs the ledger locked.
func (l *ledger) attribute(a *account, tenant mete.Key, change func() error) error {
	if tenant == (mete.Key{}) {
		return change()
	}
	before := l.booked(a)
	err := change()
	added := l.booked(a) - before

	_, known := a.tenants[tenant]
	if !known && l.tenants >= maxTenants {
		return err
	}
	if !known {
		l.tenants++
	}
	if a.tenants == nil {
		a.tenants = map[mete.Key]int64{}
	}
	a.tenants[tenant] = min(max(a.tenants[tenant]+added, 0), mete.MaxUnits)
	return err
}

// booked returns the usage in the account's book.
func (l *ledger) booked(a *account) int64 {
	key, limit, _ := a.book()
	var held [1]mete.Decision
	// A full table has no such book, and its answer no usage.
	_ = l.memory.Take(context.Background(), []mete.Charge{{Key: key, Limit: limit, Peek: true}}, held[:])
	return held[0].Used
}

// byTenant divides the debt among its tenants. If the bucket has drained meanwhile,
// each has that much less in proportion. The parts add up to the debt.
func (d debt) byTenant() []debt {
	var total float64
	for _, units := range d.tenants {
		total += float64(units)
	}
	kept := min(float64(d.units)/total, 1)

	var parts []debt
	for tenant, units := range d.tenants {
		if units == 0 {
			continue
		}
		part := d
		part.tenant = tenant
		part.units = min(int64(float64(units)*kept), d.units)
		d.units -= part.units
		parts = append(parts, part)
	}
	return append(parts, d)
}
