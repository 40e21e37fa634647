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
	store   *remote
	numbers map[mete.Key]int
	states  nameList // the keys that the script reads at its start
	books   nameList // histories and indexes, which it seldom needs

	bookDigests map[string]string
	input       []byte
	run         run // the one that input ends with, if any

	calendar      mete.Limit // the last one
	calendarTimes [6]int64   // the start of a window, and the ends of that and the next ones
	listedFrom    int64      // calendarLead before the time of this call
}

// nameList holds keys' names, end to end.
type nameList struct {
	text []byte
	ends []int
}

func (l *nameList) empty() { l.text, l.ends = l.text[:0], l.ends[:0] }

// finish ends the name that has been appended to text with suffix, and returns its number.
func (l *nameList) finish(suffix string) int {
	l.text = append(l.text, suffix...)
	l.ends = append(l.ends, len(l.text))
	return len(l.ends)
}

func (l *nameList) appendTo(args []any) []any {
	text := string(l.text)
	start := 0
	for _, end := range l.ends {
		args = append(args, text[start:end])
		start = end
	}
	return args
}

// arguments returns the EVALSHA command that carries out the calls.
func (e *encoder) arguments(calls []*call, deadline int64) []any {
	e.begin(deadline)
	for _, c := range calls {
		if !e.addToRun(c) {
			e.addCall(c)
		}
	}
	return e.finish(usual)
}

// argumentsWhenFull is arguments for a full Redis. It has no runs, since each operation needs its permit.
func (e *encoder) argumentsWhenFull(calls []*call, deadline int64, permits string) []any {
	e.begin(deadline)
	for _, c := range calls {
		e.addCall(c)
	}
	return append(e.finish(whenFull), permits)
}

func (e *encoder) finish(p program) []any {
	binary.LittleEndian.PutUint16(e.input[2*doubleBytes:], uint16(len(e.states.ends)))

	keys := len(e.states.ends) + len(e.books.ends)
	args := make([]any, 0, keys+4)
	args = append(args, "evalsha", p.digest, keys)
	args = e.states.appendTo(args)
	args = e.books.appendTo(args)
	return append(args, string(e.input))
}

func (e *encoder) begin(deadline int64) {
	clear(e.numbers)
	e.states.empty()
	e.books.empty()
	e.listedFrom = 0
	e.run = run{}
	now := int64(noTime)
	if e.store.clock != nil {
		now = e.store.clock().UnixMicro()
	}
	e.input = appendDoubles(e.input[:0], now, deadline)
	e.input = appendShort(e.input, 0) // finish fills in the number of states
}

func (e *encoder) addCall(c *call) {
	e.run = run{}
	for i := range c.operations {
		e.add(&c.operations[i])
	}
}

func (e *encoder) add(op *operation) {
	limit := &op.limit
	kind := op.kind()
	state := op.key.Under(op.limit)
	stateNumber := e.number(state, kind.HasLog())

	hasOptions := op.extra > 0 || needsOptions(limit, kind)
	hasRecords := op.hasHold() || op.hasBan() || op.flag >= flagPostpaid || op.code == opGrant || op.yields()
	code := op.code
	if hasOptions {
		code |= opHasOptions
	}
	if hasRecords {
		code |= opHasRecords
	}
	if op.yields() {
		code |= opYields
	}

	b := appendHead(e.input, code, stateNumber, op, kind)
	if hasOptions {
		setNumber := 0
		if kind.HasLog() {
			setNumber = stateNumber + 1
		}
		b = e.appendOptions(b, op, setNumber)
		b = e.appendBooks(b, op, state)
	}
	if hasRecords {
		b = e.appendRecords(b, op, state)
	}
	if op.yields() {
		b = e.appendYielding(b, op, kind.HasLog())
	}
	e.input = b
}

// appendHead adds what every operation begins with.
func appendHead(b []byte, code byte, stateNumber int, op *operation, kind algo.Kind) []byte {
	b = append(b, code)
	b = appendShort(b, stateNumber)
	b = appendDoubles(b, op.amount, op.detail)
	b = append(b, byte(kind))
	return appendDoubles(b, op.limit.Count(), op.limit.Period().Microseconds(), op.limit.Capacity())
}

// needsOptions reports whether the limit has more to it than appendHead sends.
func needsOptions(limit *mete.Limit, kind algo.Kind) bool {
	_, hasInitial := limit.Initial()
	return hasInitial || kind.HasLog() || limit.Warmup() > 0 || limit.Calendar() != 0
}

func (op *operation) kind() algo.Kind { return algo.Named(string(op.limit.Algorithm())) }

func (op *operation) hasTenant() bool { return op.tenant != mete.Key{} }

func (op *operation) yields() bool { return op.headroom != 0 || op.hasTenant() }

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

// timesOf returns the boundaries of the calendar's windows around now.
func (e *encoder) timesOf(calendar *mete.Limit) []int64 {
	if e.listedFrom == 0 {
		e.listedFrom = e.store.now().Add(-calendarLead).UnixMicro()
	}
	covered := e.calendarTimes[0] <= e.listedFrom && e.listedFrom < e.calendarTimes[1]
	if e.calendar != *calendar || !covered {
		e.calendar = *calendar
		t := windowStart(calendar, time.UnixMicro(e.listedFrom))
		for i := range e.calendarTimes {
			e.calendarTimes[i] = t.UnixMicro()
			t = calendar.WindowEnd(t)
		}
	}
	return e.calendarTimes[:]
}

// appendBooks adds what lua/books.lua needs. Any calendar window may have a history, from
// when it had a label, and a correction that charges more goes by that label.
func (e *encoder) appendBooks(b []byte, op *operation, state mete.Key) []byte {
	calendar := op.limit.Calendar()
	hasLabel := op.label.Book != ""
	corrects := op.code == opAmend || op.code == opCancel

	var history, index int
	if calendar != 0 {
		e.books.text = e.store.appendKey(e.books.text, state)
		history = e.books.finish(historySuffix)
	}
	if calendar != 0 && (hasLabel || corrects) {
		e.books.text = e.store.appendStem(e.books.text, tagOf(state))
		index = e.books.finish(indexSuffixes[calendar])
	}
	var receiptStart int64
	if hasLabel && corrects && op.detail > 0 {
		receiptStart = windowStart(&op.limit, time.UnixMicro(op.detail-1)).UnixMicro()
	}
	b = appendShort(b, history)
	b = appendShort(b, index)
	b = appendDoubles(b, receiptStart)

	if !hasLabel {
		return binary.LittleEndian.AppendUint32(b, 0)
	}
	b = binary.LittleEndian.AppendUint32(b, uint32(digestChars+len(op.label.Text)))
	b = append(b, e.digestOf(op.label.Book)...)
	return append(b, op.label.Text...)
}

// digestOf is bookDigest, without a hash for each charge.
func (e *encoder) digestOf(book string) string {
	const mostRemembered = 1000
	digest, known := e.bookDigests[book]
	if known {
		return digest
	}
	if len(e.bookDigests) >= mostRemembered {
		clear(e.bookDigests)
	}
	digest = bookDigest(book)
	e.bookDigests[book] = digest
	return digest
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

// appendYielding adds what lua/fair.lua needs.
func (e *encoder) appendYielding(b []byte, op *operation, hasSet bool) []byte {
	tenantNumber := 0
	if op.hasTenant() {
		tenantNumber = e.number(op.key.Tenant(op.limit, op.tenant), hasSet)
	}
	b = append(b, byte(op.headroom))
	b = appendShort(b, tenantNumber)
	return appendShort(b, max(op.weight, 1))
}

// number returns the key's place among the script's keys, and adds it if it is
// new. Its sorted set, if it has one, takes the next place.
func (e *encoder) number(key mete.Key, hasSet bool) int {
	if known, ok := e.numbers[key]; ok {
		return known
	}
	number := e.addName(key, "")
	e.numbers[key] = number
	if hasSet {
		e.addName(key, ":z")
	}
	return number
}

func (e *encoder) addName(key mete.Key, suffix string) int {
	e.states.text = e.store.appendKey(e.states.text, key)
	return e.states.finish(suffix)
}

func appendShort(b []byte, n int) []byte { return binary.LittleEndian.AppendUint16(b, uint16(n)) }

func appendDoubles(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}
