package failover_test

import (
	"bytes"
	"encoding"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/mete/mete"
)

// FuzzRestoreUnsent checks that any text is taken on or refused with a known cause,
// and that what is taken on can be handed over again and written back.
func FuzzRestoreUnsent(f *testing.F) {
	const format = `{"format":1,"usage":[{"key":%[1]q,"limit":%[2]q,"units":3,"until":%[3]q}],` +
		`"bans":[{"key":%[1]q,"until":%[3]q}]}`
	key := binaryText(f, mete.NewKey("k"))
	for _, limit := range []mete.Limit{
		mete.FixedWindow(10, time.Hour), mete.SlidingLog(10, time.Hour), mete.SlidingWindow(10, time.Hour),
		mete.TokenBucket(24, day), mete.LeakyBucket(10, time.Hour), mete.Concurrency(10),
	} {
		f.Add(fmt.Appendf(nil, format, key, binaryText(f, limit), "2000-01-01T01:00:00Z"))
		f.Add(fmt.Appendf(nil, format, key, binaryText(f, limit), "9999-01-01T00:00:00Z"))
	}
	f.Add([]byte(`{"format":2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		// With a wrong checksum, nothing would reach the parser.
		sum := crc32.Checksum(text, crc32.MakeTable(crc32.Castagnoli))
		saved := binary.BigEndian.AppendUint32(bytes.Clone(text), sum)
		withRig(t, func(r *rig) {
			r.remote.Down.Store(true)
			err := r.node.RestoreUnsent(bytes.NewReader(saved))
			if err != nil && !errors.Is(err, mete.ErrDamaged) && !errors.Is(err, errors.ErrUnsupported) {
				r.Fatalf("refused with no known cause: %v", err)
			}
			var again bytes.Buffer
			want(r, "saving again", r.node.SaveUnsent(&again), nil)
			want(r, "restoring again", r.other.RestoreUnsent(&again), nil)
			r.recover()
			again.Reset()
			want(r, "saving at last", r.other.SaveUnsent(&again), nil)
			want(r, "left unsent", again.String(), "")
		})
	})
}

func binaryText(f *testing.F, v encoding.BinaryAppender) string {
	b, err := v.AppendBinary(nil)
	if err != nil {
		f.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(b)
}
