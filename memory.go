package mete

import (
	"context"
	"slices"
	"sync"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// Memory is the [Store] and [Bookkeeper] of one process. It is safe for concurrent use, and
// needs no closing. Its calls never block, so they ignore their contexts.
type Memory struct {
	table    *states
	clock    clock
	maxBytes int64
	// overflowHolds is the rooms whose shared budgets may have holds.
	overflowHolds *roomSet
	books         *books
}

// NewMemory returns an empty store.
func NewMemory(opts ...Option) (*Memory, error) {
	c, err := configure(opts)
	if err != nil {
		return nil, err
	}
	clock := newClock(c.now)
	m := &Memory{table: newStates(c.maxMemory), clock: clock, maxBytes: c.maxMemory}
	m.overflowHolds = new(roomSet)
	m.books = newBooks()
	if c.now == nil {
		m.table.SweepInBackground(clock.now)
	}
	return m, nil
}

// A Pair is a charge and the place for its decision.
type Pair struct {
	Charge   *Charge
	Decision *Decision
}

// request is the charges of one take, in either of the forms that callers have.
type request struct {
	charges   []Charge
	decisions []Decision
	pairs     []Pair // in place of the two above
}

func (r *request) len() int { return len(r.charges) + len(r.pairs) }

func (r *request) charge(i int) *Charge {
	if r.pairs != nil {
		return r.pairs[i].Charge
	}
	return &r.charges[i]
}

func (r *request) decision(i int) *Decision {
	if r.pairs != nil {
		return r.pairs[i].Decision
	}
	return &r.decisions[i]
}

const (
	// few is how many charges can be decided on the stack. More borrow a scratch.
	few = 6
	// A charge touches the shards of its state, its hold, and its ban or its tenant.
	shardsPerCharge = 3
)

type scratch struct {
	cells  []cell
	stakes []stake
	shards []int
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

// Take implements [Store].
func (m *Memory) Take(_ context.Context, charges []Charge, decisions []Decision) error {
	return m.take(&request{charges: charges, decisions: decisions})
}

// TakePairs is [Memory.Take] for charges that are not in one slice.
func (m *Memory) TakePairs(pairs []Pair) error { return m.take(&request{pairs: pairs}) }

func (m *Memory) take(r *request) error {
	if err := r.check(); err != nil {
		return err
	}
	if err := m.takeOnce(r); err != nil {
		return m.takeWhenFull(r)
	}
	return nil
}

// takeOnce returns ErrFull if any charge but a shadow found no room.
func (m *Memory) takeOnce(r *request) error {
	switch {
	case r.len() != 1 || r.charge(0).hasRecords():
		return m.takeAll(r)
	case r.charge(0).Yields():
		return m.takeOneFairly(r.charge(0), r.decision(0))
	}
	return m.takeOne(r.charge(0), r.decision(0))
}

// takeOne is takeAll for the commonest request: one charge, to one shard.
func (m *Memory) takeOne(c *Charge, d *Decision) error {
	now := m.clock.now()
	var cell cell
	m.locate(&cell.spot, c.Key.under(&c.Limit))
	cell.shard.Lock()
	now = cell.shard.Clamp(now)
	m.judge(c, &cell, d, now)
	m.conclude(c, &cell, d, d.Outcome, now)
	cell.shard.Unlock()
	if c.Shadow {
		return nil
	}
	return causeOf(d.Outcome)
}

func (m *Memory) takeAll(r *request) error {
	switch {
	case r.len() > few:
		return m.takeMany(r)
	case r.yields():
		return m.takeIn(make([]cell, few), make([]stake, few), make([]int, 0, shardsPerCharge*few), r)
	}
	return m.takeIn(make([]cell, few), nil, make([]int, 0, shardsPerCharge*few), r)
}

func (m *Memory) takeMany(r *request) error {
	n := r.len()
	room := scratches.Get().(*scratch)
	defer scratches.Put(room)
	if len(room.cells) < n {
		room.cells = make([]cell, n)
		room.stakes = make([]stake, n)
		room.shards = make([]int, 0, shardsPerCharge*n)
	}
	defer clear(room.cells[:n])
	if !r.yields() {
		return m.takeIn(room.cells, nil, room.shards, r)
	}
	defer clear(room.stakes[:n])
	return m.takeIn(room.cells, room.stakes, room.shards, r)
}

// takeIn is given a blank cell for each charge, as many stakes if any yields, and room
// to list their shards.
func (m *Memory) takeIn(cells []cell, stakes []stake, shards []int, r *request) error {
	for i := range r.len() {
		c := r.charge(i)
		shards = m.place(shards, &cells[i], c.Key, &c.Limit, c.Holder, c.Ban > 0)
		if stakes != nil && c.Yields() {
			shards = m.placeTenant(shards, &stakes[i].tenant, c.Key, &c.Limit, c.Tenant)
		}
	}
	shards, now := m.lock(shards)
	defer m.unlock(shards)

	outcome := Allowed
	var full error
	for i := range r.len() {
		c, d := r.charge(i), r.decision(i)
		if i > 0 && r.accompaniesKnownKey(cells, i) {
			cells[i].need = table.KnownKey
		}
		if stakes != nil && c.Yields() {
			m.judgeFairly(c, &cells[i], &stakes[i], d, now)
		} else {
			m.judge(c, &cells[i], d, now)
		}
		if !c.Shadow {
			outcome = max(outcome, d.Outcome)
		}
		if !c.Shadow && d.Outcome == Unavailable {
			full = ErrFull
		}
	}
	for i := range r.len() {
		c, d := r.charge(i), r.decision(i)
		if stakes != nil && c.Yields() {
			m.concludeFairly(c, &cells[i], &stakes[i], d, outcome, now)
		} else {
			m.conclude(c, &cells[i], d, outcome, now)
		}
	}
	return full
}

// accompaniesKnownKey reports whether the i-th charge is a hold of 0 that goes with
// an earlier charge to a key that has state, as the tally of a rule's ban does.
func (r *request) accompaniesKnownKey(cells []cell, i int) bool {
	c := r.charge(i)
	if c.Cost > 0 || c.Hold == 0 {
		return false
	}
	for j := range i {
		earlier := r.charge(j)
		sameSubject := earlier.Room == c.Room && earlier.Key.subject == c.Key.subject
		if sameSubject && cells[j].stored && !earlier.overflowed {
			return true
		}
	}
	return false
}

func causeOf(o Outcome) error {
	if o == Unavailable {
		return ErrFull
	}
	return nil
}

// judge loads the cell, and gives the charge its own limit's verdict.
func (m *Memory) judge(c *Charge, cell *cell, d *Decision, now int64) {
	l := &c.Limit.spec
	cell.payFrom(c)
	m.advance(cell, l, now)
	if c.Postpaid {
		d.judge(l, &cell.State, 1, NoDelay)
	} else {
		d.judge(l, &cell.State, c.Cost, c.MaxDelay)
	}
	d.Shadow = c.Shadow
	mayGrow := m.mayGrow(c)
	if c.Ban > 0 {
		earnsBan := c.StartsBan && d.Outcome == Limited
		if earnsBan && mayGrow && cell.banLeft(now) == 0 && cell.mayBan(now) {
			cell.startBan(c.Ban, now)
		}
		if left := cell.banLeft(now); left > 0 {
			d.ban(left)
		}
	}
	if d.Outcome != Allowed && !owes(c, d) {
		return
	}
	hasRoom := cell.reserveFor(c, mayGrow, now)
	if !hasRoom {
		*d = FailRefuse.Decide(c)
	}
}

// mayGrow keeps half of the memory budget from shadows, for the limits that are enforced.
func (m *Memory) mayGrow(c *Charge) bool { return !c.Shadow || !m.table.HalfFull() }

// owes reports whether the charge is made even if it is refused. A limit of 0 keeps no count.
func owes(c *Charge, d *Decision) bool { return c.Owed() && d.Outcome != Never }

// conclude charges the cell if the request's outcome lets it, and finishes d.
func (m *Memory) conclude(c *Charge, cell *cell, d *Decision, outcome Outcome, now int64) {
	if d.Outcome == Unavailable {
		return
	}
	admitted := outcome == Allowed && d.Outcome == Allowed && !c.Peek
	made := admitted || owes(c, d)
	if made {
		m.charge(c, cell, d, now)
	}
	if c.Label.Book != "" && !cell.recorded {
		m.recordCharge(c, cell, d, made, now)
	}
	d.report(&c.Limit.spec, &cell.State)
	if d.Outcome == Limited && c.Owed() {
		d.RetryAfter = d.MoreAfter
	}
	if d.Banned {
		d.ban(cell.banLeft(now))
	}
}

func (m *Memory) charge(c *Charge, cell *cell, d *Decision, now int64) {
	l := &c.Limit.spec
	if c.Hold > 0 {
		h := l.Keep(&cell.State, c.Cost, m.holdSpan(cell.room, c.Hold, c.HasGrace))
		cell.saveHold(h, now)
		d.Receipt = h.Receipt
	} else if c.Cost > 0 {
		d.Receipt = l.Charge(&cell.State, c.Cost)
	}
	if c.Cost > 0 {
		cell.save(now)
	}
}

// allow is take for one unit and a yes or no, under the shard's lock.
func (m *Memory) allow(shard *shard, hash table.Hash, l *algo.Limit, now int64) bool {
	cell := cell{spot: spot{shard, hash}}
	m.advance(&cell, l, now)
	if !l.Passes(&cell.State) || !cell.reserve(l, now) {
		return false
	}
	l.Charge(&cell.State, 1)
	cell.save(now)
	return true
}

// Sweep gives back the memory of expired keys, which changes no decision. On
// the real clock it happens by itself.
func (m *Memory) Sweep() { m.table.Sweep(m.clock.now()) }

// Bytes returns how much of the memory budget is in use.
func (m *Memory) Bytes() int64 { return m.table.Bytes() }

// MaxBytes returns the memory budget; see [WithMaxMemory].
func (m *Memory) MaxBytes() int64 { return m.maxBytes }

// place points the cell at the key's state, and at its hold and ban if it has
// them. It appends their shards' numbers.
func (m *Memory) place(shards []int, c *cell, key Key, l *Limit, holder Key, ban bool) []int {
	shards = append(shards, m.locate(&c.spot, key.under(l)))
	if holder != (Key{}) {
		shards = append(shards, m.locate(&c.hold, key.under(l).Held(holder)))
	}
	if ban {
		shards = append(shards, m.locate(&c.ban, key.Ban()))
	}
	return shards
}

func (m *Memory) locate(s *spot, key Key) int {
	s.hash = m.table.Hash(key.id())
	index := m.table.Index(s.hash)
	s.shard = m.table.Shard(index)
	return index
}

func (m *Memory) spotOf(hash table.Hash) spot { return spot{m.table.Shard(m.table.Index(hash)), hash} }

// lock locks each of the shards once, and returns them and the time.
func (m *Memory) lock(shards []int) ([]int, int64) {
	now := m.clock.now()
	if len(shards) > 1 {
		slices.Sort(shards)
		shards = slices.Compact(shards)
	}
	for _, i := range shards {
		s := m.table.Shard(i)
		s.Lock()
		now = s.Clamp(now)
	}
	// The shards that were locked first must not stay behind the latest.
	for _, i := range shards[:max(len(shards)-1, 0)] {
		m.table.Shard(i).Clamp(now)
	}
	return shards, now
}

func (m *Memory) unlock(shards []int) {
	for _, i := range shards {
		m.table.Shard(i).Unlock()
	}
}

func (m *Memory) advance(c *cell, l *algo.Limit, now int64) {
	c.load(l)
	if c.recorded && c.Expiry <= now {
		c.closeRecord(now)
	}
	l.Advance(&c.State, now, m.clock.start)
}
