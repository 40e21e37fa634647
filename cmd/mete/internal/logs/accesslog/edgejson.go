package accesslog

import (
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/logs/jsonindex"
)

// envoyLayout has the names of Envoy Gateway's default, then those of Istio's JSON.
var envoyLayout = layout{
	fields: map[string][]string{
		"start":    {"start_time"},
		"duration": {"duration"},
		"client":   {"downstream_remote_address"},
		"method":   {"method"},
		"target":   {"x-envoy-origin-path", "path"},
		"host":     {":authority", "authority"},
		"status":   {"response_code"},
	},
	header: strings.ToLower,
	aliases: map[string]string{
		"user-agent": "user_agent", "x-forwarded-for": "x_forwarded_for", "x-request-id": "request_id",
	},
	unit: time.Millisecond,
}

// cloudflareLayout is the data set http_requests of Logpush and Logpull.
var cloudflareLayout = layout{
	fields: map[string][]string{
		"start":  {"EdgeStartTimestamp"},
		"time":   {"EdgeEndTimestamp"},
		"client": {"ClientIP"},
		"method": {"ClientRequestMethod"},
		"target": {"ClientRequestURI", "ClientRequestPath"},
		"host":   {"ClientRequestHost"},
		"status": {"EdgeResponseStatus"},
	},
	header:  func(name string) string { return "RequestHeaders." + strings.ToLower(name) },
	aliases: map[string]string{"user-agent": "ClientRequestUserAgent", "referer": "ClientRequestReferer"},
}

// isTCP reports whether an entry of Envoy's is about a connection, and no request.
func isTCP(object jsonindex.Value) bool {
	protocol, logged := textOf(object.Get("protocol"))
	return logged && len(orNothing(protocol)) == 0
}

// setSpan takes the duration of a request from its start and end, unless they are whole seconds.
func (p *parser) setSpan(start, end []byte) error {
	if err := p.setTime(end); err != nil {
		return err
	}
	ended := p.unixMicro
	err := p.setTime(start)
	micros := ended - p.unixMicro
	if p.has&WholeSeconds == 0 && 0 <= micros && micros <= longest.Microseconds() {
		p.duration = time.Duration(micros) * time.Microsecond
		p.has |= HasDuration
	}
	return err
}
