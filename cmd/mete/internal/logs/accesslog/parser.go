package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/cmd/mete/internal/logs/jsonindex"
)

// MaxLine is the length of the longest line that can be read. It has room for
// the largest take and its time.
const MaxLine = 2 * wire.MaxBody

var (
	errLong    = fmt.Errorf("longer than %d KiB", MaxLine>>10)
	errControl = errors.New("a control character in the client")
	errReturn  = errors.New("a carriage return inside the line; end lines with LF or CRLF")

	// These lines are no requests, and no faults either.
	errBlank = errors.New("blank")
	errOther = errors.New("a server's own message, not an entry of its access log")
)

// colour matches what grep, or a logger on a terminal, puts around text. The
// formats escape a client's own control characters.
var colour = regexp.MustCompile(`\x1b\[[0-9;:]*[mK]`)

// entry is a [Request] that still points into its line.
type entry struct {
	unixMicro                    int64
	duration                     time.Duration
	take                         *wire.Take
	takeSize                     int // of the line, a copy of which the take holds
	client, method, target, host []byte
	status                       int
	has                          Fields
	headers                      []header // as in Options.Headers
}

type header struct {
	value  []byte
	logged bool
}

// notKept is the index of a header that is not in Options.Headers.
const notKept = -1

// parser reads a line of any format into its entry.
type parser struct {
	entry
	unwrapper
	scratch
	headerNames []string
	// Indexes in headers, or notKept.
	referer, agent, forwarded, requestID int

	row                   w3cRow
	zone                  localZone
	zoneAssumed           bool // a time was read in that zone
	stamps                stampParser
	takes                 wire.Parser
	json                  jsonindex.Index
	nginx, caddy, traefik schema
	envoy, cloudflare     schema
	mapped                bool // the user named some fields
}

func newParser(options Options) (*parser, error) {
	if err := CheckFields(options.Fields); err != nil {
		return nil, err
	}
	index := func(name string) int {
		return slices.IndexFunc(options.Headers, func(h string) bool { return strings.EqualFold(h, name) })
	}
	return &parser{
		entry:       entry{headers: make([]header, len(options.Headers))},
		headerNames: options.Headers,
		zone:        localZone{location: cmp.Or(options.Zone, time.Local)},
		referer:     index("Referer"),
		agent:       index("User-Agent"),
		forwarded:   index("X-Forwarded-For"),
		requestID:   index("X-Request-Id"),
		nginx:       nginxLayout.schema(options),
		caddy:       caddyLayout.schema(options),
		traefik:     traefikLayout.schema(options),
		envoy:       envoyLayout.schema(options),
		cloudflare:  cloudflareLayout.schema(options),
		mapped:      len(options.Fields) > 0,
	}, nil
}

func (p *parser) parse(line []byte) error {
	if err := p.unwrap(line); err != nil {
		return err
	}
	err := p.parseTrimmed(p.text)
	// Text copied from a page has no-break spaces.
	if err != nil && bytes.Contains(p.text, []byte("\u00a0")) {
		p.open(clean(bytes.ReplaceAll(p.text, []byte("\u00a0"), []byte(" "))))
		err = p.parseTrimmed(bytes.TrimSpace(p.text))
	}
	return err
}

func (p *parser) parseTrimmed(line []byte) (err error) {
	clear(p.headers)
	p.entry = entry{headers: p.headers}
	p.scratch = p.scratch[:0]
	columns := p.columns[string(p.origin)]
	switch {
	case len(line) == 0, string(line) == "[", string(line) == "]":
		return errBlank
	case bytes.IndexByte(line, '\r') >= 0:
		return errReturn
	case line[0] == '{':
		err = p.parseJSON(line)
	case isEnvoy(line):
		err = p.parseEnvoy(line)
	case isALB(line):
		err = p.parseALB(line)
	case isHAProxy(line):
		err = p.parseHAProxy(line)
	case columns != nil && !bytes.Contains(line, []byte(afterTime)):
		err = p.parseW3C(line, columns)
	case startsWithDay(line) && !bytes.Contains(line, []byte(afterTime)):
		return errNoFields
	default:
		err = p.parseCommon(line)
	}
	if err == nil && (p.unixMicro < 0 || p.unixMicro >= endOfTime) {
		return errEra
	}
	return err
}
