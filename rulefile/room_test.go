package rulefile_test

import (
	"log/slog"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestAReloadThatWouldPassTheMemoryLimitIsNotTried(t *testing.T) {
	applied := 0
	apply := func(rules.Set) error {
		applied++
		return nil
	}
	reloader := rulefile.NewReloader(rulefile.Status{}, apply, slog.New(slog.DiscardHandler))
	large := []byte(dailyWith(strings.Repeat(dailyB+", ", 8000) + dailyB))

	before := debug.SetMemoryLimit(20 << 20)
	defer debug.SetMemoryLimit(before)
	err := reloader.Load(large, "")
	if err == nil || !strings.Contains(err.Error(), "GOMEMLIMIT") || applied != 0 {
		t.Errorf("got %v, and %d were applied", err, applied)
	}
	if err := reloader.Load([]byte(limitOf(1)), ""); err != nil {
		t.Errorf("small rules: %v", err)
	}
	debug.SetMemoryLimit(1 << 30)
	if err := reloader.Load(large, ""); err != nil {
		t.Errorf("with room: %v", err)
	}
}
