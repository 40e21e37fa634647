package policy

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/mete/mete"
)

// maxPlans is far more than the plans that a business has. Further ones are made each time.
const maxPlans = 2048

// Plans remembers the limit that a rule makes of a text such as "100/min". A few texts
// recur in every request, and making their limits took a third of a decision's time.
// It is safe for concurrent use.
type Plans struct {
	limits sync.Map // of mete.Limit, by text
	count  atomic.Int32
}

// Find returns the limit that was added for the text.
func (p *Plans) Find(text string) (limit mete.Limit, found bool) {
	value, _ := p.limits.Load(text)
	limit, found = value.(mete.Limit)
	return limit, found
}

// Add remembers a text's limit, if there is room.
func (p *Plans) Add(text string, limit mete.Limit) {
	if p.count.Load() >= maxPlans {
		return
	}
	_, known := p.limits.LoadOrStore(strings.Clone(text), limit) // the text may be part of a request's buffer
	if !known {
		p.count.Add(1)
	}
}
