package service

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/rules"
)

// mostNames bounds the attributes that are named after entries' keys, since every
// step of a request has room for them all.
const mostNames = 32

var (
	plainName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)
	// reservedName fits the attributes that the engine cleans or gives, and those of a namer.
	reservedName = regexp.MustCompile(`^(ip|method|host|path|domain|via|rule|llm\..*|(entry|value|secret)-.*)$`)
)

// A namer names the parts of keys, for top and reset. Usage does not depend on the names.
type namer struct{ declared []string }

// ofKey returns the attributes of a leaf's key. Each is its entry's key if it can be,
// or else as in "value-2" for the second entry. "secret-2" is shown as a digest.
func (n *namer) ofKey(leaf *tree.Leaf) (key []string) {
	for i, level := range leaf.Levels {
		place := strconv.Itoa(i + 1)
		if level.KeyVaries {
			key = append(key, "entry-"+place)
		}
		switch {
		case !level.ValueVaries:
		case n.canUse(level.Key) && !slices.Contains(key, level.Key):
			key = append(key, level.Key)
		case level.KeyVaries || rules.Attribute{Name: level.Key}.Secret():
			key = append(key, "secret-"+place)
		default:
			key = append(key, "value-"+place)
		}
	}
	if len(key) > policy.MaxKeyParts {
		key = append(key[:policy.MaxKeyParts-1], "secret-rest")
	}
	for _, name := range key {
		if !slices.Contains(n.declared, name) {
			n.declared = append(n.declared, name)
		}
	}
	return key
}

func (n *namer) canUse(name string) bool {
	hasRoom := len(n.declared) < mostNames || slices.Contains(n.declared, name)
	return hasRoom && plainName.MatchString(name) && !reservedName.MatchString(name)
}
