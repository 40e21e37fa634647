package redisstore

import (
	"encoding/base64"
	"time"

	"github.com/mete/mete"
)

// The script takes one argument, of little-endian doubles (d), 16-bit numbers
// (H), 32-bit numbers (I) and bytes (B):
//
//	d now, or -1 for Redis's clock; d the deadline for charges, or -1 for none; H how many keys are states
//	each operation: B code; H key; d amount, detail; B kind; d count, period, capacity
//	and its options, if it has them: d extra; H key of its sorted set, or 0; B buckets;
//	  d withheld, age, warm-up; B the bytes that follow; d a time, and the calendar's next ends after it;
//	  H history, index, numbered from the last state, or 0; d the start of the receipt's period, or 0;
//	  I the bytes that follow; the label, as its book's digest and its text
//	and its records, if it has them: B flag; H key, d span of the ban; the same of the hold
//	and then, if it yields: B headroom in percent; H the tenant's key, or 0; H its weight
//	or else, if it is a run: B the action; H its last key
//
// In a full Redis it takes a second, with a permit (B) for each operation.
//
// Keys are numbered from 1. The script returns d now and, for each operation or key of a run:
//
//	if extra units were charged: B answerExtra; d how many
//	B outcome; d remaining, used, granted, delay or retry, more, reset, receipt

const (
	noTime   = -1 // as now: Redis's clock decides; as a deadline: there is none
	keepCost = -1 // as a hold's amount: the cost stays what it was

	shortBytes  = 2
	doubleBytes = 8
	answerBytes = 1 + 7*doubleBytes

	answerNoRoom       = 16 // an outcome
	answerClocksDiffer = 5  // an outcome
	answerExtra        = 6
	answerLate         = 7  // an outcome
	answerBanned       = 8  // added to an outcome
	answerConflict     = 32 // likewise; for a grant, it was a repeat
	answerUnrecorded   = 64 // likewise

	// Outcomes with a reason.
	answerNeverForHeadroom   = 17
	answerLimitedForHeadroom = 18
	answerLimitedForFairness = 19

	flagStartsBan  = 1  // on a charge: a refusal starts the ban
	flagPostpaid   = 32 // on a charge: one unit is judged, and all are charged
	flagIfAdmitted = 33 // on a charge: it is postpaid, and not owed
	flagForget     = 2  // on a settle: the hold is deleted
	flagHasGrace   = 3  // on a settle: the hold's time left includes its grace
)

// An operation's code is one of these actions, plus any of the marks below.
const (
	opJudge = 1 + iota
	opTake
	opAmend
	opCancel
	opReset
	opGrant
	opRun // see run.go; it takes no marks
)

const (
	opYields     = 8  // it has headroom or a tenant; only with opHasRecords
	opFollows    = 16 // on a shadow, which is only judged if the request before it was refused
	opHasRecords = 32
	opHasOptions = 64
	opMore       = 128 // on every enforced charge of a request but the last
)

// operation is a charge, an amendment, a reset or a grant.
type operation struct {
	code   byte
	key    mete.Key
	limit  mete.Limit
	amount int64 // the cost, or the change in it
	detail int64 // a charge's patience, or an amendment's receipt

	label     mete.Label
	extra     int64
	holder    mete.Key
	hold, ban time.Duration
	flag      byte
	shadow    bool

	tenant           mete.Key
	headroom, weight int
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

// appendKey appends the key's name in Redis. With the default prefix that has 28
// bytes, which Redis keeps in 32.
func (s *remote) appendKey(b []byte, key mete.Key) []byte {
	return appendDigest(s.appendStem(b, tagOf(key)), key)
}

// appendStem appends what all the names under a hash tag start with.
func (s *remote) appendStem(b []byte, tag int) []byte { return appendTag(append(b, s.prefix...), tag) }

const (
	digestBytes = 12
	digestChars = digestBytes / 3 * 4
)

func appendDigest(b []byte, key mete.Key) []byte {
	id, _ := key.AppendBinary(make([]byte, 0, 16)) // it cannot fail
	return base64.RawURLEncoding.AppendEncode(b, id[:digestBytes])
}
