package loss_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/mete/mete/internal/observe/loss"
)

func TestEveryLossIsCountedAndEachCauseIsLoggedOnce(t *testing.T) {
	var out strings.Builder
	lost := loss.New(slog.New(slog.NewTextHandler(&out, nil)))
	for _, cause := range loss.Causes {
		for _, units := range []int64{0, -5, 40, 2} {
			lost.Add(cause, units, errors.New("no route"))
		}
		if got := lost.Units(cause); got != 42 {
			t.Errorf("%v: got %d units, want 42", cause, got)
		}
	}
	log := out.String()
	if n := len(loss.Causes); strings.Count(log, "no route (units: 40)") != n || strings.Count(log, "\n") != n {
		t.Errorf("want a line for each cause, got:\n%s", log)
	}
}
