package accesslog

import (
	"bytes"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/logs/jsonindex"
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
func (p *parser) parseLooseTake(object jsonindex.Value, strict error) error {
	strictLine := []byte("{")
	for member := range object.Children() {
		value := strictValue(member)
		if !value.IsValid() {
			return strict
		}
		if len(strictLine) > 1 {
			strictLine = append(strictLine, ',')
		}
		strictLine = wire.AppendString(strictLine, string(member.Name()))
		strictLine = append(strictLine, ':')
		strictLine = append(strictLine, value...)
	}
	return p.parseTake(append(strictLine, '}'))
}

// strictValue takes the quotes off a member of a take, or respells its date.
func strictValue(member jsonindex.Value) jsontext.Value {
	text := bytes.TrimSpace(member.Text())
	mayBeLoose := slices.Contains([]string{"time", "cost", "hold_ms", "peek"}, string(member.Name()))
	if len(text) == 0 || !mayBeLoose {
		return member.Raw()
	}
	if unixMicro, err := parseDate(text); err == nil {
		return fmt.Appendf(nil, "%q", time.UnixMicro(unixMicro).UTC().Format(time.RFC3339Nano))
	}
	return text
}
