package mete

import (
	"encoding/binary"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/zones"
)

// The numbers in a limit's binary form, in order.
const (
	kindField = iota
	optionsField
	countField
	periodField
	sizeField
	initialField
	bucketsField
	warmupField
	calendarField
	resetDayField
	fieldCount
)

// AppendBinary appends a form of the limit that any process can read back. A
// zone is written by name, and one from [time.FixedZone] with its offset. It fails
// for a limit that is not valid.
func (l Limit) AppendBinary(b []byte) ([]byte, error) {
	s := &l.spec
	fields := [fieldCount]int64{
		kindField: int64(s.Kind), optionsField: int64(l.given), countField: s.Count, periodField: s.Period,
		sizeField: l.size, initialField: l.initial, bucketsField: s.Buckets, warmupField: s.Warmup,
		calendarField: int64(s.Calendar), resetDayField: int64(s.ResetDay),
	}
	for _, n := range fields {
		b = binary.AppendUvarint(b, uint64(n))
	}
	if s.Calendar != 0 {
		b = append(b, zones.Encode(s.Zone)...)
	}
	return b, l.err()
}

// UnmarshalBinary reads what [Limit.AppendBinary] wrote, and nothing after it.
func (l *Limit) UnmarshalBinary(b []byte) error {
	var n [fieldCount]int64
	for i := range n {
		v, size := binary.Uvarint(b)
		if size <= 0 || v > MaxUnits {
			return invalid("the bytes are not a limit")
		}
		n[i] = int64(v)
		b = b[size:]
	}
	unknown := n[kindField] > int64(algo.LastKind) || n[calendarField] > int64(Month)
	tooLong := max(n[periodField], n[warmupField]) > maxPeriod.Microseconds()
	if unknown || tooLong {
		return invalid("the bytes are not a limit")
	}
	read := newLimit(algo.Kind(n[kindField]), n[countField], micros(n[periodField]))
	if n[calendarField] != 0 {
		zone, err := zones.Decode(string(b))
		if err != nil {
			return invalid("the limit's time zone is not known here")
		}
		read = CalendarWindow(n[countField], Calendar(n[calendarField])).WithTimezone(zone)
		read.given &^= withZone
	}
	for _, option := range []struct {
		bit   options
		apply func() Limit
	}{
		{withBurst, func() Limit { return read.WithBurst(n[sizeField]) }},
		{withQueue, func() Limit { return read.WithQueue(n[sizeField]) }},
		{withAdaptive, func() Limit { return read.WithAdaptive(n[sizeField]) }},
		{withInitial, func() Limit { return read.WithInitial(n[initialField]) }},
		{withBuckets, func() Limit { return read.WithBuckets(int(n[bucketsField])) }},
		{withWarmup, func() Limit { return read.WithWarmup(micros(n[warmupField])) }},
		{withZone, func() Limit { return read.WithTimezone(read.spec.Zone) }},
		{withResetDay, func() Limit { return read.WithResetDay(int(n[resetDayField])) }},
	} {
		if options(n[optionsField])&option.bit != 0 {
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
