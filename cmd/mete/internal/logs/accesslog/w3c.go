package accesslog

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"time"
)

const fieldsDirective = "#Fields:"

var (
	errNoFields  = errors.New("a W3C line with no #Fields line before it")
	errColumns   = errors.New("not as many fields as the last #Fields line names")
	errW3CFields = errors.New("the last #Fields line lacks date, time or c-ip")
)

// isRemark reports whether a line is one of the directives that say nothing of requests.
func isRemark(line []byte) bool {
	name, _, _ := bytes.Cut(line, []byte(":"))
	switch string(name) {
	case "#Version", "#Software", "#Date", "#Start-Date", "#End-Date", "#Remark":
		return true
	}
	return false
}

// columns is a #Fields line of the W3C extended format, which IIS and CloudFront write.
type columns struct {
	names []string // in lower case
	// Indexes in names, or absent.
	date, time, client, method, stem, query, host, status, taken int
}

const absent = -1

func newColumns(names string) *columns {
	c := &columns{names: strings.Fields(strings.ToLower(names))}
	c.date = c.index("date")
	c.time = c.index("time")
	c.client = c.index("c-ip")
	c.method = c.index("cs-method")
	c.stem = c.index("cs-uri-stem")
	c.query = c.index("cs-uri-query")
	// CloudFront's cs(Host) is the distribution's name, whatever the client asked for.
	c.host = c.index("x-host-header", "cs-host", "cs(host)")
	c.status = c.index("sc-status")
	c.taken = c.index("time-taken")
	return c
}

// index finds the first of some names that is there.
func (c *columns) index(names ...string) int {
	for _, name := range names {
		if i := slices.Index(c.names, name); i >= 0 {
			return i
		}
	}
	return absent
}

// w3cRow is a parser's memory for W3C lines.
type w3cRow struct {
	columns *columns
	headers []int // the column of each of Options.Headers
	values  [][]byte
	// CloudFront separates with tabs and percent-encodes. IIS writes + for a space.
	byCloudFront bool
}

func (r *w3cRow) use(c *columns, headers []string) {
	if r.columns == c {
		return
	}
	r.columns = c
	r.headers = r.headers[:0]
	for _, name := range headers {
		name = strings.ToLower(name)
		r.headers = append(r.headers, c.index("cs("+name+")", name))
	}
}

func (r *w3cRow) split(line []byte) {
	r.byCloudFront = bytes.IndexByte(line, '\t') >= 0
	separator := byte(' ')
	if r.byCloudFront {
		separator = '\t'
	}
	values := r.values[:0]
	start := 0
	for i, c := range line {
		if c == separator {
			values = append(values, line[start:i])
			start = i + 1
		}
	}
	r.values = append(values, line[start:])
}

// value is empty for a column that is absent or has a dash.
func (r *w3cRow) value(column int) []byte {
	if column == absent {
		return nil
	}
	return orNothing(r.values[column])
}

// startsWithDay reports whether a line begins as IIS's and CloudFront's do.
func startsWithDay(line []byte) bool {
	const end = len(time.DateOnly)
	return len(line) > end+3 && line[4] == '-' && line[7] == '-' && line[end] <= ' ' && line[end+3] == ':'
}

func (p *parser) parseW3C(line []byte, c *columns) error {
	row := &p.row
	row.use(c, p.headerNames)
	row.split(line)
	if len(row.values) != len(c.names) {
		return errColumns
	}
	if c.date == absent || c.time == absent || c.client == absent {
		return errW3CFields
	}
	if err := p.setW3CTimes(c); err != nil {
		return err
	}
	if c.status != absent {
		valid := p.setStatus(row.values[c.status])
		if !valid {
			return errStatus
		}
	}
	if c.stem != absent {
		p.setW3CTarget(c)
	}
	if c.host != absent {
		p.setHost(row.value(c.host))
	}
	for i, column := range row.headers {
		if column != absent {
			p.setHeader(i, p.decodeW3CHeader(row.value(column), i))
		}
	}
	return p.setLeadingClient(row.value(c.client))
}

// setW3CTimes reads the request's end, which is in UTC, and how long it took.
func (p *parser) setW3CTimes(c *columns) error {
	row := &p.row
	taken := row.value(c.taken)
	// The standard and CloudFront count seconds, but IIS whole milliseconds.
	unit := time.Millisecond
	if row.byCloudFront || bytes.IndexByte(taken, '.') >= 0 {
		unit = time.Second
	}
	if len(taken) > 0 {
		p.setDuration(taken, unit)
	}
	err := p.setTime(p.concat(row.value(c.date), []byte("T"), row.value(c.time), []byte("Z")))
	p.unixMicro -= p.duration.Microseconds()
	return err
}

func (p *parser) setW3CTarget(c *columns) {
	row := &p.row
	target := row.value(c.stem)
	if query := row.value(c.query); len(query) > 0 {
		target = p.concat(target, []byte("?"), query)
	}
	if row.byCloudFront {
		target = p.decodeHex(target, '%')
	}
	p.setTarget(row.value(c.method), target)
}

func (p *parser) decodeW3CHeader(value []byte, header int) []byte {
	if p.row.byCloudFront {
		return p.decodeHex(value, '%')
	}
	// IIS leaves a real + as it is, so one is a space only where spaces are usual.
	value = p.concat(value)
	for i, c := range value {
		inList := i > 0 && (value[i-1] == ',' || value[i-1] == ';')
		if c == '+' && (inList || header == p.agent) {
			value[i] = ' '
		}
	}
	return value
}
