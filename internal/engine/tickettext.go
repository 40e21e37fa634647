package engine

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/policy"
)

// The text of a ticket is base64url of a version, 128 random bits, and its
// holds. It needs no signature: the store knows the holds by a digest of the
// whole text, so a text that differs in any way finds none.
//
// Costs that were not held come last. Each is written as a shadow's hold with no key,
// which a node that knows nothing of them looks for in vain, and passes over.
//
// If the store lacks any hold, a dot follows, the place of each, and a checksum.
// That part is known only after the take, so it is outside the digest; it can
// change the answer to a settlement, or leave a shadow's hold to expire.
const (
	ticketVersion = 1
	nonceSize     = 16
)

const (
	flagNode = 1 << iota
	flagByRequest
	flagShadow
	// These two announce a field at the end of the hold.
	flagTenant
	flagHeadroom

	allFlags = flagNode | flagByRequest | flagShadow | flagTenant | flagHeadroom
)

// String returns the ticket's text if its request was portable, and else "".
// Whoever has the text can settle the ticket. It holds no attribute's value,
// beyond the costs and limits that they set.
func (t *Ticket) String() string {
	if t == nil {
		return ""
	}
	return t.text
}

func (t *Ticket) encode() string {
	b := make([]byte, 1+nonceSize, 256)
	b[0] = ticketVersion
	_, _ = rand.Read(b[1:]) // it never fails
	number := func(n int64) { b = binary.AppendUvarint(b, uint64(n)) }
	field := func(text []byte) { b = append(binary.AppendUvarint(b, uint64(len(text))), text...) }
	number(int64(t.length))
	number(max(t.start.UnixMicro(), 0))
	for h := range t.written {
		key, _ := h.key.AppendBinary(nil)
		limit, _ := h.limit.AppendBinary(nil) // the engine charges only valid ones
		field([]byte(h.rule))
		field(key)
		field(limit)
		field([]byte(h.byAttribute))
		for _, n := range [...]int64{h.flags(), h.estimate, int64(h.ban), h.ceiling, int64(len(h.statuses))} {
			number(n)
		}
		for _, status := range h.statuses {
			number(int64(status))
		}
		if h.hasTenant() {
			tenant, _ := h.tenant.AppendBinary(nil)
			field(tenant)
		}
		if h.headroom > 0 {
			number(int64(h.headroom))
		}
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

func (h *hold) flags() (flags int64) {
	if h.onNode {
		flags |= flagNode
	}
	if h.byRequest {
		flags |= flagByRequest
	}
	if h.shadow {
		flags |= flagShadow
	}
	if h.hasTenant() {
		flags |= flagTenant
	}
	if h.headroom > 0 {
		flags |= flagHeadroom
	}
	return flags
}

// written yields the holds that the text lists.
func (t *Ticket) written(yield func(*hold) bool) {
	for i := range t.holds {
		if !yield(&t.holds[i]) {
			return
		}
	}
	for _, c := range t.unheld {
		h := hold{limit: anchorRule.Limit, byAttribute: c.name, estimate: c.charged, shadow: true, place: refused}
		if !yield(&h) {
			return
		}
	}
}

func (t *Ticket) withPlaces(text string) string {
	var b []byte
	for h := range t.written {
		b = append(b, byte(h.place))
	}
	b = binary.BigEndian.AppendUint32(b, crc32.ChecksumIEEE(append([]byte(text), b...)))
	return text + "." + base64.RawURLEncoding.EncodeToString(b)
}

// readPlaces reports whether places is what withPlaces adds to base.
func (t *Ticket) readPlaces(base, places string) bool {
	b, err := base64.RawURLEncoding.DecodeString(places)
	if err != nil || len(b) < len(t.holds) {
		return false
	}
	for i := range t.holds {
		h := &t.holds[i]
		h.place = min(place(b[i]), refused)
		h.done = h.shadow && h.place == refused
	}
	return t.withPlaces(base) == t.text
}

// Ticket reads the text of a ticket that any engine on the same store issued,
// under these rules or others. The error is [ErrNoTicket]. Whether the store
// knows the ticket shows only when it is settled or renewed.
func (e *Engine) Ticket(text string) (*Ticket, error) {
	base, places, degraded := strings.Cut(text, ".")
	b, err := base64.RawURLEncoding.DecodeString(base)
	if err != nil || len(b) <= nonceSize || b[0] != ticketVersion {
		return nil, ErrNoTicket
	}
	in := reader{rest: b[1+nonceSize:]}
	t := &Ticket{engine: e, holder: mete.NewKey(base), text: text}
	t.length = time.Duration(in.number(int64(MaxHold)))
	t.start = time.UnixMicro(in.number(1 << 62))
	for !in.bad && len(in.rest) > 0 {
		h := in.hold()
		if h.key == (mete.Key{}) {
			t.unheld = append(t.unheld, unheldCost{name: h.byAttribute, charged: h.estimate})
		} else {
			t.holds = append(t.holds, h)
		}
	}
	if in.bad || len(t.holds) == 0 || t.length < time.Millisecond {
		return nil, ErrNoTicket
	}
	if degraded && !t.readPlaces(base, places) {
		return nil, ErrNoTicket
	}
	return t, nil
}

// A reader yields zeros once it has met a fault.
type reader struct {
	rest []byte
	bad  bool
}

func (in *reader) hold() hold {
	h := hold{rule: string(in.field()), real: mete.KeepCost}
	keyErr := h.key.UnmarshalBinary(in.field())
	limitErr := h.limit.UnmarshalBinary(in.field())
	if keyErr != nil || limitErr != nil {
		in.bad = true
	}
	h.byAttribute = string(in.field())
	flags := in.number(allFlags)
	h.onNode = flags&flagNode != 0
	h.byRequest = flags&flagByRequest != 0
	h.shadow = flags&flagShadow != 0
	h.estimate = in.number(mete.MaxUnits)
	h.ban = time.Duration(in.number(int64(policy.MaxBan)))
	h.ceiling = in.number(mete.MaxUnits)
	if h.ban != 0 && h.ban < time.Millisecond {
		in.bad = true
	}
	for range in.number(599) {
		h.statuses = append(h.statuses, int(in.number(599)))
	}
	if flags&flagTenant != 0 {
		tenantErr := h.tenant.UnmarshalBinary(in.field())
		in.bad = in.bad || tenantErr != nil || !h.canHaveTenant()
	}
	if flags&flagHeadroom != 0 {
		h.headroom = int(in.number(99)) // an adaptive limit is always left a slot
	}
	return h
}

func (in *reader) number(most int64) int64 {
	n, size := binary.Uvarint(in.rest)
	if in.bad || size <= 0 || n > uint64(most) {
		in.bad = true
		return 0
	}
	in.rest = in.rest[size:]
	return int64(n)
}

func (in *reader) field() []byte {
	n := int(in.number(int64(len(in.rest))))
	if in.bad || n > len(in.rest) {
		in.bad = true
		return nil
	}
	field := in.rest[:n]
	in.rest = in.rest[n:]
	return field
}
