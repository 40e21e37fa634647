package sheet

import (
	"bytes"
	"testing"
)

func FuzzDecodedSheetsSaveAgain(f *testing.F) {
	s := Sheet{Shape: 1<<63 | 5, Current: 30}
	s.Name("monthly", "acme")
	s.Include(10, 20, 15)
	s.Add(20, 7, 3)
	s.Include(20, 30, 25)
	s.AddGrant(GrantID{1, 2, 3})
	whole := s.Append(nil, 99)
	for end := range len(whole) + 1 {
		f.Add(whole[:end])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second Sheet
		expiry, _, ok := first.Decode(b)
		if isCutShort := len(b) < len(whole); bytes.HasPrefix(whole, b) && ok == isCutShort {
			t.Fatalf("%d bytes of %d: ok is %v", len(b), len(whole), ok)
		}
		if !ok {
			return
		}
		saved := first.Append(nil, expiry)
		expiry, rest, ok := second.Decode(saved)
		if !ok || len(rest) > 0 || !bytes.Equal(second.Append(nil, expiry), saved) {
			t.Fatalf("%+v came back as %+v", first, second)
		}
	})
}
