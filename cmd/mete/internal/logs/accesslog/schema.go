package accesslog

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A layout says under which names a JSON format may have each field.
type layout struct {
	fields map[string][]string
	header func(name string) string
	// aliases are further names of some headers, which are in lower case.
	aliases map[string]string
	// unit is that of the field "duration".
	unit time.Duration
}

var fieldNames = []string{
	"time", "start", "duration", "duration_ms", "client", "method", "target", "request", "host", "status",
}

// nginx has no layout of its own. These are its variables, and their usual aliases.
var nginxLayout = layout{
	fields: map[string][]string{
		"time":     {"msec", "time_iso8601", "time_local", "time", "timestamp", "@timestamp", "ts"},
		"duration": {"request_time"},
		"client":   {"remote_addr", "remote_ip", "client_ip"},
		"method":   {"request_method", "method"},
		"target":   {"request_uri", "uri", "path"},
		"request":  {"request"},
		"host":     {"host", "http_host", "server_name"},
		"status":   {"status", "response"},
	},
	header: func(name string) string { return "http_" + strings.ReplaceAll(strings.ToLower(name), "-", "_") },
	unit:   time.Second,
}

var caddyLayout = layout{
	fields: map[string][]string{
		"time":     {"ts"},
		"duration": {"duration"},
		"client":   {"request.client_ip", "request.remote_ip", "request.remote_addr"},
		"method":   {"request.method"},
		"target":   {"request.uri"},
		"host":     {"request.host"},
		"status":   {"status"},
	},
	header: func(name string) string { return "request.headers." + http.CanonicalHeaderKey(name) },
	unit:   time.Second,
}

var traefikLayout = layout{
	fields: map[string][]string{
		"start":    {"StartUTC", "StartLocal"},
		"duration": {"Duration"},
		"client":   {"ClientHost", "ClientAddr"},
		"method":   {"RequestMethod"},
		"target":   {"RequestPath"},
		"host":     {"RequestHost"},
		"status":   {"DownstreamStatus"},
	},
	header: func(name string) string { return "request_" + http.CanonicalHeaderKey(name) },
	unit:   time.Nanosecond,
}

// CheckFields checks a mapping from fields to their names in JSON lines, in which
// a dot leads into an object. The fields are time (of the end), start, duration
// (in seconds), duration_ms, client, method, target, request (the whole request
// line), host, status and header.NAME.
func CheckFields(fields map[string]string) error {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		header, isHeader := strings.CutPrefix(field, "header.")
		known := slices.Contains(fieldNames, field) || (isHeader && header != "")
		if !known {
			choices := strings.Join(fieldNames, ", ")
			return fmt.Errorf("unknown field %q; the fields are %s and header.NAME", field, choices)
		}
		if fields[field] == "" {
			return fmt.Errorf("%s has no name; give %[1]s=NAME", field)
		}
	}
	return nil
}

// A schema is a layout with the user's own names in front.
type schema struct {
	end, start, client, method, target, request, host, status paths

	durations []durationField
	headers   []paths
}

type durationField struct {
	paths
	unit time.Duration
}

func (l layout) schema(options Options) schema {
	own := func(field string) paths { return pathsOf(options.Fields[field]) }
	all := func(field string) paths { return append(own(field), pathsOf(l.fields[field]...)...) }
	s := schema{
		end: all("time"), start: all("start"), client: all("client"), method: all("method"),
		target: all("target"), request: all("request"), host: all("host"), status: all("status"),
		durations: []durationField{
			{own("duration"), time.Second},
			{own("duration_ms"), time.Millisecond},
			{pathsOf(l.fields["duration"]...), l.unit},
		},
	}
	if own("target") != nil {
		s.request = own("request")
	}
	for _, name := range options.Headers {
		var mapped string
		for field, to := range options.Fields {
			if strings.EqualFold(field, "header."+name) {
				mapped = to
			}
		}
		s.headers = append(s.headers, pathsOf(mapped, l.header(name), l.aliases[strings.ToLower(name)]))
	}
	return s
}
