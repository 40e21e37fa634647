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
	secondsAt   = len("02/Jan/2006:15:04:")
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
	filled bool
	stamp  [len(stampLayout)]byte // with the seconds zeroed
	minute int64
}

func (p *stampParser) parse(text []byte) (unixMicro int64, err error) {
	if len(text) != len(stampLayout) {
		return parseDate(text)
	}
	tens, ones := text[secondsAt], text[secondsAt+1]
	if tens < '0' || tens > '5' || !isDigit(ones) {
		return parseDate(text)
	}
	if !p.remembers(text) {
		stamp := [len(stampLayout)]byte(text)
		copy(stamp[secondsAt:], "00")
		minute, err := time.Parse(stampLayout, string(stamp[:]))
		if err != nil {
			return parseDate(text)
		}
		*p = stampParser{filled: true, stamp: stamp, minute: minute.UnixMicro()}
	}
	seconds := int64(tens-'0')*10 + int64(ones-'0')
	return p.minute + seconds*1e6, nil
}

// remembers reports whether a stamp differs from the last only in its seconds.
func (p *stampParser) remembers(text []byte) bool {
	return p.filled &&
		string(text[:secondsAt]) == string(p.stamp[:secondsAt]) &&
		string(text[secondsAt+2:]) == string(p.stamp[secondsAt+2:])
}

var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02T15:04:05 Z0700", "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 UTC",
	stampLayout, "02/Jan/2006:15:04:05 Z07:00",
}

// parseDate reads a date and time that leave no doubt: they have an offset.
func parseDate(text []byte) (unixMicro int64, err error) {
	const day = len(time.DateOnly)
	if len(text) > day && text[day] == 'T' { // the usual form needs no copy
		var t time.Time
		if err := t.UnmarshalText(text); err == nil {
			return t.UnixMicro(), nil
		}
	}
	date := strings.ToUpper(string(text))
	if len(date) > day && date[day] == ' ' {
		date = date[:day] + "T" + date[day+1:]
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
	if bytes.IndexByte(text, '.') < 0 && bytes.IndexByte(text, ',') < 0 {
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
	// Try seconds, then milliseconds and so on, until the time is not absurdly late.
	const tooLate = 1e17 // microseconds, past the year 5000
	microsPerUnit := 1e6
	for n*microsPerUnit >= tooLate {
		microsPerUnit /= 1e3
		p.has &^= WholeSeconds
	}
	p.unixMicro = int64(math.Round(n * microsPerUnit))
	return nil
}

// setDuration takes a number of units, or text such as 1.5ms. Anything else, such
// as the dash or -1 of a request that failed, leaves the request without one.
func (p *parser) setDuration(text []byte, unit time.Duration) {
	n, err := strconv.ParseFloat(string(text), 64)
	nanos := math.Round(n * float64(unit))
	if err != nil {
		d, err := time.ParseDuration(string(text))
		if err != nil {
			return
		}
		nanos = float64(d)
	}
	if 0 <= nanos && nanos <= float64(longest) {
		p.duration = time.Duration(nanos)
		p.has |= HasDuration
	}
}
