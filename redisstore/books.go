package redisstore

import (
	"encoding/binary"
	"time"

	"github.com/mete/mete"
)

// This file has the names and values that lua/books.lua writes, and records.go reads.

const (
	historySuffix = ":h"

	figureBytes     = 7
	stateBytes      = 2 + 6*figureBytes
	checksumModulus = 251

	// Where a listing has its period and its state's digest, between its book's and its text.
	startAt      = digestChars
	endAt        = startAt + figureBytes
	stateAt      = endAt + figureBytes
	listingBytes = stateAt + digestChars

	filedBytes = 3 * doubleBytes // of a history's member
)

// indexSuffixes name a hash tag's indexes. Each has the periods of one calendar, by book
// and then by start. It is not named by its book, which a correction does not know.
var indexSuffixes = [...]string{mete.Day: "days", mete.Week: "weeks", mete.Month: "months"}

func bookDigest(book string) string { return string(appendDigest(nil, mete.NewKey(book))) }

// longest is more than any period of the calendar lasts, whatever its zone's clocks do.
func longest(calendar mete.Calendar) time.Duration {
	const day = 24 * time.Hour
	return [...]time.Duration{mete.Day: 2 * day, mete.Week: 8 * day, mete.Month: 32 * day}[calendar]
}

// windowStart returns the start of the calendar window that holds t.
func windowStart(limit *mete.Limit, t time.Time) time.Time {
	start := limit.WindowEnd(t.Add(-longest(limit.Calendar())))
	for next := limit.WindowEnd(start); !next.After(t); next = limit.WindowEnd(next) {
		start = next
	}
	return start
}

// A listing is a member of an index.
type listing string

func (l listing) start() int64   { return bigEndian(string(l[startAt:endAt])) }
func (l listing) end() int64     { return bigEndian(string(l[endAt:stateAt])) }
func (l listing) digest() string { return string(l[stateAt:listingBytes]) }
func (l listing) text() string   { return string(l[listingBytes:]) }

// successor returns a bound between l and its book's next listing. It has none of the text.
func (l listing) successor() string {
	bound := []byte(l[startAt:listingBytes])
	bound[len(bound)-1]++ // a character of base64, so it does not wrap
	return string(bound)
}

// startBound returns a bound just before the listings of periods that start at t or later.
func startBound(t time.Time) string {
	micros := min(max(t.UnixMicro(), 0), 1<<(8*figureBytes)-1)
	return string(binary.BigEndian.AppendUint64(nil, uint64(micros))[8-figureBytes:])
}

func bigEndian(bytes string) (n int64) {
	for i := range len(bytes) {
		n = n<<8 | int64(bytes[i])
	}
	return n
}

// figures are one period's.
type figures struct{ end, used, granted int64 }

// readState returns the figures of a recorded window's state, if the value is one.
func readState(value string) (f figures, ok bool) {
	if len(value) != stateBytes {
		return figures{}, false
	}
	var numbers [6]int64
	sum := int64(value[1])
	for i := range numbers {
		var bytes [8]byte
		copy(bytes[:figureBytes], value[2+i*figureBytes:])
		numbers[i] = int64(binary.LittleEndian.Uint64(bytes[:]))
		sum += numbers[i]
	}
	expiry, used, granted, forgiven, recorded := numbers[0], numbers[2], numbers[3], numbers[4], numbers[5]
	rounded := sum >= 1<<53 // in the script, which adds doubles
	sound := rounded || sum%checksumModulus == int64(value[0])
	return figures{end: expiry, used: used + forgiven, granted: granted}, sound && recorded == 1
}

// readFiled returns the figures of a history's member, if it is one.
func readFiled(member string) (f figures, sound bool) {
	if len(member) != filedBytes {
		return figures{}, false
	}
	r := replyReader{rest: []byte(member)}
	f.end = r.number()
	f.used = r.number()
	f.granted = r.number()
	return f, true
}
