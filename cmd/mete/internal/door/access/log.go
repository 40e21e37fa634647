package access

import (
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/mete/mete/internal/observe/warn"
)

// refusals logs the calls that lack a token. The counts show what the sampling
// left out.
type refusals struct {
	warnings       *warn.Log
	wrong, missing atomic.Int64
}

// Logged returns the token for one door, whose refusals go to log.
func (t Token) Logged(log *slog.Logger, door string) Token {
	t.refusals = &refusals{warnings: warn.New(log.With("door", door))}
	return t
}

// LogRefusal notes a call from peer that sent a wrong token, or none. What was
// sent is never logged, since it may be another door's token.
func (t Token) LogRefusal(peer string, sent bool) {
	if t.refusals == nil {
		return
	}
	message, count := "refused a call with no token", &t.refusals.missing
	if sent {
		message, count = "refused a wrong token", &t.refusals.wrong
	}
	total := count.Add(1)
	t.refusals.warnings.Warn(message, fmt.Sprintf("from %s; %d since the start", peer, total))
}
