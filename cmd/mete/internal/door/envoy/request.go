package envoy

import (
	"errors"
	"fmt"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

const maxDescriptors = 128

var (
	errTooMany   = fmt.Errorf("a request has at most %d descriptors", maxDescriptors)
	errMalformed = errors.New("the message is not a RateLimitRequest")
)

// The fields of a RateLimitRequest. A header is laid out as an entry is, and a
// status's limit begins as a descriptor's does.
const (
	requestDomain     = 1<<3 | nested
	requestDescriptor = 2<<3 | nested
	requestHits       = 3<<3 | number

	descriptorEntry    = 1<<3 | nested
	descriptorLimit    = 2<<3 | nested
	descriptorHits     = 3<<3 | nested
	descriptorNegative = 4<<3 | number

	entryKey   = 1<<3 | nested
	entryValue = 2<<3 | nested
	limitCount = 1<<3 | number
	limitUnit  = 2<<3 | number
	hitsValue  = 1<<3 | number
)

// fill gives the group a part for each descriptor of a RateLimitRequest.
func (m message) fill(group *core.Group) error {
	var r reader
	var domain string
	var hits uint32
	for tag, f := range r.fields(m) {
		switch tag {
		case requestDomain:
			domain = f.message.text()
		case requestHits:
			hits = uint32(f.number)
		}
	}
	for tag, f := range r.fields(m) {
		if tag != requestDescriptor {
			continue
		}
		if len(group.Parts()) == maxDescriptors {
			return errTooMany
		}
		part := group.Add()
		part.Cost = int64(max(hits, 1))
		part.MaxDelay = mete.NoDelay
		part.Offer(rules.AttrDomain, domain)
		r.descriptor(f.message, part)
	}
	if r.bad {
		return errMalformed
	}
	return nil
}

func (r *reader) descriptor(m message, part *core.Part) {
	var count, unit, hits uint64
	for tag, f := range r.fields(m) {
		switch tag {
		case descriptorEntry:
			r.entry(f.message, part)
		case descriptorLimit:
			count = r.find(f.message, limitCount, count)
			unit = r.find(f.message, limitUnit, unit)
			part.Count = int64(uint32(count))
			part.Period = periodOf(uint32(unit))
		case descriptorHits:
			hits = r.find(f.message, hitsValue, hits)
			part.Cost = int64(min(hits, mete.MaxUnits))
			part.Peek = part.Cost == 0 // even under a rule with a cost of its own
		case descriptorNegative:
			part.Refund = f.number != 0
		}
	}
}

func (r *reader) entry(m message, part *core.Part) {
	var key, value string
	for tag, f := range r.fields(m) {
		switch tag {
		case entryKey:
			key = f.message.text()
		case entryValue:
			value = f.message.text()
		}
	}
	part.Offer(key, value)
	if key == "remote_address" {
		part.Offer(rules.AttrIP, value)
	}
}

// find returns a number field, or n if it is absent: a message that is repeated
// adds to the earlier one.
func (r *reader) find(m message, wanted tag, n uint64) uint64 {
	for tag, f := range r.fields(m) {
		if tag == wanted {
			n = f.number
		}
	}
	return n
}
