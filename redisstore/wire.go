package redisstore

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/fleet/failover"
)

// The script takes one argument, of little-endian doubles (d), 16-bit numbers
// (H) and bytes (B):
//
//	d now, or -1 for Redis's clock
//	each operation: B code; H key; d amount, detail; B kind; d count, period, capacity
//	and its options, if it has them: d extra; B buckets; d withheld, age, warm-up;
//	  B the bytes that follow; d a time, and the calendar's next ends after it
//	and its records, if it has them: B flag; H key, d span of the ban; the same of the hold
//
// Keys are numbered from 1. A log's sorted set is the key after its state's.
// The script returns, for each operation:
//
//	if extra units were charged: B answerExtra; d how many
//	B outcome; d remaining, delay or retry, more, reset, receipt

const (
	answerBytes = 1 + 5*8

	answerClocksDiffer = 5 // an outcome
	answerExtra        = 6
	answerBanned       = 8 // added to one

	flagStartsBan = 1
	flagForget    = 2
)

const (
	opJudge = 1 + iota
	opTake
	opAmend
	opCancel
	opReset

	opFollows    = 16 // on a shadow, which is only judged if the request before it was refused
	opHasRecords = 32
	opHasOptions = 64
	opMore       = 128 // on every enforced charge of a request but the last
)

// operation is a charge, an amendment or a reset.
type operation struct {
	code   byte
	key    mete.Key
	limit  mete.Limit
	amount int64 // the cost, or the change in it
	detail int64 // a charge's patience, or an amendment's receipt

	extra     int64
	holder    mete.Key
	hold, ban time.Duration
	flag      byte
	shadow    bool
}

// formatVersion is in every key. It changes when stored values change meaning.
const formatVersion = "1"

// tags is how many hash tags subjects are spread over: enough to load any
// Cluster evenly, in three characters.
const tags = 1 << 12

func tagOf(key mete.Key) int { return int(key.Subject() % tags) }

func appendTag(b []byte, tag int) []byte {
	const hex = "0123456789abcdef"
	return append(b, '{', hex[tag>>8], hex[tag>>4&15], hex[tag&15], '}')
}

// With the default prefix a key has 28 bytes, which Redis keeps in 32.
func (s *remote) appendKey(b []byte, key mete.Key) []byte {
	id, _ := key.AppendBinary(make([]byte, 0, 16))
	return base64.RawURLEncoding.AppendEncode(appendTag(append(b, s.prefix...), tagOf(key)), id[:12])
}

var kinds = mete.Algorithms()

func kindOf(l *mete.Limit) algo.Kind { return algo.Kind(slices.Index(kinds, l.Algorithm()) + 1) }

// encoder builds script calls, and keeps its memory from one to the next.
type encoder struct {
	store   *remote
	numbers map[mete.Key]int
	names   []byte // the keys, end to end
	ends    []int
	input   []byte

	calendar mete.Limit // the last in this call, and its times
	times    [6]int64
}

// arguments returns the EVALSHA command that carries out the calls.
func (e *encoder) arguments(calls []*call) []any {
	clear(e.numbers)
	e.calendar = mete.Limit{}
	now := int64(-1)
	if e.store.clock != nil {
		now = e.store.clock().UnixMicro()
	}
	e.names, e.ends, e.input = e.names[:0], e.ends[:0], appendDoubles(e.input[:0], now)
	for _, c := range calls {
		for i := range c.operations {
			e.add(&c.operations[i])
		}
	}

	args := append(make([]any, 0, len(e.ends)+4), "evalsha", digest, len(e.ends))
	names, start := string(e.names), 0
	for _, end := range e.ends {
		args, start = append(args, names[start:end]), end
	}
	return append(args, string(e.input))
}

func (e *encoder) add(op *operation) {
	l, code, state := &op.limit, op.code, op.key.Under(op.limit)
	kind := kindOf(l)
	_, hasInitial := l.Initial()
	if hasInitial || op.extra > 0 || kind >= algo.SlidingLog || l.Warmup() > 0 || l.Calendar() != 0 {
		code += opHasOptions
	}
	held, banned := op.holder != mete.Key{}, op.ban > 0 || op.code == opReset
	if held || banned {
		code += opHasRecords
	}
	b := appendDoubles(appendShort(append(e.input, code), e.key(state, kind >= algo.SlidingLog)), op.amount, op.detail)
	b = appendDoubles(append(b, byte(kind)), l.Count(), l.Period().Microseconds(), l.Capacity())
	if code&opHasOptions != 0 {
		b = e.appendOptions(appendDoubles(b, op.extra), l)
	}
	if code&opHasRecords != 0 {
		var ban, hold int
		if banned {
			ban = e.key(op.key.Ban(), false)
		}
		if held {
			hold = e.key(state.Held(op.holder), false)
		}
		b = appendDoubles(appendShort(append(b, op.flag), ban), op.ban.Microseconds())
		b = appendDoubles(appendShort(b, hold), op.hold.Microseconds())
	}
	e.input = b
}

func (e *encoder) appendOptions(b []byte, l *mete.Limit) []byte {
	var withheld, age int64
	if initial, ok := l.Initial(); ok {
		withheld, age = l.Capacity()-initial, e.store.age().Microseconds()
	}
	b = appendDoubles(append(b, byte(l.Buckets())), withheld, age, l.Warmup().Microseconds())
	if l.Calendar() == 0 {
		return append(b, 0)
	}
	// Redis's clock may be a day and more to either side of this one.
	if e.calendar != *l {
		t := e.store.now().Add(-36 * time.Hour)
		for i := range e.times {
			e.times[i], t = t.UnixMicro(), l.WindowEnd(t)
		}
		e.calendar = *l
	}
	return appendDoubles(append(b, byte(8*len(e.times))), e.times[:]...)
}

// key returns the key's number, adding it, and any sorted set, if it is new.
func (e *encoder) key(key mete.Key, hasSet bool) int {
	if n, ok := e.numbers[key]; ok {
		return n
	}
	e.names = e.store.appendKey(e.names, key)
	e.ends = append(e.ends, len(e.names))
	n := len(e.ends)
	e.numbers[key] = n
	if hasSet {
		e.names = append(e.store.appendKey(e.names, key), ":z"...)
		e.ends = append(e.ends, len(e.names))
	}
	return n
}

func appendShort(b []byte, n int) []byte { return binary.LittleEndian.AppendUint16(b, uint16(n)) }

func appendDoubles(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

var (
	errCorrupt = fmt.Errorf("%w: it holds state that mete did not write, until it expires or is reset", failover.ErrOneKey)
	errClocks  = fmt.Errorf("%w: the clocks here and in Redis are over a day apart, so its calendar window is unknown", failover.ErrOneKey)
	errReply   = errors.New("the reply is not the script's")
)

// decode gives each call its part of the reply.
func decode(calls []*call, reply []byte) error {
	number := func(n int) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(reply[1+8*n:]))) }
	span := func(n int) time.Duration { return time.Duration(number(n)) * time.Microsecond }
	for _, c := range calls {
		for i := range c.operations {
			var extra int64
			if len(reply) > answerBytes && reply[0] == answerExtra {
				extra, reply = number(0), reply[1+8:]
			}
			if len(reply) < answerBytes {
				return errReply
			}
			d := mete.Decision{Outcome: mete.Outcome(reply[0] &^ answerBanned), Banned: reply[0]&answerBanned != 0, Limit: c.operations[i].limit.Count(),
				Remaining: number(0), MoreAfter: span(2), ResetAfter: span(3), Receipt: number(4), Extra: extra}
			var fault error
			switch wait := span(1); d.Outcome {
			case mete.Allowed:
				d.Delay = wait
			case mete.Limited:
				d.RetryAfter = wait
			case mete.Unavailable:
				fault = errCorrupt
			case answerClocksDiffer:
				d.Outcome, fault = mete.Unavailable, errClocks
			}
			if d.Shadow = c.operations[i].shadow; fault != nil && !d.Shadow {
				c.err = fault
			}
			c.decisions, reply = append(c.decisions, d), reply[answerBytes:]
		}
	}
	return nil
}
