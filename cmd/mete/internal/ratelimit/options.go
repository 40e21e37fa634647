package ratelimit

import (
	"log/slog"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/xds"
)

func serviceOptions(d settings.Decisions, algorithm mete.Algorithm) service.Options {
	return service.Options{
		Algorithm:       algorithm,
		CalendarMonth:   d.CalendarMonth,
		MondayWeeks:     d.MondayWeeks,
		AllOrNothing:    d.AllOrNothing,
		Shadow:          d.Shadow,
		Quota:           d.Quota,
		ResponseHeaders: headerNames(d.ResponseHeaders),
		RequestHeaders:  headerNames(d.RequestHeaders),
		UnitHeaders:     d.PerUnitHeaders,
		Metadata:        d.DynamicMetadata,
	}
}

func headerNames(h settings.Headers) *service.HeaderNames {
	if !h.Enabled {
		return nil
	}
	return &service.HeaderNames{Limit: h.Limit, Remaining: h.Remaining, Reset: h.Reset}
}

func xdsOptions(x settings.XDS, log *slog.Logger) xds.Options {
	options := xds.Options{
		Address:      x.URL,
		NodeID:       x.NodeID,
		NodeMetadata: x.NodeMetadata,
		Headers:      x.Headers,
		MaxMessage:   int(x.MaxMessage),
		ConnectRetry: x.ConnectRetry,
		Backoff:      xds.Backoff{Initial: x.FirstBackoff, Max: x.MaxBackoff, Factor: x.BackoffFactor, Jitter: x.Jitter},
		Log:          log,
	}
	if x.UseTLS {
		options.TLS = &xds.TLS{CertFile: x.Cert, KeyFile: x.Key, CAFile: x.ServerCA, ServerName: x.ServerSAN}
	}
	return options
}
