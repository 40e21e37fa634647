package table

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// The limits of a file, which docs/reference/lookup-files.md states.
const (
	maxRows      = 10_000_000
	maxFileBytes = 2 << 30
	maxRowBytes  = 64 << 10
)

var (
	errTooManyRows = errors.New("the file has more than ten million rows; look accounts up by URL instead")
	errTooLarge    = errors.New("the file is larger than 2 GiB; leave out unused columns, or look accounts up by URL")
	errLongLine    = errors.New("the line is longer than 64 KiB")
	errOpenQuote   = errors.New("a quote is not closed within 64 KiB")
	errNotUTF8     = errors.New(`the text is not UTF-8; in a spreadsheet, save it as "CSV UTF-8"`)
	errBareCR      = errors.New(`lines end in a bare carriage return; save the file with line feeds, or as "CSV UTF-8"`)
)

// survey counts the rows that are not blank, far faster than they can be parsed, so a
// file past a limit is refused before it takes any memory. In CSV, a row goes on for as
// long as a quote is open.
func survey(text io.Reader, isCSV bool) (rows int, err error) {
	lines := bufio.NewReaderSize(text, 2*maxRowBytes)
	var firstLine, size, quotes int // of the row
	limit := maxRows
	if isCSV {
		limit++ // the header
	}
	for line := 1; ; line++ {
		content, err := lines.ReadSlice('\n')
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, err
		}
		if size == 0 {
			firstLine = line
		}
		size += len(content)
		if isCSV {
			quotes += bytes.Count(content, []byte{'"'})
		}
		switch {
		case line == 1 && quotes%2 == 0 && bytes.ContainsRune(bytes.TrimSpace(content), '\r'):
			return 0, lineError{line, errBareCR}
		case len(content) > maxRowBytes:
			return 0, lineError{line, errLongLine}
		case size > maxRowBytes:
			return 0, lineError{firstLine, errOpenQuote}
		case !utf8.Valid(content):
			return 0, lineError{line, errNotUTF8}
		}
		if quotes%2 == 0 || atEnd {
			size = 0
			if !isPadding(content) {
				rows++
			}
		}
		if rows > limit {
			return 0, errTooManyRows
		}
		if atEnd {
			return rows, nil
		}
	}
}

// isPadding reports whether a line has only spaces and separators.
func isPadding(line []byte) bool {
	for _, c := range line {
		if c > ' ' && c != ',' && c != ';' {
			return false
		}
	}
	return true
}
