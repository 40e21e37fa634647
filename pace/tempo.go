package pace

import (
	"math/rand/v2"
	"time"
)

// tempo learns how fast to send to a host, whose limit may be shared with any
// number of clients that cannot be seen. It has no lock or clock.
//
// Requests are spaced by gap / (1 + the quota that remains). The gap is 0 until
// the server pushes back, grows each time that it does, and shrinks ever faster
// while it does not. Dividing by the quota makes all clients slow down together
// as it runs low, before any is refused, and speed up as it fills.
//
// The figures below were tuned on the crowds of TestCrowds.
type tempo struct {
	gap     time.Duration
	usual   time.Duration // the gap to go back to after a run of refusals
	streak  int64         // good answers since the last pushback
	calm    float64       // the seconds that the streak spans
	changed time.Time     // when the gap last changed
	slowed  int64         // requests up to this one went before it last grew

	sent    int64 // numbers the requests
	pending int
	last    time.Time // when the last one went
	jitter  float64   // scales the space after it

	heard   int64     // the newest request that was answered
	allowed int64     // the last request that the known quota covers
	expires time.Time // when that quota ends

	resume time.Time // the end of the pause
}

const (
	maxGap = time.Minute
	// patience is how long to wait for news of a quota that seems spent.
	patience = time.Second
	// alone is a streak so long that others are not competing for the quota.
	alone = 32
)

// next returns when the next request may go.
func (t *tempo) next() time.Time {
	room := max(t.allowed-t.sent, 0)
	at := t.last.Add(scale(t.gap, t.jitter/float64(room+1)))
	if room == 0 && t.pending > 0 {
		at = later(at, earlier(t.last.Add(patience), t.expires))
	}
	return later(at, t.resume)
}

// flight is a request on its way.
type flight struct {
	n      int64
	heard  int64 // requests after this one may reach the server later than n
	sentAt time.Time
}

// send counts a request.
func (t *tempo) send(now time.Time) flight {
	// What was learnt fades in the time that no caller wanted.
	idle := now.Sub(t.next()).Seconds() / 10
	t.gap = scale(t.gap, 1/(1+idle*idle))
	t.sent++
	t.pending++
	t.last = now
	t.jitter = 0.5 + rand.Float64()
	return flight{n: t.sent, heard: t.heard, sentAt: now}
}

// learn takes in the answer to a request. No pause lasts longer than maxWait.
func (t *tempo) learn(f flight, now time.Time, a advice, maxWait time.Duration) {
	if f.n > t.heard {
		t.heard = f.n
		t.allowed = f.heard + 1 + a.quota.remaining
		t.expires = f.sentAt.Add(a.quota.window)
	}
	switch {
	case f.n <= t.slowed: // it went at the old tempo, so it says nothing of the new
	case a.refused || a.pause > 0:
		t.slowDown(a, min(maxGap, maxWait/2))
		t.streak = 0
		t.calm = 0
		t.changed = now
		t.slowed = t.sent
	case !a.retry:
		t.speedUp(now)
	}
	if a.pause > 0 {
		t.pause(now, a.pause, maxWait)
	}
}

// pause sends nothing for so long, up to maxWait.
func (t *tempo) pause(now time.Time, pause, maxWait time.Duration) {
	pause = min(pause, maxWait)
	// Clients that were all told the same time must not all come back at it.
	spread := upTo(min(t.gap, maxWait-pause) / 2)
	t.resume = later(t.resume, now.Add(pause+spread))
	// Then one request goes first, to find out how things stand.
	t.heard = t.sent
	t.allowed = t.sent
	t.expires = t.resume.Add(maxWait)
	t.jitter = 0
}

func (t *tempo) slowDown(a advice, most time.Duration) {
	// The fewer requests got through, the more clients there must be.
	least := min(max(a.pause, 100*time.Millisecond), time.Second) / time.Duration(t.streak+1)
	if a.quota.known {
		least *= 4 // a few units remain, most of the time
	}
	switch {
	case a.refused:
		t.gap = min(max(2*t.gap, least), most)
	case t.streak < alone:
		t.gap = min(max(t.gap*3/2, least), most)
	}
	inRunOfRefusals := a.refused && t.streak == 0 && t.usual != 0
	if !inRunOfRefusals {
		t.usual = t.gap
	}
}

// speedUp goes by time and not by answers, or the fastest client would gain the
// most and starve the rest.
func (t *tempo) speedUp(now time.Time) {
	if t.streak == 0 {
		t.gap = min(t.gap, 4*t.usual) // a long run of refusals was an outage, not a crowd
	}
	step := min(now.Sub(t.changed).Seconds(), 4)
	t.streak++
	t.calm += step
	t.changed = now
	t.gap = scale(t.gap, 1/(1+step*(t.calm+10)/500))
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
