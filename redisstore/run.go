package redisstore

import (
	"encoding/binary"

	"github.com/mete/mete/internal/count/algo"
)

// Most requests are one plain charge, and most of a batch's differ only in their keys.
// Such a run is sent as one operation and a range of keys, which lua/run.lua goes
// through with nothing to decode and no journal. That spares the script an eighth of its time or more.

// run is plain charges that follow one another in a batch, on keys that are numbered in a row.
type run struct {
	first   *operation
	lastKey int
}

// addToRun adds the call to the run in hand, or to a new one. It reports false, and
// adds nothing, unless the call is one plain charge.
func (e *encoder) addToRun(c *call) bool {
	op := &c.operations[0]
	if len(c.operations) > 1 || !op.onlyTakes() {
		return false
	}
	isAlike := e.run.first != nil && op.isLike(e.run.first)
	if !isAlike && !op.hasPlainLimit() {
		return false
	}

	key := e.number(op.key.Under(op.limit), false)
	if isAlike && key == e.run.lastKey+1 {
		binary.LittleEndian.PutUint16(e.input[len(e.input)-shortBytes:], uint16(key))
		e.run.lastKey = key
		return true
	}
	action := byte(opTake)
	if op.flag == flagPostpaid { // a report is charged whatever its verdict
		action = opAmend
	}
	e.input = appendHead(e.input, opRun, key, op, op.kind())
	e.input = append(e.input, action)
	e.input = appendShort(e.input, key)
	e.run = run{first: op, lastKey: key}
	return true
}

// onlyTakes reports whether the operation is a take, or a report of some cost, that
// touches nothing but its state.
func (op *operation) onlyTakes() bool {
	isReport := op.flag == flagPostpaid && op.amount > 0
	touchesMore := op.extra > 0 || op.hasHold() || op.hasBan() || op.yields()
	return op.code == opTake && (op.flag == 0 || isReport) && !touchesMore
}

// hasPlainLimit reports whether the limit is a bucket or a fixed window, with no options.
// Only a window judges a report in the step that charges it.
func (op *operation) hasPlainLimit() bool {
	kind := op.kind()
	isKnown := kind == algo.FixedWindow || kind.IsBucket() && op.flag != flagPostpaid
	return isKnown && op.limit.Count() > 0 && !needsOptions(&op.limit, kind)
}

func (op *operation) isLike(other *operation) bool {
	return op.amount == other.amount && op.detail == other.detail && op.flag == other.flag && op.limit == other.limit
}
