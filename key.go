package mete

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"

	"github.com/mete/mete/internal/count/table"
)

// Key names a budget in a [Store]. It is a digest, the same in every process,
// and holds none of the text that it was made from.
type Key struct {
	hi      uint64
	lo      uint32
	subject uint32
}

// NewKey returns the key of the budget with the given name.
func NewKey(name string) Key {
	k := digest('n', []string{name})
	k.subject = 0
	return k
}

// NewLocalKey is NewKey for a store that is neither shared nor saved. Keys made
// from it cost a fifth as much, and mean nothing to another process, so
// package redisstore refuses them.
func NewLocalKey(name string) Key {
	k := NewKey(name)
	k.subject = local
	return k
}

// Local reports whether the key comes from [NewLocalKey]. A store that other
// processes share must refuse it, or each would have a budget of its own.
func (k Key) Local() bool { return k.subject == local }

// local is the subject of local keys, and of no others.
const local = 1 << 31

// With returns the key of one subject's budget under k, such as a user's or a
// client address's. Values cannot run into each other: ("a", "bc") and
// ("ab", "c") are different subjects.
func (k Key) With(values ...string) Key {
	if len(values) == 0 {
		return k
	}
	if k.subject != local {
		return k.join(digest('v', values))
	}
	for _, v := range values {
		k = k.join(fingerprint(v))
	}
	return k
}

// join takes its subject from v. The multiplication keeps the order of joins.
func (k Key) join(v Key) Key { return Key{k.hi*golden ^ v.hi, k.lo*(golden>>32) ^ v.lo, v.subject} }

// golden is 2^64 over the golden ratio. It and its top half are odd, so
// multiplying by them loses nothing.
const golden = 0x9e3779b97f4a7c15

func digest(kind byte, parts []string) Key {
	text := append(make([]byte, 0, 256), kind)
	for _, part := range parts {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return Key{
		hi:      binary.BigEndian.Uint64(sum[:]),
		lo:      binary.BigEndian.Uint32(sum[8:]),
		subject: binary.BigEndian.Uint32(sum[12:]) &^ local,
	}
}

// Under returns the key of the state that k has under the limit. Limits that
// differ only in their numbers share it, so that a changed limit keeps usage.
func (k Key) Under(l Limit) Key { return k.under(&l) }

func (k Key) under(l *Limit) Key {
	k.hi ^= l.shape
	return k
}

// Subject is the same for all keys made with the same values, whatever their
// names, and 0 for keys with none. A store that spreads keys over servers
// keeps those together.
func (k Key) Subject() uint32 { return k.subject }

// Ban returns the key of the record of k's ban.
func (k Key) Ban() Key {
	k.hi ^= 0xff // the shape of no limit
	return k
}

// Held returns the key of the record of one holder's charge to the state k.
func (k Key) Held(holder Key) Key {
	holder.subject = k.subject
	return k.join(holder)
}

// Tenant returns the key of one tenant's usage of the budget k. It depends on the
// limit's period, as a bucket's tenants are counted in windows of that length.
func (k Key) Tenant(l Limit, tenant Key) Key { return k.tenant(&l, tenant) }

func (k Key) tenant(l *Limit, tenant Key) Key {
	tenant.hi ^= uint64(l.spec.Period) * golden
	return k.under(l).Held(tenant)
}

// NewHolder returns a [Charge.Holder] that no other charge has.
func NewHolder() Key { return Key{hi: rand.Uint64(), lo: rand.Uint32() | 1} }

func (k Key) id() table.ID { return table.ID{Hi: k.hi, Lo: k.lo} }
