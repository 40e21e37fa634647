package wire

import (
	"errors"

	"github.com/mete/mete"
)

// Grant asks for more units in one key's current window.
type Grant struct {
	Rule       string            `json:"rule"`
	Attributes map[string]string `json:"attributes"`
	Units      int64             `json:"units"`
	// Dollars, if it is given, says whether Units are meant as millionths of a dollar.
	Dollars *bool  `json:"dollars,omitzero"`
	ID      string `json:"id"`
}

// Granted is the answer to a grant: how the key stands after it.
type Granted struct {
	Standing
	ID string `json:"id"`
	// Repeated says that the id had been seen, so nothing changed.
	Repeated bool `json:"repeated"`
}

// Mark is the answer to a mark, by which commands find which nodes share a store.
type Mark struct {
	Rule   string `json:"rule"`
	Shared bool   `json:"shared"` // the rule's usage is in Redis
	New    bool   `json:"new"`    // no node had left the mark there
}

// ParseGrant reads the body of a grant.
func (p *Parser) ParseGrant(body []byte) (Grant, error) {
	var grant Grant
	err := p.document(body, func(name string) (err error) {
		switch name {
		case "rule":
			grant.Rule, err = p.string(name)
		case "attributes":
			err = p.object(`"attributes"`, p.attribute)
		case "units":
			grant.Units, err = p.whole(name, 1, mete.MaxUnits)
		case "dollars":
			grant.Dollars = new(bool)
			*grant.Dollars, err = p.bool(name)
		case "id":
			grant.ID, err = p.string(name)
		default:
			err = unknownField(name, `"rule", "attributes", "units", "dollars" and "id"`)
		}
		return err
	})
	switch {
	case err != nil:
		return Grant{}, err
	case grant.Rule == "":
		return Grant{}, errors.New(`"rule" is missing; give the name of the rule whose key gets the units`)
	case grant.Units == 0:
		return Grant{}, errors.New(`"units" is missing; give the number to add`)
	}
	grant.Attributes = p.attributeMap()
	return grant, nil
}
