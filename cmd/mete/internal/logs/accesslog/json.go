package accesslog

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/mete/mete/cmd/mete/internal/logs/jsonindex"
)

var (
	errJSON     = errors.New("invalid JSON: want one whole object on each line")
	errNoTime   = errors.New("no field for the time; name it with --field time=NAME")
	errNoClient = errors.New(`no field for the client, and no "attributes"; name it with --field client=NAME`)
)

// parseJSON reads a take, or a server's entry.
func (p *parser) parseJSON(line []byte) error {
	// Lines cut out of an array end with a comma, and so may an edited object.
	line = bytes.TrimSuffix(line, []byte(","))
	object, ok := p.json.Parse(line)
	if !ok {
		line = withoutLastCommas(line)
		object, ok = p.json.Parse(line)
	}
	if !ok {
		return errJSON
	}
	var takeErr error
	if object.Exists("attributes") {
		takeErr = p.parseTake(line)
		if takeErr == nil {
			return nil
		}
	}
	s := p.schemaOf(object)
	if p.isCaddyMessage(object, s) || (s == &p.envoy && isTCP(object)) {
		return errOther
	}
	client, hasClient := s.client.find(object)
	if !hasClient {
		switch {
		case takeErr != nil && !p.mapped:
			return p.parseLooseTake(object, takeErr)
		case s == &p.nginx && isMessage(object):
			return errOther
		case s == &p.nginx:
			return errNoClient
		}
	}
	if err := p.setFields(object, s); err != nil {
		return err
	}
	// Without escape=json, nginx writes escapes that JSON does not have.
	if bytes.Contains(p.target, []byte(`\`)) && bytes.Contains(line, []byte(`\x`)) && !bytes.Contains(line, []byte(`\\x`)) {
		p.target = unescape(p.target)
	}
	if s == &p.envoy && !p.mapped {
		client = withoutPort(client)
	}
	return p.setClient(client)
}

// schemaOf tells which server wrote an entry.
func (p *parser) schemaOf(object jsonindex.Value) *schema {
	if object.Exists("StartUTC") || object.Exists("StartLocal") {
		return &p.traefik
	}
	if object.Get("request").Kind() == jsonindex.Object && (!p.mapped || object.Exists("request", "uri")) {
		return &p.caddy
	}
	if object.Exists("downstream_remote_address") && object.Exists("start_time") {
		return &p.envoy
	}
	if object.Exists("EdgeStartTimestamp") {
		return &p.cloudflare
	}
	return &p.nginx
}

// isCaddyMessage reports whether an entry is from another of Caddy's loggers. They
// also log a request when it fails, and those to the admin port.
func (p *parser) isCaddyMessage(object jsonindex.Value, s *schema) bool {
	logger := object.Get("logger").Text()
	if logger == nil || !object.Exists("ts") {
		return false
	}
	mayBeCaddy := s == &p.caddy || !p.mapped
	return mayBeCaddy && !bytes.HasPrefix(logger, []byte("http.log.access"))
}

// isMessage reports whether an entry looks like any program's own message.
func isMessage(object jsonindex.Value) bool {
	hasText := object.Exists("msg") || object.Exists("message")
	return hasText && object.Exists("level") && !object.Exists("status")
}

// setFields takes all but the client.
func (p *parser) setFields(object jsonindex.Value, s *schema) error {
	if err := p.setTimes(object, s); err != nil {
		return err
	}
	if status, _ := s.status.find(object); len(status) > 0 {
		// A column with gaps is often exported as floats.
		valid := p.setStatus(bytes.TrimSuffix(status, []byte(".0")))
		if !valid {
			return fmt.Errorf("the status %.40q is not three digits", status)
		}
	}
	if request, ok := s.request.find(object); ok {
		p.setRequest(request)
	}
	// A request line has the query and the path as it was sent, which $uri has not.
	if target, ok := s.target.find(object); ok && len(p.target) == 0 {
		method, _ := s.method.find(object)
		p.setTarget(method, target)
	}
	if host, ok := s.host.find(object); ok {
		p.setHost(host)
	}
	p.setHeaders(object, s)
	return nil
}

func (p *parser) setTimes(object jsonindex.Value, s *schema) error {
	for _, d := range s.durations {
		if text, ok := d.find(object); ok {
			p.setDuration(text, d.unit)
			break
		}
	}
	if start, ok := s.start.find(object); ok {
		if end, ok := s.end.find(object); ok && s == &p.cloudflare {
			return p.setSpan(start, end)
		}
		return p.setTime(start)
	}
	end, ok := s.end.find(object)
	if !ok {
		return errNoTime
	}
	err := p.setTime(end)
	p.unixMicro -= p.duration.Microseconds()
	return err
}

func (p *parser) setHeaders(object jsonindex.Value, s *schema) {
	// Caddy logs every header, so one that is missing was not sent. Older versions
	// redact one by leaving its list empty.
	logsAll := s == &p.caddy && object.Exists("request", "headers")
	for i, header := range s.headers {
		value, found := header.find(object)
		notSent := !found && logsAll && !header.exists(object)
		if found || notSent {
			p.setHeader(i, value)
		}
	}
	// Each proxy may have added a header of its own to the list.
	if logsAll && p.forwarded != notKept {
		var list [][]byte
		for v := range object.Get("request", "headers", "X-Forwarded-For").Children() {
			list = append(list, v.Text())
		}
		if len(list) > 1 {
			p.setHeader(p.forwarded, bytes.Join(list, []byte(", ")))
		}
	}
}

// withoutLastCommas drops the commas that come before a closing brace.
func withoutLastCommas(line []byte) (out []byte) {
	for len(line) > 0 {
		token := line[:1] // one byte, or a whole string
		if line[0] == '"' {
			length := closingQuote(line[1:])
			if length < 0 {
				return append(out, line...)
			}
			token = line[:length+len(`""`)]
		}
		line = line[len(token):]
		isLastComma := token[0] == ',' && bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("}"))
		if !isLastComma {
			out = append(out, token...)
		}
	}
	return out
}
