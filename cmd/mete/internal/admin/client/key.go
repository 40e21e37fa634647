package client

import (
	"strings"
	"unicode/utf8"

	"github.com/mete/mete/cmd/mete/internal/cli"
)

// ParseKey reads the NAME=VALUE arguments that name one key of a rule.
func ParseKey(rule string, pairs []cli.Sensitive) (attributes map[string]string, err error) {
	isText := utf8.ValidString(rule)
	attributes = map[string]string{}
	for i, pair := range pairs {
		name, value, ok := strings.Cut(pair.Reveal(), "=")
		if !ok { // it may be a secret, so it is not quoted
			return nil, cli.Usagef("attribute %d is not NAME=VALUE, such as tenant=acme; "+
				"put quotes around a value with spaces", i+1)
		}
		if _, repeated := attributes[name]; repeated {
			return nil, cli.Usagef("the attribute %.64q is given twice; name one key at a time", cli.Sensitive(name))
		}
		attributes[name] = value
		isText = isText && utf8.ValidString(pair.Reveal())
	}
	if !isText { // mending the text would name another key
		return nil, cli.Usagef("the rule and its attributes must be valid UTF-8")
	}
	return attributes, nil
}
