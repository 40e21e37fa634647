package mete

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/mete/mete/internal/count/sheet"
	"github.com/mete/mete/internal/count/table"
)

// ErrDamaged is wrapped by [Memory.Restore]'s error when the input is cut
// short, altered, or no snapshot at all.
var ErrDamaged = errors.New("the saved state is damaged")

// The format is laid out in docs/reference/state.md.
const (
	snapshotMagic   = "metestat"
	snapshotVersion = 2
	// plainVersion is written while there is no record or grant, so that a release
	// from before those can still be gone back to.
	plainVersion = 1

	lengthBytes = 8
	timeBytes   = 8
	sumBytes    = 4
	idBytes     = 12
	// Parts of the table share a block, until it has this size.
	blockBytes = 64 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Save writes a snapshot of all live state: usage, bans, holds, slots, grants and records.
// Decisions go on meanwhile, and never wait for w. Each key is saved as it was
// at some moment during the call. Keys made by [NewLocalKey] mean nothing to
// the process that restores them.
//
// Each write to w ends in 12 bytes that depend on the time. The rest repeats
// from call to call, for as long as no state changes, expires or is swept.
func (m *Memory) Save(w io.Writer) error {
	now := m.clock.now()
	version := uint32(plainVersion)
	if m.books.used.Load() {
		version = snapshotVersion
	}
	header := binary.BigEndian.AppendUint32([]byte(snapshotMagic), version)
	out := blockWriter{w: w, buf: append(header, make([]byte, lengthBytes)...), start: len(header), time: now}
	if err := out.flush(); err != nil {
		return err
	}
	var count uint64
	var states statesByRoom
	for part := range m.table.Parts() {
		seen := m.table.Each(part, now,
			func(id table.ID, room table.Room, s *table.Slot[narrow]) {
				b := states.begin(room, id)
				*b = head(s).Append(*b)
			},
			func(id table.ID, room table.Room, s *table.Slot[wide]) {
				b := states.begin(room, id)
				if s.Value.sheet != nil {
					*b = s.Value.sheet.Append(*b, s.Expiry)
				} else {
					*b = s.Value.Append(*b)
				}
			})
		out.time = max(out.time, seen)
		if states.size() >= blockBytes {
			count += states.moveTo(&out.buf)
			if err := out.flush(); err != nil {
				return err
			}
		}
	}
	count += states.moveTo(&out.buf)
	if len(out.buf) > lengthBytes {
		if err := out.flush(); err != nil {
			return err
		}
	}
	out.buf = binary.BigEndian.AppendUint64(out.buf, count)
	return out.flush()
}

// Restore reads a snapshot that [Memory.Save] wrote. Call it before the store
// is used, since saved state replaces a key's own.
//
// The time since the save counts as elapsed. If the clock is now before the
// save, state moves back with it and keeps its usage. All live state is
// restored. If it needs more than the memory budget, no new key is taken until
// enough has expired.
//
// If the error wraps [ErrDamaged], the intact parts that could be found have
// been restored. A later version's snapshot gives [errors.ErrUnsupported].
func (m *Memory) Restore(r io.Reader) error {
	in := blockReader{r: r}
	saved, err := in.header()
	if err != nil {
		return err
	}
	if in.version > plainVersion {
		m.books.used.Store(true)
	}
	now := m.clock.now()
	defer m.table.Trim(now)
	shift := min(now-saved, 0)
	var count uint64
	var skipped error
	for {
		block, err := in.next()
		switch {
		case errors.Is(err, errChecksum):
			skipped = err // the next block may be whole
		case err != nil:
			return err
		case len(block) == 8: // too short for a state, so the closing count
			if skipped == nil && binary.BigEndian.Uint64(block) != count {
				return damaged("states are missing or repeated")
			}
			return skipped
		default:
			// State charged during the save may be ahead of the clock even after
			// the shift. Its shard's time then stands still until it is reached.
			n, err := m.restoreBlock(block, shift, max(now, in.time+shift))
			if err != nil {
				return err
			}
			count += n
		}
	}
}

func (m *Memory) restoreBlock(block []byte, shift, now int64) (count uint64, err error) {
	var room table.Room
	for ; len(block) > 0; count++ {
		if len(block) < idBytes {
			return count, errMalformed
		}
		id := table.ID{Hi: binary.BigEndian.Uint64(block), Lo: binary.BigEndian.Uint32(block[8:])}
		block = block[idBytes:]
		if sheet.Begins(block) {
			block, err = m.restoreSheet(block, id, room, now)
			if err != nil {
				return count, err
			}
			continue
		}
		c := cell{room: room}
		rest, ok := c.Decode(block)
		if !ok {
			return count, errMalformed
		}
		block = rest
		if c.Expiry == 0 && id.Lo == roomMark {
			room = table.Room(id.Hi)
			m.table.AddRoom(room)
			m.overflowHolds.add(Room(room))
			continue
		}
		c.Shift(shift)
		if c.Expiry > now {
			c.spot = m.spotOf(m.table.Hash(id))
			c.shard.Lock()
			at := c.shard.Clamp(now)
			if c.IsHead() {
				c.shard.Narrow.Double(at)
			} else {
				c.shard.Wide.Double(at)
			}
			c.save(at)
			c.shard.Unlock()
		}
	}
	return count, nil
}

// restoreSheet restores the sheet that b begins with, and returns the rest of b. Its
// periods are dates, and do not move with the clock.
func (m *Memory) restoreSheet(b []byte, id table.ID, room table.Room, now int64) ([]byte, error) {
	var saved sheet.Sheet
	expiry, rest, ok := saved.Decode(b)
	if !ok {
		return nil, errMalformed
	}
	if expiry <= now {
		return rest, nil
	}
	m.books.note(saved.Shape)
	c := cell{room: room, spot: m.spotOf(m.table.Hash(id).Twin())}
	c.shard.Lock()
	defer c.shard.Unlock()
	at := c.shard.Clamp(now)
	c.shard.Wide.Double(at)
	c.editSheet(expiry, at, func(s *sheet.Sheet) { *s = saved })
	return rest, nil
}

func damaged(why string) error { return fmt.Errorf("%w: %s", ErrDamaged, why) }

var (
	errMalformed = damaged("a state is malformed")
	errChecksum  = damaged("a checksum is wrong")
	errCutShort  = damaged("it is cut short")
)

// blockWriter frames what is appended to buf with a length, a time and a checksum.
type blockWriter struct {
	w     io.Writer
	buf   []byte
	start int   // where the room for the length is
	time  int64 // no state written so far was changed after it
}

func (b *blockWriter) flush() error {
	binary.BigEndian.PutUint64(b.buf[b.start:], uint64(len(b.buf)-b.start-lengthBytes))
	b.buf = binary.BigEndian.AppendUint64(b.buf, uint64(b.time))
	b.buf = binary.BigEndian.AppendUint32(b.buf, crc32.Checksum(b.buf, castagnoli))
	_, err := b.w.Write(b.buf)
	b.buf = b.buf[:lengthBytes]
	b.start = 0
	return err
}

// blockReader holds one block at a time.
type blockReader struct {
	r       io.Reader
	version uint32
	buf     bytes.Buffer
	time    int64
}

// header returns the time of the save. Its checksum covers the version, which
// tells a later version from a damaged one.
func (b *blockReader) header() (saved int64, err error) {
	prefix, err := b.read(uint64(len(snapshotMagic)) + 4)
	if err != nil {
		return 0, err
	}
	if !bytes.HasPrefix(prefix, []byte(snapshotMagic)) {
		return 0, damaged("it does not begin as a snapshot does")
	}
	b.version = binary.BigEndian.Uint32(prefix[len(snapshotMagic):])
	block, err := b.block()
	switch {
	case err != nil:
		return 0, err
	case b.version > snapshotVersion:
		return 0, fmt.Errorf(
			"%w: the saved state has format %d, from a later version of mete; this one reads format %d",
			errors.ErrUnsupported, b.version, snapshotVersion)
	case len(block) != 0 || b.time < 0:
		return 0, damaged("the header is malformed")
	}
	return b.time, nil
}

func (b *blockReader) next() ([]byte, error) {
	b.buf.Reset()
	return b.block()
}

// block reads a block, whose checksum also covers what buf holds already.
func (b *blockReader) block() ([]byte, error) {
	length, err := b.read(lengthBytes)
	if err != nil {
		return nil, err
	}
	n := min(binary.BigEndian.Uint64(length), math.MaxInt64/2)
	block, err := b.read(n + timeBytes + sumBytes)
	if err != nil {
		return nil, err
	}
	covered := b.buf.Bytes()[:b.buf.Len()-sumBytes]
	if crc32.Checksum(covered, castagnoli) != binary.BigEndian.Uint32(block[n+timeBytes:]) {
		return nil, errChecksum
	}
	b.time = int64(binary.BigEndian.Uint64(block[n:]))
	return block[:n], nil
}

// read adds n bytes to buf, which grows with what arrives and not with n.
func (b *blockReader) read(n uint64) ([]byte, error) {
	from := b.buf.Len()
	_, err := io.CopyN(&b.buf, b.r, int64(n))
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return b.buf.Bytes()[from:], err
}
