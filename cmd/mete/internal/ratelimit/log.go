package ratelimit

import (
	"log/slog"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/node"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
)

func logStyle(s *settings.Settings) node.LogStyle {
	var style node.LogStyle
	style.Level = s.LogLevel
	if strings.EqualFold(s.LogFormat, "json") {
		style.JSON = true
		style.ReplaceAttr = renameForCollectors
	}
	return style
}

// renameForCollectors gives a JSON line the fields that envoyproxy/ratelimit's have.
func renameForCollectors(_ []string, a slog.Attr) slog.Attr {
	switch a.Key {
	case slog.TimeKey:
		a.Key = "@timestamp"
	case slog.MessageKey:
		a.Key = "@message"
	case slog.LevelKey:
		level := strings.ToLower(a.Value.String())
		a.Value = slog.StringValue(strings.Replace(level, "warn", "warning", 1))
	}
	return a
}
