package mete

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/table"
)

// roomMark ends the key of a saved state that only names the room of the states
// after it in its block. It is expired, so a reader that knows no rooms skips it.
const roomMark = 0

// statesByRoom gathers the states of one block of a snapshot.
type statesByRoom struct {
	rooms map[table.Room]*[]byte
	count uint64 // marks included
}

// begin starts a state, and returns the bytes to append the rest of it to.
func (s *statesByRoom) begin(room table.Room, id table.ID) *[]byte {
	if s.rooms == nil {
		s.rooms = map[table.Room]*[]byte{}
	}
	b := s.rooms[room]
	if b == nil {
		b = new([]byte)
		s.rooms[room] = b
	}
	if len(*b) == 0 && room != 0 {
		*b = algo.Head{}.Append(appendID(*b, table.ID{Hi: uint64(room), Lo: roomMark}))
		s.count++
	}
	*b = appendID(*b, id)
	s.count++
	return b
}

func appendID(b []byte, id table.ID) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(b, id.Hi), id.Lo)
}

func (s *statesByRoom) size() (bytes int) {
	for _, b := range s.rooms {
		bytes += len(*b)
	}
	return bytes
}

// moveTo appends the states to the block, and returns how many there were. Room 0
// has no mark, and so comes first.
func (s *statesByRoom) moveTo(block *[]byte) uint64 {
	for _, room := range slices.Sorted(maps.Keys(s.rooms)) {
		b := s.rooms[room]
		*block = append(*block, *b...)
		*b = (*b)[:0]
	}
	count := s.count
	s.count = 0
	return count
}
