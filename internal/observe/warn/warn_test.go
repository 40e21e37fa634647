package warn

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachMessageIsLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(slog.New(slog.NewTextHandler(&out, nil)))
		for range 61 {
			log.Warn("flood", "x")
			time.Sleep(time.Second)
		}
		log.Warn("other", "y")
		if strings.Count(out.String(), "flood") != 2 || !strings.Contains(out.String(), "msg=other cause=y") {
			t.Errorf("the log is %s", &out)
		}
	})
}
