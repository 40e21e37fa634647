package llm

import "slices"

const (
	removerBytes = 4 << 10
	maxHeldBytes = 16 << 10 // a usage chunk is under 1 KB; a longer event than this is passed on
)

// A remover takes out of a stream the usage chunk that mete asked for. It holds back only the start of
// an event that may be that chunk, which a client could not use yet: up to its first choice, or its end.
type remover struct {
	meter *Meter
	buf   []byte // buf[sent:ready] can be passed on, and buf[ready:] is held
	sent  int
	ready int
	err   error // from the upstream, for when buf is empty

	passing     bool // some of the open event has been passed on, so the rest must be
	removed     bool
	justRemoved bool // by the last step, so a line feed may be left of it
}

func (r *remover) read(p []byte) (int, error) {
	for r.sent == r.ready && r.err == nil && len(p) > 0 {
		r.fill()
	}
	n := copy(p, r.buf[r.sent:r.ready])
	r.sent += n
	if r.sent < r.ready {
		return n, nil
	}
	return n, r.err
}

// fill reads from the upstream once.
func (r *remover) fill() {
	r.makeRoom()
	held := len(r.buf)
	n, err := r.meter.body.Read(r.buf[held:cap(r.buf)])
	r.buf = r.buf[:held+n]
	r.err = err

	r.meter.mu.Lock()
	defer r.meter.mu.Unlock()
	r.sift(held)
	if len(r.buf)-r.ready == maxHeldBytes {
		r.passing = true
		r.ready = len(r.buf)
	}
	if err == nil {
		return
	}
	if r.meter.events.open && r.isUsageChunk() { // it lacks only its blank line
		r.buf = r.buf[:r.ready]
	}
	r.ready = len(r.buf)
}

// makeRoom drops what was sent, and grows the buffer if what is held fills it.
func (r *remover) makeRoom() {
	r.buf = slices.Delete(r.buf, 0, r.ready)
	r.sent = 0
	r.ready = 0
	if len(r.buf) == cap(r.buf) {
		size := max(2*cap(r.buf), removerBytes)
		r.buf = append(make([]byte, 0, size), r.buf...)
	}
}

// sift meters the bytes from an index on, and decides which of them can be passed on.
func (r *remover) sift(at int) {
	for at < len(r.buf) {
		n, step := r.meter.next(r.buf[at:])
		at += n
		endsChunk := step == endOfEvent && r.isUsageChunk()
		remove := endsChunk || step == restOfCRLF && r.justRemoved
		r.justRemoved = endsChunk
		switch {
		case remove:
			r.buf = slices.Delete(r.buf, r.ready, at)
			r.removed = true
			at = r.ready
		case !r.meter.events.open || !r.mayBeUsageChunk():
			r.ready = at
			r.passing = r.meter.events.open
		}
	}
}

func (r *remover) mayBeUsageChunk() bool {
	return !r.removed && !r.passing && !r.meter.scanner.current.hasPayload
}

func (r *remover) isUsageChunk() bool {
	return r.mayBeUsageChunk() && r.meter.scanner.current.onlyUsage()
}
