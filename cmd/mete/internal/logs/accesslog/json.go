package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	// With jsontext, replaying a JSON log takes over a tenth more CPU, and the
	// \x escapes that nginx writes without escape=json are errors.
	"github.com/valyala/fastjson"
)

var (
	errJSON     = errors.New("invalid JSON: want one whole object on each line")
	errNoTime   = errors.New("no field for the time; name it with --field time=NAME")
	errNoClient = errors.New(`no field for the client, and no "attributes"; name it with --field client=NAME`)
)

// parseJSON reads a take, or an entry of nginx, Caddy or Traefik.
func (p *parser) parseJSON(line []byte) error {
	// Lines cut out of an array end with a comma, and so may an edited object.
	line = bytes.TrimSuffix(line, []byte(","))
	var takeErr error
	if bytes.Contains(line, []byte(`"attributes"`)) {
		if takeErr = p.parseTake(line); takeErr == nil {
			return nil
		}
	}
	object, err := p.json.ParseBytes(line)
	if err != nil {
		line = withoutLastCommas(line)
		if object, err = p.json.ParseBytes(line); err != nil {
			return errJSON
		}
	}
	s := &p.nginx
	switch {
	case object.Exists("StartUTC") || object.Exists("StartLocal"):
		s = &p.traefik
	case object.GetObject("request") != nil && (!p.mapped || object.Exists("request", "uri")):
		s = &p.caddy
	}
	// Caddy also logs a request when it fails, and those to its admin port.
	if logger := object.GetStringBytes("logger"); logger != nil && object.Exists("ts") &&
		(s == &p.caddy || !p.mapped) && !bytes.HasPrefix(logger, []byte("http.log.access")) {
		return errOther
	}
	client, hasClient := s.client.find(object)
	switch {
	case hasClient:
	case takeErr != nil && object.Exists("attributes") && !p.mapped:
		return p.parseLooseTake(object, takeErr)
	case s == &p.nginx && object.Exists("level") && (object.Exists("msg") || object.Exists("message")) && !object.Exists("status"):
		return errOther
	case s == &p.nginx:
		return errNoClient
	}
	if err := p.setTimes(object, s); err != nil {
		return err
	}
	// A column with gaps is often exported as floats.
	if status, _ := s.status.find(object); len(status) > 0 && !p.setStatus(bytes.TrimSuffix(status, []byte(".0"))) {
		return fmt.Errorf("the status %.40q is not three digits", status)
	}
	if request, ok := s.request.find(object); ok {
		p.setRequest(request)
	}
	// A request line has the query and the path as it was sent, which $uri has not.
	if target, ok := s.target.find(object); ok && len(p.target) == 0 {
		method, _ := s.method.find(object)
		p.setTarget(method, target)
	}
	// Without escape=json, nginx writes escapes that JSON does not have.
	if bytes.Contains(line, []byte(`\x`)) && !bytes.Contains(line, []byte(`\\x`)) {
		p.target = unescape(p.target)
	}
	if host, ok := s.host.find(object); ok {
		p.setHost(host)
	}
	p.setHeaders(object, s)
	return p.setClient(client)
}

func (p *parser) setTimes(object *fastjson.Value, s *schema) error {
	for _, d := range s.durations {
		if text, ok := d.find(object); ok {
			p.setDuration(text, d.unit)
			break
		}
	}
	if start, ok := s.start.find(object); ok {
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

func (p *parser) setHeaders(object *fastjson.Value, s *schema) {
	// Caddy logs every header, so one that is missing was not sent. Older versions
	// redact one by leaving its list empty.
	all := s == &p.caddy && object.Exists("request", "headers")
	for i, header := range s.headers {
		if value, ok := header.find(object); ok || all && !header.exists(object) {
			p.setHeader(i, value)
		}
	}
	// Each proxy may have added a header of its own to the list.
	if all && p.forwarded >= 0 {
		var list [][]byte
		for _, v := range object.GetArray("request", "headers", "X-Forwarded-For") {
			list = append(list, v.GetStringBytes())
		}
		if len(list) > 1 {
			p.setHeader(p.forwarded, bytes.Join(list, []byte(", ")))
		}
	}
}

func (p *parser) parseTake(line []byte) error {
	take, at, err := p.takes.ParseTimed(line)
	if err != nil {
		return err
	}
	take.Attributes = slices.Clone(take.Attributes)
	p.take, p.takeSize, p.unixMicro, p.duration = &take, len(line), at.UnixMicro(), take.Hold
	if take.Hold > 0 {
		p.has |= HasDuration
	}
	if at.Nanosecond() == 0 {
		p.has |= WholeSeconds
	}
	return nil
}

// parseLooseTake reads a take as other programs export it, which the service would
// refuse with strict: with values in quotes, or another spelling of the time.
func (p *parser) parseLooseTake(object *fastjson.Value, strict error) error {
	for _, name := range []string{"time", "cost", "hold_ms", "peek"} {
		text := bytes.TrimSpace(object.GetStringBytes(name))
		if len(text) == 0 {
			continue
		}
		if unixMicro, err := parseDate(text); err == nil {
			text = fmt.Appendf(nil, "%q", time.UnixMicro(unixMicro).UTC().Format(time.RFC3339Nano))
		}
		value, err := fastjson.ParseBytes(text)
		if err != nil {
			return strict
		}
		object.Set(name, value)
	}
	return p.parseTake(object.MarshalTo(nil))
}

// withoutLastCommas drops the commas that come before a closing brace.
func withoutLastCommas(line []byte) (out []byte) {
	for len(line) > 0 {
		n := 1
		if line[0] == '"' {
			n = closingQuote(line[1:]) + 2
			if n < 2 {
				return append(out, line...)
			}
		}
		if line[0] != ',' || !bytes.HasPrefix(bytes.TrimLeft(line[1:], " "), []byte("}")) {
			out = append(out, line[:n]...)
		}
		line = line[n:]
	}
	return out
}
