package envoy

import (
	"errors"
	"fmt"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

const maxDescriptors = 128

var (
	errTooMany   = fmt.Errorf("a request has at most %d descriptors", maxDescriptors)
	errMalformed = errors.New("the message is not a RateLimitRequest")
)

// fill gives the group a part for each descriptor of a RateLimitRequest.
func fill(m wire.Message, group *core.Group) error {
	var r wire.Reader
	var domain string
	var hits uint32
	for tag, f := range r.Fields(m) {
		switch tag {
		case wire.RequestDomain:
			domain = f.Message.Text()
		case wire.RequestHits:
			hits = uint32(f.Number)
		}
	}
	for tag, f := range r.Fields(m) {
		if tag != wire.RequestDescriptor {
			continue
		}
		if len(group.Parts()) == maxDescriptors {
			return errTooMany
		}
		part := group.Add()
		part.Cost = int64(max(hits, 1))
		part.MaxDelay = mete.NoDelay
		part.Offer(rules.AttrDomain, domain)
		fillPart(&r, f.Message, part)
	}
	if r.Bad {
		return errMalformed
	}
	return nil
}

func fillPart(r *wire.Reader, m wire.Message, part *core.Part) {
	var count, unit, hits uint64
	hasLimit := false
	for tag, f := range r.Fields(m) {
		switch tag {
		case wire.DescriptorEntry:
			key, value := r.Entry(f.Message)
			offer(part, key, value)
		case wire.DescriptorLimit:
			hasLimit = true
			count = r.Find(f.Message, wire.LimitCount, count)
			unit = r.Find(f.Message, wire.LimitUnit, unit)
			part.Count = int64(uint32(count))
			part.Period = periodOf(uint32(unit))
		case wire.DescriptorHits:
			hits = r.Find(f.Message, wire.HitsValue, hits)
			part.Cost = int64(min(hits, mete.MaxUnits))
			part.Peek = part.Cost == 0 // even under a rule with a cost of its own
		case wire.DescriptorNegative:
			part.Refund = f.Number != 0
		}
	}
	if hasLimit {
		offerLimit(r, m, part)
	}
}

func offer(part *core.Part, key, value string) {
	if isLimitAttribute(key) {
		return
	}
	part.Offer(key, value)
	if key == "remote_address" {
		part.Offer(rules.AttrIP, value)
	}
}
