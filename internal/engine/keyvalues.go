package engine

import "hash/maphash"

// KeyValuesHash hashes the names and values in the key of an applied rule. Unlike
// [Applied.Key] and its digest, it is the same under every rule with those attributes.
func KeyValuesHash(seed maphash.Seed, a *Applied) (sum uint64) {
	type part struct {
		name, value string
		standIn     bool
	}
	var client [16]byte
	for _, attr := range a.rule.Key {
		v, standIn := a.request.keyPart(attr)
		p := part{a.request.policy.Attributes[attr].Name, a.request.partText(v, &client), standIn}
		sum += maphash.Comparable(seed, p) // a sum, so that their order is of no account
	}
	return sum
}
