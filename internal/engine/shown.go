package engine

import (
	"crypto/subtle"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/match"
	"github.com/mete/mete/internal/engine/policy"
)

// A KeyPart is one attribute of a rule's key, and its value as it may be shown.
type KeyPart struct{ Name, Value string }

const (
	absent     = "(absent)"
	absentMark = absent + " "
	digestMark = "digest:"
	maxShown   = 128 // bytes of a value that is shown whole
	maxExcerpt = 48  // bytes kept of one that is not
)

// ShownKey returns the rule's key as text that is safe to show: printable, at
// most 128 bytes a value, and accepted by [Engine.Reset]. It may be kept.
//
// A value that is secret is a digest; see [WithDigestSecret].
// A value that is too long, or would not read back as itself, is an
// excerpt and a digest. An IPv6 client is its range, and an address that stands
// in for an absent value is as in "(absent) 192.0.2.1".
func (a *Applied) ShownKey() []KeyPart { return a.show(a.rule.Key, a.Key, a.request.showPart) }

// show returns the attributes from which a key was made. Those that showPart does not give
// whole get the key's digest.
func (a *Applied) show(attrs []int, of mete.Key, showPart func(attr int) (string, bool)) []KeyPart {
	r, rule := a.request, a.rule
	parts := make([]KeyPart, len(attrs))
	var whole [policy.MaxKeyParts]string // "" where a value is not shown whole
	digested := make([]int, 0, policy.MaxKeyParts)
	for i, attr := range attrs {
		text, isWhole := showPart(attr)
		parts[i] = KeyPart{r.policy.Attributes[attr].Name, text}
		if isWhole {
			whole[i] = text
		} else {
			digested = append(digested, i)
		}
	}
	if len(digested) == 0 {
		return parts
	}
	key, _ := of.AppendBinary(make([]byte, 0, 16)) // it never fails
	digest := digestMark + r.engine.digests.seal(mask(rule, key, whole[:len(parts)]))
	for _, i := range digested {
		parts[i].Value += digest
	}
	return parts
}

// showPart returns a value whole or, failing that, what goes before its digest.
func (r *Request) showPart(attr int) (text string, whole bool) {
	v, standIn := r.keyPart(attr)
	if v == &anyone {
		return absentMark + anyone.Text, true
	}
	if standIn {
		text, whole = r.showPart(policy.AttrIP)
		if !v.Addr.IsValid() && len(text) > maxExcerpt {
			text, whole = "", false
		}
		return absentMark + text, whole
	}
	switch a := &r.policy.Attributes[attr]; {
	case a.Secret:
		return "", false
	case v.Addr.IsValid():
		return r.showAddress(v), true
	case r.readsBack(attr, v.Text):
		return strings.Clone(v.Text), true // it may be a slice of a large body
	}
	return excerpt(v.Text), false
}

func (r *Request) showAddress(v *match.Value) string {
	if v.Addr.Is6() {
		return r.policy.Client.Network(v.Addr).String()
	}
	return v.Addr.String()
}

// readsBack reports whether text can be shown, copied and given to Reset, and
// still be the same value. A client must not pass for another in that way.
func (r *Request) readsBack(attr int, text string) bool {
	if len(text) > maxShown {
		return false
	}
	printable := utf8.ValidString(text) && !strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) })
	padded := strings.TrimSpace(text) != text
	looksMarked := strings.HasPrefix(text, absentMark) || strings.Contains(text, digestMark)
	if !printable || padded || looksMarked {
		return false
	}
	if attr == policy.AttrIP {
		return !meantAsAddress(text)
	}
	return r.policy.Canonical(attr, text) == text
}

// meantAsAddress tells an address, right or wrong, from a client's name.
func meantAsAddress(text string) bool {
	return strings.ContainsAny(text, ":/[") || strings.Trim(text, "0123456789.") == ""
}

// excerpt returns the start of text, with escapes for what is not printable.
func excerpt(text string) string {
	var b []byte
	for text != "" && len(b) < maxExcerpt {
		c, size := utf8.DecodeRuneInString(text)
		if c != utf8.RuneError && strconv.IsPrint(c) {
			b = append(b, text[:size]...)
		} else {
			b = append(b, strings.Trim(strconv.QuoteToASCII(text[:size]), `"`)...)
		}
		text = text[size:]
	}
	if text != "" {
		b = append(b, "…"...)
	}
	return string(b) + " "
}

// mask turns a key's bytes into those that its digest encrypts, and back. It
// depends on the rule's name and on the values shown beside the digest, so with
// others the digest cannot reach this key.
func mask(rule *policy.Rule, key []byte, whole []string) []byte {
	const identity = 12 // the rest is the subject, which must stay
	pad, _ := rule.BaseKey.With(whole...).AppendBinary(make([]byte, 0, 16))
	subtle.XORBytes(key, key[:identity], pad[:identity])
	return key
}

// undigest returns the key that a digest names. It needs no table, so it reads
// the digests of keys that this process never saw.
func (r *Request) undigest(rule *policy.Rule, digest string, whole []string) (key mete.Key, err error) {
	masked, err := r.engine.digests.open(digest)
	if err != nil {
		return key, err
	}
	err = key.UnmarshalBinary(mask(rule, masked, whole))
	return key, err
}
