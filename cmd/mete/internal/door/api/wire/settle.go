package wire

import (
	"errors"
	"fmt"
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
			v, err := p.value()
			if err != nil {
				return err
			}
			if hasTicket = v.Kind() == '"'; !hasTicket {
				return errors.New(`"ticket" must be a string`)
			}
			ticket = p.unquote(v)
			return nil
		case name == "attributes":
			return p.object(`"attributes"`, p.attribute)
		case name == "cost":
			err := p.cost()
			usage.Cost = new(p.take.Cost)
			return err
		case name != own:
			return fmt.Errorf(`unknown field %.40q; the fields are "ticket", "attributes", "cost" and %q`, name, own)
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
	usage.Hold, usage.Attributes = p.take.Hold, make(map[string]int64, len(p.take.Attributes))
	for _, a := range p.take.Attributes {
		// Callers may send all of the take's attributes again. One that is no
		// number is out of range, which matters only if it is a cost.
		usage.Attributes[a.Name] = -1
		if n, err := strconv.ParseUint(a.Value, 10, 63); err == nil {
			usage.Attributes[a.Name] = int64(n)
		}
	}
	return ticket, usage, err
}
