package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/failover"
)

var (
	errCorrupt = fmt.Errorf("%w: it holds state that mete did not write, until it expires or is reset",
		failover.ErrOneKey)
	errClocks = fmt.Errorf("%w: the clocks here and in Redis are over a day apart, so its calendar window is unknown",
		failover.ErrOneKey)
	errReply = errors.New("the reply is not the script's")
)

// decode gives each call its part of the reply, which wire.go describes, and
// returns the time of the batch.
func decode(calls []*call, reply []byte) (now int64, err error) {
	if len(reply) < doubleBytes {
		return 0, errReply
	}
	r := replyReader{rest: reply}
	now = r.number()
	for _, c := range calls {
		for i := range c.operations {
			op := &c.operations[i]
			extra := r.extra()
			if len(r.rest) < answerBytes {
				return 0, errReply
			}
			d, fault := r.decision()
			d.Limit = op.limit.Count()
			c.late = c.late || d.Outcome == answerLate
			c.granted += extra
			d.Shadow = op.shadow
			if fault != nil && !op.shadow {
				c.err = fault
			}
			c.decisions = append(c.decisions, d)
		}
	}
	return now, nil
}

// replyReader reads a reply from front to back.
type replyReader struct{ rest []byte }

// extra reads the units that were charged beyond the cost, if the reply has any here.
func (r *replyReader) extra() int64 {
	if len(r.rest) <= answerBytes || r.rest[0] != answerExtra {
		return 0
	}
	r.rest = r.rest[1:]
	return r.number()
}

// decision reads one answer. The error says why its key could not be decided.
func (r *replyReader) decision() (mete.Decision, error) {
	outcome := r.rest[0]
	r.rest = r.rest[1:]

	var d mete.Decision
	d.Outcome = mete.Outcome(outcome &^ (answerBanned | answerConflict | answerUnrecorded))
	d.Banned = outcome&answerBanned != 0
	d.Conflict = outcome&answerConflict != 0
	d.Unrecorded = outcome&answerUnrecorded != 0
	d.Remaining = r.number()
	d.Used = r.number()
	d.Granted = r.number()
	wait := r.span()
	d.MoreAfter = r.span()
	d.ResetAfter = r.span()
	d.Receipt = r.number()

	switch d.Outcome {
	case answerNeverForHeadroom:
		d.Outcome, d.Reason = mete.Never, mete.ForHeadroom
	case answerLimitedForHeadroom:
		d.Outcome, d.Reason = mete.Limited, mete.ForHeadroom
	case answerLimitedForFairness:
		d.Outcome, d.Reason = mete.Limited, mete.ForFairness
	}
	switch d.Outcome {
	case mete.Allowed:
		d.Delay = wait
	case mete.Limited:
		d.RetryAfter = wait
	case mete.Unavailable:
		return d, errCorrupt
	case answerNoRoom:
		d.Outcome = mete.Unavailable
		return d, errFull
	case answerClocksDiffer:
		d.Outcome = mete.Unavailable
		return d, errClocks
	}
	return d, nil
}

func (r *replyReader) number() int64 {
	bits := binary.LittleEndian.Uint64(r.rest)
	r.rest = r.rest[doubleBytes:]
	return int64(math.Float64frombits(bits))
}

func (r *replyReader) span() time.Duration { return time.Duration(r.number()) * time.Microsecond }
