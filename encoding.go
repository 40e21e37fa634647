package mete

import (
	"encoding/binary"
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/zones"
)

// AppendBinary appends a form of the limit that any process can read back. A
// zone is written by name. It fails for a limit that is not valid.
func (l Limit) AppendBinary(b []byte) ([]byte, error) {
	s := &l.spec
	for _, n := range []int64{int64(s.Kind), int64(l.given), s.Count, s.Period, l.size, l.initial, s.Buckets, s.Warmup,
		int64(s.Calendar), int64(s.ResetDay)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	if s.Calendar != 0 {
		b = append(b, s.Zone.String()...)
	}
	return b, l.err()
}

// UnmarshalBinary reads what [Limit.AppendBinary] wrote, and nothing after it.
func (l *Limit) UnmarshalBinary(b []byte) error {
	var n [10]int64
	for i := range n {
		v, size := binary.Uvarint(b)
		if size <= 0 || v > MaxUnits {
			return invalid("the bytes are not a limit")
		}
		n[i], b = int64(v), b[size:]
	}
	if n[0] > int64(algo.LastKind) || n[3] > maxPeriod.Microseconds() || n[7] > maxPeriod.Microseconds() || n[8] > int64(Month) {
		return invalid("the bytes are not a limit")
	}
	read := newLimit(algo.Kind(n[0]), n[2], micros(n[3]))
	if n[8] != 0 {
		zone, err := zones.Load(string(b))
		if err != nil {
			return invalid("the limit's time zone is not known here")
		}
		read = CalendarWindow(n[2], Calendar(n[8])).WithTimezone(zone)
		read.given &^= withZone
	}
	for _, option := range []struct {
		bit   options
		apply func() Limit
	}{
		{withBurst, func() Limit { return read.WithBurst(n[4]) }},
		{withQueue, func() Limit { return read.WithQueue(n[4]) }},
		{withAdaptive, func() Limit { return read.WithAdaptive(n[4]) }},
		{withInitial, func() Limit { return read.WithInitial(n[5]) }},
		{withBuckets, func() Limit { return read.WithBuckets(int(n[6])) }},
		{withWarmup, func() Limit { return read.WithWarmup(time.Duration(n[7]) * time.Microsecond) }},
		{withZone, func() Limit { return read.WithTimezone(read.spec.Zone) }},
		{withResetDay, func() Limit { return read.WithResetDay(int(n[9])) }},
	} {
		if options(n[1])&option.bit != 0 {
			read = option.apply()
		}
	}
	*l = read
	return l.err()
}

const keyBytes = 16

// AppendBinary appends the key's 16 bytes. The first 12 identify it, and the
// rest are its subject. It never fails.
func (k Key) AppendBinary(b []byte) ([]byte, error) {
	b = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, k.hi), k.lo)
	return binary.BigEndian.AppendUint32(b, k.subject), nil
}

// UnmarshalBinary reads what [Key.AppendBinary] wrote.
func (k *Key) UnmarshalBinary(b []byte) error {
	if len(b) != keyBytes {
		return invalid("the bytes are not a key")
	}
	*k = Key{binary.BigEndian.Uint64(b), binary.BigEndian.Uint32(b[8:]), binary.BigEndian.Uint32(b[12:])}
	return nil
}
