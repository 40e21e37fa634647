package rules

import (
	"fmt"
	"net/textproto"
	"slices"

	"github.com/mete/mete/internal/engine/policy"
)

// CostFromResponse holds 1 unit, and then charges the whole number in a header of the
// application's response, which the client does not see. It works only in mete proxy.
func CostFromResponse(header string) Cost {
	return Cost{source: policy.CostOfResponse, header: textproto.CanonicalMIMEHeaderKey(header)}
}

// ResponseHeader returns the header of a [CostFromResponse], or "".
func (c Cost) ResponseHeader() string { return c.header }

// Requests or responses would break without these.
var messageHeaders = []string{"Content-Length", "Content-Type", "Content-Encoding", "Transfer-Encoding", "Connection"}

// responseCost checks a cost from a response's header, and notes the header.
func (c compiler) responseCost(header string, at site) error {
	switch {
	case header == "" || !isToken(header):
		return at.Fault(fmt.Sprintf("%.64q cannot be the name of a header", header), "write it like X-Cost")
	case slices.Contains(messageHeaders, header):
		return at.Fault("a cost's header is hidden from clients, and they need "+header,
			"have the application send one of its own, such as X-Cost")
	}
	if !slices.Contains(c.CostHeaders, header) {
		c.CostHeaders = append(c.CostHeaders, header)
	}
	return nil
}

// holdForResponse gives a ticket to each request of a rule that has a cost from the response.
func holdForResponse(r *policy.Rule, hasSlots bool, at site) error {
	for t := range r.AllTerms {
		switch {
		case t.Cost.Source != policy.CostOfResponse:
			continue
		case hasSlots:
			return at.Field("cost").Fault("response_header is not for concurrency, whose slots are always given back",
				fixAlgorithm)
		case r.Lease:
			return at.Field("lease").Fault("a lease cannot go with response_header, which holds each request in the store",
				"remove lease, or change the cost")
		}
		r.Held = true
	}
	return nil
}
