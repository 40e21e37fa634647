package wire

import (
	"errors"
	"strconv"

	"github.com/mete/mete/rules"
)

// ParseSettle reads the body of a settlement.
func (p *Parser) ParseSettle(body []byte) (ticket string, usage rules.Usage, err error) {
	return p.parseUsage(body, "status")
}

// ParseRenew reads the body of a renewal.
func (p *Parser) ParseRenew(body []byte) (ticket string, usage rules.Usage, err error) {
	return p.parseUsage(body, "hold_ms")
}

// parseUsage reads the fields that both have, and the one that is their own.
func (p *Parser) parseUsage(body []byte, own string) (ticket string, usage rules.Usage, err error) {
	hasTicket := false
	err = p.document(body, func(name string) error {
		switch {
		case name == "ticket":
			hasTicket = true
			ticket, err = p.string(name)
			return err
		case name == "attributes":
			return p.object(`"attributes"`, p.attribute)
		case name == "cost":
			err := p.cost()
			usage.Cost = new(p.take.Cost)
			return err
		case name != own:
			return unknownField(name, `"ticket", "attributes", "cost" and `+strconv.Quote(own))
		case name == "status":
			status, err := p.whole(name, 100, 599)
			usage.Status = int(status)
			return err
		}
		return p.hold()
	})
	if err == nil && !hasTicket {
		err = errors.New(`"ticket" is missing`)
	}
	usage.Hold = p.take.Hold
	usage.Attributes = make(map[string]int64, len(p.take.Attributes))
	for _, a := range p.take.Attributes {
		usage.Attributes[a.Name] = costOf(a.Value)
	}
	return ticket, usage, err
}

// costOf reads an attribute as a cost. Callers may send all of the take's
// attributes again, so one that is no number is not an error here: the engine
// refuses it only if a rule takes its cost from it.
func costOf(text string) int64 {
	const invalidCost = -1
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return invalidCost
	}
	return int64(n)
}
