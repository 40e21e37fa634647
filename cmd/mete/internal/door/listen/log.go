package listen

import (
	"log"
	"log/slog"
	"strings"

	"github.com/mete/mete/internal/observe/warn"
)

// errorLog takes net/http's messages. Anyone who can connect can fail a TLS
// handshake, as each TCP probe does, so those must not fill the log.
type errorLog struct {
	log        *slog.Logger
	handshakes *warn.Log
}

func newErrorLog(to *slog.Logger) *log.Logger { return log.New(errorLog{to, warn.New(to)}, "", 0) }

func (e errorLog) Write(line []byte) (int, error) {
	text := strings.TrimSpace(string(line))
	if !strings.HasPrefix(text, "http: TLS handshake error") {
		e.log.Error(text)
	} else if !strings.HasSuffix(text, ": EOF") {
		e.handshakes.Warn("a TLS handshake failed", text)
	}
	return len(line), nil
}
