package table

import (
	"encoding/binary"
	"errors"
	"hash/maphash"
	"math"
	"strings"
)

const chunkSize = 1 << 20

// An index is a hash table with linear probing. Its rows are packed into long
// strings, so the collector has one pointer to follow for each megabyte.
type index struct {
	hashed bool // its keys are SHA-256 sums
	rows   int
	seed   maphash.Seed
	slots  []slot
	chunks []string

	last   strings.Builder // the chunk that is being filled
	buffer []byte          // the record that is being packed
}

type slot struct {
	tag   uint32 // part of the key's hash, or 0 in a free slot
	place uint32 // of the record: its chunk times chunkSize, plus its offset
}

// A record begins with a row: its key, its line in the file, and its cells. Numbers
// are uvarints, and a text follows its length. The rest of the chunk comes after.
type record string

// newIndex returns an index with room for so many rows.
func newIndex(rows int) *index {
	return &index{seed: maphash.MakeSeed(), slots: make([]slot, rows+rows/2+2), chunks: []string{""}}
}

// find returns the record of a key, from after the key.
func (x *index) find(key string) (record, bool) {
	_, _, found := x.probe(key)
	return found, found != ""
}

// probe returns a key's record from after the key or, failing that, the slot and tag to give it.
func (x *index) probe(key string) (free *slot, tag uint32, found record) {
	hash := maphash.String(x.seed, key)
	tag = uint32(hash>>32) | 1
	for i := int(hash % uint64(len(x.slots))); ; i++ {
		if i == len(x.slots) {
			i = 0
		}
		s := &x.slots[i]
		if s.tag == 0 {
			return s, tag, ""
		}
		if s.tag != tag {
			continue
		}
		stored, rest := x.recordAt(s.place).text()
		if stored == key {
			return nil, tag, rest
		}
	}
}

func (x *index) recordAt(place uint32) record {
	return record(x.chunks[place/chunkSize][place%chunkSize:])
}

// add stores a row. If the key is there already, it returns that row's line instead.
func (x *index) add(key string, line int, cells []string) (earlier int, err error) {
	if x.rows+1 == len(x.slots) {
		return 0, errChanged // it has more rows than were counted
	}
	free, tag, found := x.probe(key)
	if found != "" {
		earlier, _ = found.number()
		return earlier, nil
	}
	x.buffer = appendText(x.buffer[:0], key)
	x.buffer = binary.AppendUvarint(x.buffer, uint64(line))
	for _, cell := range cells {
		x.buffer = appendText(x.buffer, cell)
	}
	place := x.store(x.buffer)
	if place > math.MaxUint32 {
		return 0, errors.New("the table would take more than 4 GiB")
	}
	*free = slot{tag: tag, place: uint32(place)}
	x.rows++
	return 0, nil
}

// store copies a record to the last chunk, or to a new one, and returns its place.
func (x *index) store(packed []byte) uint64 {
	if x.last.Len()+len(packed) > chunkSize {
		x.last.Reset()
		x.last.Grow(chunkSize)
		x.chunks = append(x.chunks, "")
	}
	chunk := len(x.chunks) - 1
	place := uint64(chunk)*chunkSize + uint64(x.last.Len())
	x.last.Write(packed)
	x.chunks[chunk] = x.last.String()
	return place
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

func (r record) number() (int, record) {
	n, size := binary.Uvarint([]byte(r[:min(len(r), binary.MaxVarintLen64)]))
	return int(n), r[size:]
}

func (r record) text() (string, record) {
	length, rest := r.number()
	return string(rest[:length]), rest[length:]
}

// appendCells appends the cells of a record that find returned.
func (r record) appendCells(row []string, count int) []string {
	_, rest := r.number()
	for range count {
		var cell string
		cell, rest = rest.text()
		row = append(row, cell)
	}
	return row
}
