package usage

import (
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/text/hint"
	"github.com/mete/mete/internal/text/notation"
)

// figures are the columns that follow the key's attributes.
var figures = []string{"period_start", "period_end", "used", "granted"}

// columnOf keeps an attribute from taking a figure's name.
func columnOf(attribute string) string {
	if slices.Contains(figures, attribute) {
		return "key." + attribute
	}
	return attribute
}

// A format turns pages into text.
type format struct {
	json       bool // or else CSV
	onTerminal bool // where a key must not move the cursor
}

// header returns what goes before the first row.
func (f format) header(key []string) []byte {
	if f.json {
		return nil
	}
	var names []string
	for _, attribute := range key {
		names = append(names, f.textCell(columnOf(attribute)))
	}
	return csvLines([][]string{append(names, figures...)})
}

func (f format) rows(page *Page) []byte {
	if f.json {
		return jsonLines(page)
	}
	lines := make([][]string, len(page.Rows))
	for i, row := range page.Rows {
		cells := make([]string, 0, len(page.Key)+len(figures))
		for _, attribute := range page.Key {
			cells = append(cells, f.textCell(row.Attributes[attribute]))
		}
		lines[i] = append(cells, timeCell(row.Start), timeCell(row.End),
			notation.FormatUnits(row.Used, page.Dollars), notation.FormatUnits(row.Granted, page.Dollars))
	}
	return csvLines(lines)
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

func csvLines(lines [][]string) []byte {
	var text bytes.Buffer
	_ = csv.NewWriter(&text).WriteAll(lines) // a buffer takes every write
	return text.Bytes()
}

// formulaStarts has the full-width forms too, which some spreadsheets accept.
const formulaStarts = "=+-@＝＋－＠"

var (
	// numeric is what a spreadsheet reads as a number, or as a date or time in digits.
	numeric = regexp.MustCompile(`^(?:[\d,]*\.?\d+\.?(?:[eE][-+]?\d+)?%?|\d+(?:[-/:]\d+){1,2})$`)
	// plainNumber is one that it writes back as it was. A longer one gets an exponent.
	plainNumber = regexp.MustCompile(`^(?:0|[1-9]\d{0,10})$`)
)

// textCell puts an apostrophe before text that a spreadsheet could run as a
// formula, or change by reading it as a number. Text that starts with an apostrophe
// gets one too, so that dropping the first always gives the value back.
func (f format) textCell(text string) string {
	if f.onTerminal {
		text = hint.Printable(text)
	}
	first, _ := utf8.DecodeRuneInString(text)
	mayBeSkipped := unicode.IsSpace(first) || !unicode.IsPrint(first)
	mayChange := numeric.MatchString(text) && !plainNumber.MatchString(text)
	if mayBeSkipped || mayChange || first == '\'' || strings.ContainsRune(formulaStarts, first) {
		return "'" + text
	}
	return text
}

// jsonLines writes by hand, since the members' names and order are the key's.
func jsonLines(page *Page) (b []byte) {
	for _, row := range page.Rows {
		b = append(b, '{')
		for _, attribute := range page.Key {
			b = wire.AppendString(b, columnOf(attribute))
			b = wire.AppendString(append(b, ':'), row.Attributes[attribute])
			b = append(b, ',')
		}
		if !row.Start.IsZero() {
			b = row.Start.AppendFormat(append(b, `"period_start":"`...), time.RFC3339Nano)
			b = row.End.AppendFormat(append(b, `","period_end":"`...), time.RFC3339Nano)
			b = append(b, `",`...)
		}
		b = strconv.AppendInt(append(b, `"used":`...), row.Used, 10)
		b = strconv.AppendInt(append(b, `,"granted":`...), row.Granted, 10)
		b = append(b, "}\n"...)
	}
	return b
}
