package statefile

import (
	"errors"
	"hash/maphash"
	"io"

	"github.com/mete/mete"
)

// outline is the hash of each write of a snapshot. It shows whether state has
// changed, at no cost to decisions.
type outline []uint64

var (
	seed       = maphash.MakeSeed()
	errChanged = errors.New("the state has changed")
)

// timedBytes end each write, and depend on the time; see [mete.Memory.Save].
const timedBytes = 12

func hash(write []byte) uint64 { return maphash.Bytes(seed, write[:len(write)-timedBytes]) }

// record saves memory to w, and returns the outline of what it wrote.
func record(memory *mete.Memory, w io.Writer) (outline, error) {
	var o outline
	err := memory.Save(writerFunc(func(p []byte) (int, error) {
		o = append(o, hash(p))
		return w.Write(p)
	}))
	return o, err
}

// matches reports whether a save would write the same states. It stops
// at the first difference.
func (o outline) matches(memory *mete.Memory) bool {
	i := 0
	err := memory.Save(writerFunc(func(p []byte) (int, error) {
		if i == len(o) || o[i] != hash(p) {
			return 0, errChanged
		}
		i++
		return len(p), nil
	}))
	return err == nil && i == len(o)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }
