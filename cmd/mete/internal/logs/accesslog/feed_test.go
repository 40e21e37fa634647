package accesslog

import (
	"strings"
	"testing"
	"testing/synctest"
)

func TestALogIsReadOnlySoFarAhead(t *testing.T) {
	log := strings.NewReader(strings.Repeat(combined+"\n", 50_000))
	synctest.Test(t, func(t *testing.T) {
		for range open(t, Options{Window: 1}, Log{Reader: log}).All() {
			synctest.Wait()
			break
		}
	})
	const most = (sharedAhead + 3) * readSize
	if read := int(log.Size()) - log.Len(); read <= 2*readSize || read > most {
		t.Errorf("%d bytes were read for one request; want several chunks, and at most %d", read, most)
	}
}
