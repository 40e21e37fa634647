package rulestore

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/mete/mete/rules"
)

var word = regexp.MustCompile(`[^\s,\[\]{}"'\\]+`)

// Diff returns a unified diff of two texts, given the sets that they hold. It
// ends up in CI logs, so a digest stands for each word of a value that is
// matched against a secret attribute.
func Diff(oldName, oldText, newName, newText string, sets ...rules.Set) string {
	secret := map[string]bool{}
	for _, set := range sets {
		addSecrets(secret, set)
	}
	salt := rand.Text() // never shown, so that no guess at a word can be confirmed
	hide := func(text string) string {
		return word.ReplaceAllStringFunc(strings.ReplaceAll(text, "\r\n", "\n"), func(w string) string {
			if !secret[w] || w == "*" {
				return w
			}
			sum := sha256.Sum256([]byte(salt + w))
			return fmt.Sprintf("(hidden %x)", sum[:4])
		})
	}
	return udiff.Unified(oldName, newName, hide(oldText), hide(newText))
}

func addSecrets(secret map[string]bool, set rules.Set) {
	hidden := map[string]bool{}
	for _, a := range set.Attributes {
		hidden[a.Name] = a.Secret()
	}
	add := func(match rules.Match) {
		for name, values := range match {
			if hidden[name] {
				for _, w := range word.FindAllString(strings.Join(values, " "), -1) {
					secret[w] = true
				}
			}
		}
	}
	for _, r := range set.Rules {
		add(r.Match)
		for _, o := range r.Overrides {
			add(o.Match)
		}
	}
}
