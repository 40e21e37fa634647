package accesslog

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	stampLayout = "02/Jan/2006:15:04:05 -0700"
	// endOfTime is the year 2200 in Unix microseconds. Any two times before it
	// are a time.Duration apart, and milliseconds mistaken for seconds fall after it.
	endOfTime = 7258118400_000000
	// longest is the longest duration that is believed.
	longest = 400 * 24 * time.Hour
)

var errEra = errors.New("the time is not between 1970 and 2200; a number counts seconds")

// stampParser reads the common format's times. It remembers the last minute that
// it saw, because neighbouring lines mostly share it and time.Parse is slow.
type stampParser struct {
	stamp  [len(stampLayout)]byte // with the seconds zeroed
	minute int64
}

func (p *stampParser) parse(text []byte) (unixMicro int64, err error) {
	const at = len("02/Jan/2006:15:04:")
	if len(text) != len(p.stamp) || text[at] < '0' || text[at] > '5' || !isDigit(text[at+1]) {
		return parseDate(text)
	}
	if string(text[:at]) != string(p.stamp[:at]) || string(text[at+2:]) != string(p.stamp[at+2:]) || p.stamp[0] == 0 {
		stamp := [len(stampLayout)]byte(text)
		stamp[at], stamp[at+1] = '0', '0'
		minute, err := time.Parse(stampLayout, string(stamp[:]))
		if err != nil {
			return parseDate(text)
		}
		p.stamp, p.minute = stamp, minute.UnixMicro()
	}
	return p.minute + int64((text[at]-'0')*10+text[at+1]-'0')*1e6, nil
}

var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 UTC",
	stampLayout, "02/Jan/2006:15:04:05 Z07:00",
}

// parseDate reads a date and time that leave no doubt: they have an offset.
func parseDate(text []byte) (unixMicro int64, err error) {
	date := strings.ToUpper(string(text))
	if len(date) > 10 && date[10] == ' ' {
		date = date[:10] + "T" + date[11:]
	}
	for _, layout := range dateLayouts {
		if t, err := time.Parse(layout, date); err == nil {
			return t.UnixMicro(), nil
		}
	}
	return 0, fmt.Errorf("the time %.40q is not of the form 2006-01-02T15:04:05Z or %s", text, stampLayout)
}

// setTime takes a date, or a Unix time whose size tells its unit.
func (p *parser) setTime(text []byte) (err error) {
	if !bytes.ContainsAny(text, ".,") {
		p.has |= WholeSeconds
	}
	if bytes.IndexByte(text, ':') >= 0 {
		if bytes.IndexByte(text, '/') >= 0 {
			p.unixMicro, err = p.stamps.parse(text)
		} else {
			p.unixMicro, err = parseDate(text)
		}
		return err
	}
	n, err := strconv.ParseFloat(string(text), 64)
	if err != nil {
		p.unixMicro, err = parseDate(text)
		return err
	}
	if !(0 <= n && n < 1e20) {
		return errEra
	}
	micros := 1e6 // in its unit
	for n*micros >= 1e17 {
		micros /= 1e3
		p.has &^= WholeSeconds
	}
	p.unixMicro = int64(math.Round(n * micros))
	return nil
}

// setDuration takes a number of units, or text such as 1.5ms. Anything else, such
// as the dash or -1 of a request that failed, leaves the request without one.
func (p *parser) setDuration(text []byte, unit time.Duration) {
	n, err := strconv.ParseFloat(string(text), 64)
	nanos := math.Round(n * float64(unit))
	if err != nil {
		d, err := time.ParseDuration(string(text))
		if nanos = float64(d); err != nil {
			return
		}
	}
	if 0 <= nanos && nanos <= float64(longest) {
		p.duration, p.has = time.Duration(nanos), p.has|HasDuration
	}
}
