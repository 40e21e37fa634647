package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"time"
)

const haproxyLayout = "02/Jan/2006:15:04:05.000"

var errHAProxy = errors.New(`not HAProxy's HTTP format; set "option httplog"`)

// isHAProxy reports whether a line's second field is a time with milliseconds and no zone.
func isHAProxy(line []byte) bool {
	_, rest := word(line)
	const end = len("[") + len(haproxyLayout)
	return len(rest) > end && rest[0] == '[' && rest[3] == '/' && rest[end] == ']'
}

// parseHAProxy reads the format of "option httplog". That of httpslog adds to its end.
//
//	client:port [start] frontend backend/server TR/Tw/Tc/Tr/Ta status … {headers} "request"
func (p *parser) parseHAProxy(line []byte) error {
	client, rest := word(line)
	start, rest := word(rest)
	_, rest = word(rest) // the frontend
	_, rest = word(rest) // the backend and server
	timers, rest := word(rest)
	status, rest := word(rest)
	_, request, hasRequest := bytes.Cut(rest, []byte(`"`))
	if !hasRequest || bytes.Count(timers, []byte("/")) != 4 {
		return errHAProxy
	}
	if string(status) == "-1" { // no response
		status = []byte("0")
	}
	valid := p.setStatus(status)
	if !valid {
		return errStatus
	}
	// With "option logasap" the line is written before the end, and the time has a +.
	if _, active, _ := bytes.CutLast(timers, []byte("/")); !bytes.HasPrefix(active, []byte("+")) {
		p.setDuration(active, time.Millisecond)
	}
	if err := p.setHAProxyTime(start); err != nil {
		return err
	}
	// HAProxy escapes the quotes inside a request, and syslog-ng those around it.
	request, _, _ = bytes.Cut(request, []byte(`"`))
	host := p.setRequest(bytes.TrimSuffix(request, []byte(`\`)))
	if host != nil { // HTTP/2 has absolute URLs
		p.setHost(host)
	}
	p.target = p.decodeHex(p.target, '#')
	return p.setLeadingClient(withoutPort(client))
}

// setHAProxyTime reads a time in brackets, which is local to HAProxy's machine.
func (p *parser) setHAProxyTime(field []byte) error {
	text := bytes.Trim(field, "[]")
	seconds, millis, _ := bytes.Cut(text, []byte("."))
	wall, err := p.stamps.parse(p.concat(seconds, []byte(" +0000")))
	if err != nil || len(millis) != 3 || !onlyDigits(millis) {
		return fmt.Errorf("the time %.40q is not of the form %s", text, haproxyLayout)
	}
	wall += 1000 * (100*int64(millis[0]-'0') + 10*int64(millis[1]-'0') + int64(millis[2]-'0'))
	offset, known := p.offsetByPrefix(wall + p.duration.Microseconds())
	if !known {
		offset = p.zone.offsetAt(wall)
		p.zoneAssumed = true
	}
	p.unixMicro = wall - offset.Microseconds()
	return nil
}

// offsetByPrefix finds a clock's offset from UTC, if the line's prefix says when it
// was written. wall is what the clock showed then, read as UTC.
func (p *parser) offsetByPrefix(wall int64) (offset time.Duration, known bool) {
	if len(p.written) == 0 {
		return 0, false
	}
	written, err := parseDate(p.written)
	// Every zone is a whole number of quarter hours from UTC, and at most 14 hours.
	offset = time.UnixMicro(wall).Sub(time.UnixMicro(written)).Round(15 * time.Minute)
	return offset, err == nil && offset.Abs() <= 14*time.Hour
}

// localZone reads clocks in a zone. It remembers the last minute, as looking up is slow.
type localZone struct {
	location *time.Location
	minute   time.Time
	offset   time.Duration
}

// offsetAt returns the offset from UTC when the clock shows wall, read as UTC.
func (z *localZone) offsetAt(wall int64) time.Duration {
	t := time.UnixMicro(wall - wall%time.Minute.Microseconds()).UTC()
	if !t.Equal(z.minute) {
		z.minute = t
		z.offset = t.Sub(time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, z.location))
	}
	return z.offset
}
