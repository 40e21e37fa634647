package wire

import "errors"

// Cleared is the answer to a reset. With neither, there was nothing to clear.
type Cleared struct {
	Rule     string `json:"rule"`
	HadUsage bool   `json:"had_usage"`
	HadBan   bool   `json:"had_ban"`
}

// ParseReset reads the body of a reset.
func (p *Parser) ParseReset(body []byte) (rule string, attributes map[string]string, err error) {
	err = p.document(body, func(name string) error {
		switch name {
		case "rule":
			rule, err = p.string(name)
			return err
		case "attributes":
			return p.object(`"attributes"`, p.attribute)
		}
		return unknownField(name, `"rule" and "attributes"`)
	})
	if err == nil && rule == "" {
		err = errors.New(`"rule" is missing; give the name of the rule whose key is to be cleared`)
	}
	return rule, p.attributeMap(), err
}

// attributeMap returns the attributes of the body that was read last.
func (p *Parser) attributeMap() map[string]string {
	attributes := make(map[string]string, len(p.take.Attributes))
	for _, a := range p.take.Attributes {
		attributes[a.Name] = a.Value
	}
	return attributes
}
