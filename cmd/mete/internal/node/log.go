package node

import (
	"io"
	"log/slog"
)

// LogStyle is how a node logs. The zero value is text, from level Info up.
type LogStyle struct {
	JSON bool
	slog.HandlerOptions
}

func (s LogStyle) handler(to io.Writer) slog.Handler {
	if s.JSON {
		return slog.NewJSONHandler(to, &s.HandlerOptions)
	}
	return slog.NewTextHandler(to, &s.HandlerOptions)
}
