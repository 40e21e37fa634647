package accesslog

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/valyala/fastjson"
)

func (p *parser) parseTake(line []byte) error {
	take, at, err := p.takes.ParseTimed(line)
	if err != nil {
		return err
	}
	take.Attributes = slices.Clone(take.Attributes)
	p.take = &take
	p.takeSize = len(line)
	p.unixMicro = at.UnixMicro()
	p.duration = take.Hold
	if take.Hold > 0 {
		p.has |= HasDuration
	}
	if at.Nanosecond() == 0 {
		p.has |= WholeSeconds
	}
	return nil
}

// parseLooseTake reads a take as other programs export it: with values in quotes, or
// another spelling of the time. strict is the error that the service gave for it.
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
