package service

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
)

func (c *call) appendHeaders(m wire.Message) wire.Message {
	if c.options.UnitHeaders {
		m = c.appendUnitHeaders(m)
	}
	if c.options.ResponseHeaders == nil && c.options.RequestHeaders == nil {
		return m
	}
	d := c.described()
	if d == nil {
		return m
	}
	m = d.appendHeaders(m, wire.ResponseHeader, c.options.ResponseHeaders)
	return d.appendHeaders(m, wire.ResponseRequestHeader, c.options.RequestHeaders)
}

// described returns the descriptor that headers tell of, or nil: the last that refuses
// the request alone, or else the first with the least left.
func (c *call) described() *descriptor {
	var refusing, tightest *descriptor
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if d.step == nil {
			continue
		}
		if tightest == nil || d.remaining() < tightest.remaining() {
			tightest = d
		}
		if d.isOverLimit() && d.step.Choice == 0 {
			refusing = d
		}
	}
	if refusing != nil {
		return refusing
	}
	return tightest
}

func (d *descriptor) appendHeaders(m wire.Message, field wire.Tag, names *HeaderNames) wire.Message {
	if names == nil {
		return m
	}
	m = m.Header(field, names.Limit, decimal(int64(d.count)))
	m = m.Header(field, names.Remaining, decimal(d.remaining()))
	return m.Header(field, names.Reset, decimal(d.secondsToReset()))
}

// appendUnitHeaders tells of the tightest limit of each unit, in the order of the request.
func (c *call) appendUnitHeaders(m wire.Message) wire.Message {
	var tightest []*descriptor
	for i := range c.descriptors {
		d := &c.descriptors[i]
		if d.step == nil {
			continue
		}
		at := slices.IndexFunc(tightest, func(other *descriptor) bool { return other.unit == d.unit })
		if at < 0 {
			tightest = append(tightest, d)
		} else if d.remaining() < tightest[at].remaining() {
			tightest[at] = d
		}
	}
	for _, d := range tightest {
		unit := d.unit.String()
		plural := strings.ToUpper(unit[:1]) + unit[1:] + "s"
		m = m.Header(wire.ResponseHeader, "RateLimit-Limit-"+plural, decimal(int64(d.count)))
		m = m.Header(wire.ResponseHeader, "RateLimit-Remaining-"+plural, decimal(d.remaining()))
	}
	return m
}

func decimal(n int64) string { return strconv.FormatInt(n, 10) }
