package redisstore

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
)

// calendarLead is how long before now a calendar's list of times starts. Redis's
// clock may be a day and more to either side of this one.
const calendarLead = 36 * time.Hour

// encoder builds script calls, as wire.go describes them, and keeps its memory
// from one to the next.
type encoder struct {
	store    *remote
	numbers  map[mete.Key]int
	names    []byte // the keys, end to end
	nameEnds []int
	input    []byte

	calendar      mete.Limit // the last in this call
	calendarTimes [6]int64   // a time, and the ends of its windows after that
}

// arguments returns the EVALSHA command that carries out the calls.
func (e *encoder) arguments(calls []*call, deadline int64) []any {
	e.begin(deadline)
	for _, c := range calls {
		for i := range c.operations {
			e.add(&c.operations[i])
		}
	}

	args := make([]any, 0, len(e.nameEnds)+4)
	args = append(args, "evalsha", usual.digest, len(e.nameEnds))
	names := string(e.names)
	start := 0
	for _, end := range e.nameEnds {
		args = append(args, names[start:end])
		start = end
	}
	return append(args, string(e.input))
}

func (e *encoder) begin(deadline int64) {
	clear(e.numbers)
	e.names = e.names[:0]
	e.nameEnds = e.nameEnds[:0]
	e.calendar = mete.Limit{}
	now := int64(noTime)
	if e.store.clock != nil {
		now = e.store.clock().UnixMicro()
	}
	e.input = appendDoubles(e.input[:0], now, deadline)
}

func (e *encoder) add(op *operation) {
	limit := &op.limit
	kind := algo.Named(string(limit.Algorithm()))
	state := op.key.Under(op.limit)
	stateNumber := e.number(state, kind.HasLog())

	_, hasInitial := limit.Initial()
	hasOptions := hasInitial || op.extra > 0 || kind.HasLog() || limit.Warmup() > 0 || limit.Calendar() != 0
	hasRecords := op.hasHold() || op.hasBan() || op.flag == flagPostpaid
	code := op.code
	if hasOptions {
		code |= opHasOptions
	}
	if hasRecords {
		code |= opHasRecords
	}

	b := append(e.input, code)
	b = appendShort(b, stateNumber)
	b = appendDoubles(b, op.amount, op.detail)
	b = append(b, byte(kind))
	b = appendDoubles(b, limit.Count(), limit.Period().Microseconds(), limit.Capacity())
	if hasOptions {
		setNumber := 0
		if kind.HasLog() {
			setNumber = stateNumber + 1
		}
		b = e.appendOptions(b, op, setNumber)
	}
	if hasRecords {
		b = e.appendRecords(b, op, state)
	}
	e.input = b
}

func (op *operation) hasHold() bool { return op.holder != mete.Key{} }

// hasBan holds for a reset too, which lifts any ban.
func (op *operation) hasBan() bool { return op.ban > 0 || op.code == opReset }

func (e *encoder) appendOptions(b []byte, op *operation, setNumber int) []byte {
	limit := &op.limit
	var withheld, age int64
	if initial, ok := limit.Initial(); ok {
		withheld = limit.Capacity() - initial
		age = e.store.age().Microseconds()
	}
	var times []int64
	if limit.Calendar() != 0 {
		times = e.timesOf(limit)
	}
	b = appendDoubles(b, op.extra)
	b = appendShort(b, setNumber)
	b = append(b, byte(limit.Buckets()))
	b = appendDoubles(b, withheld, age, limit.Warmup().Microseconds())
	b = append(b, byte(doubleBytes*len(times)))
	return appendDoubles(b, times...)
}

// timesOf returns a time before now, and the ends of the calendar's windows after it.
func (e *encoder) timesOf(calendar *mete.Limit) []int64 {
	if e.calendar != *calendar {
		e.calendar = *calendar
		t := e.store.now().Add(-calendarLead)
		for i := range e.calendarTimes {
			e.calendarTimes[i] = t.UnixMicro()
			t = calendar.WindowEnd(t)
		}
	}
	return e.calendarTimes[:]
}

func (e *encoder) appendRecords(b []byte, op *operation, state mete.Key) []byte {
	var banNumber, holdNumber int
	if op.hasBan() {
		banNumber = e.number(op.key.Ban(), false)
	}
	if op.hasHold() {
		holdNumber = e.number(state.Held(op.holder), false)
	}
	b = append(b, op.flag)
	b = appendShort(b, banNumber)
	b = appendDoubles(b, op.ban.Microseconds())
	b = appendShort(b, holdNumber)
	return appendDoubles(b, op.hold.Microseconds())
}

// number returns the key's place among the script's keys, and adds it if it is
// new. Its sorted set, if it has one, takes the next place.
func (e *encoder) number(key mete.Key, hasSet bool) int {
	if known, ok := e.numbers[key]; ok {
		return known
	}
	e.addName(key, "")
	number := len(e.nameEnds)
	e.numbers[key] = number
	if hasSet {
		e.addName(key, ":z")
	}
	return number
}

func (e *encoder) addName(key mete.Key, suffix string) {
	e.names = e.store.appendKey(e.names, key)
	e.names = append(e.names, suffix...)
	e.nameEnds = append(e.nameEnds, len(e.names))
}

func appendShort(b []byte, n int) []byte { return binary.LittleEndian.AppendUint16(b, uint16(n)) }

func appendDoubles(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}
