package table

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxHeaderRows is how far down the header may be, not counting blank rows.
const maxHeaderRows = 10

const noBreakSpace = "\u00a0"

// A sheet reads the rows of CSV that are not blank, and trims their cells.
type sheet struct {
	reader *csv.Reader
	line   int // where the latest row begins
}

func newSheet(text io.Reader, separator rune) *sheet {
	reader := csv.NewReader(text)
	reader.Comma = separator
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = separator != '\t' // or it would swallow empty cells
	return &sheet{reader: reader}
}

func (s *sheet) next() ([]string, error) {
	for {
		row, err := s.reader.Read()
		if syntax, is := errors.AsType[*csv.ParseError](err); is {
			return nil, lineError{syntax.StartLine, syntax.Err}
		}
		if err != nil {
			return nil, err
		}
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		if filled(row) > 0 {
			s.line, _ = s.reader.FieldPos(0)
			return row, nil
		}
	}
}

// filled counts the cells that are not empty.
func filled(row []string) (count int) {
	for _, text := range row {
		if text != "" {
			count++
		}
	}
	return count
}

// columns says where a file has what is wanted of it.
type columns struct {
	header []string
	key    int
	fields []int
}

func (l *loader) readCSV(fromStart func() io.Reader) error {
	s, header, err := l.findHeader(fromStart)
	if err != nil {
		return err
	}
	at, err := l.findColumns(header)
	if err != nil {
		return lineError{s.line, err}
	}
	cells := make([]string, len(l.Fields))
	for {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := l.pick(cells, row, at); err != nil {
			return lineError{s.line, err}
		}
		if err := l.add(s.line, row[at.key], cells); err != nil {
			return lineError{s.line, err}
		}
	}
}

// findHeader returns the first row that names the column of keys, and a sheet that
// goes on from there. The file's separator is the one that brings that name out.
func (l *loader) findHeader(fromStart func() io.Reader) (*sheet, []string, error) {
	for _, separator := range ",;\t" {
		s := newSheet(fromStart(), separator)
		widestAbove := 0
		for range maxHeaderRows {
			row, err := s.next()
			_, isSyntax := errors.AsType[lineError](err)
			if isSyntax || errors.Is(err, io.EOF) {
				break // another separator may suit
			}
			if err != nil {
				return nil, nil, err
			}
			if len(named(row, l.By)) == 0 && len(named(row, l.By+hashSuffix)) == 0 {
				widestAbove = max(widestAbove, filled(row))
				continue
			}
			// A title has one cell. More may be an account, sorted above the header.
			if widestAbove >= min(2, filled(row)) {
				return nil, nil, lineError{s.line, errors.New("the header has rows above it; move it to the top")}
			}
			return s, slices.Clone(row), nil
		}
	}
	// The first row is not quoted: in a file without a header, it has a key.
	return nil, nil, lineError{1, fmt.Errorf(
		"no header names a column %s or %s%s; the file must be CSV, with commas, semicolons or tabs, or be named *.jsonl",
		l.By, l.By, hashSuffix)}
}

func (l *loader) findColumns(header []string) (columns, error) {
	l.index.hashed = len(named(header, l.By+hashSuffix)) > 0
	if l.index.hashed && len(named(header, l.By)) > 0 {
		return columns{}, l.errBothKeys()
	}
	var places []int
	for _, name := range append([]string{l.keyColumn()}, l.Fields...) {
		found := named(header, name)
		if len(found) == 0 {
			return columns{}, fmt.Errorf("the header has no column %s", name)
		}
		if len(found) > 1 {
			return columns{}, fmt.Errorf("columns %d and %d are both named %s", found[0]+1, found[1]+1, name)
		}
		places = append(places, found[0])
	}
	return columns{header: header, key: places[0], fields: places[1:]}, nil
}

func (l *loader) errBothKeys() error {
	return fmt.Errorf("the file has both %s and %s%s; keep one", l.By, l.By, hashSuffix)
}

var wordJoiners = strings.NewReplacer(" ", "_", noBreakSpace, "_", "-", "_")

// named returns the columns that have a name. "API Key" is a way to write api_key.
func named(header []string, name string) (found []int) {
	for i, title := range header {
		if strings.EqualFold(wordJoiners.Replace(title), wordJoiners.Replace(name)) {
			found = append(found, i)
		}
	}
	return found
}

// pick copies a row's fields to cells, unless the row cannot be taken at its word.
func (l *loader) pick(cells, row []string, at columns) error {
	width := len(at.header)
	tooShort := len(row) < width && filled(at.header[len(row):]) > 0
	if tooShort {
		return fmt.Errorf("the row has only %d of the header's %d cells", len(row), width)
	}
	if len(row) > width && filled(row[width:]) > 0 {
		return fmt.Errorf("the row has %d cells and the header %d; put quotes around a cell that has the separator",
			len(row), width)
	}
	if strings.EqualFold(row[at.key], at.header[at.key]) {
		return errors.New("the header is repeated")
	}
	if err := checkKey(row[at.key]); err != nil {
		return fmt.Errorf("%s %w", l.keyColumn(), err)
	}
	for field, column := range at.fields {
		if err := checkCell(row[column]); err != nil {
			return fmt.Errorf("%s %w", l.Fields[field], err)
		}
		cells[field] = strings.ReplaceAll(row[column], noBreakSpace, " ")
	}
	return nil
}
