package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// readSize is small enough for hundreds of logs to be open together.
const readSize = 64 << 10

// The first bytes of a log that is not plain UTF-8.
const (
	gzipMark        = "\x1f\x8b"
	utf16LittleMark = "\xff\xfe"
	utf16BigMark    = "\xfe\xff"
)

// lines splits a log into lines. Unlike a bufio.Scanner it goes on after a line
// that is too long, and says when the next line would need a read.
type lines struct {
	file   *os.File // nil if the caller owns the input
	input  io.Reader
	buffer []byte
	rest   []byte // the end of buffer, not yet returned
	number int    // of the last line returned
	err    error
}

// openLines opens UTF-8 text, or UTF-16 with a byte order mark, plain or in gzip.
func openLines(log Log, progress io.Writer) (l *lines, err error) {
	l = &lines{input: log.Reader}
	if log.Reader == nil {
		l.file, err = os.Open(log.Name)
		if err != nil {
			return nil, errors.Unwrap(err) // the caller names the file
		}
		l.input = l.file
	}
	if progress != nil {
		l.input = io.TeeReader(l.input, progress)
	}
	if l.startsWith(gzipMark) {
		l.input, err = gzip.NewReader(l.input)
		if err != nil {
			return l, err
		}
	}
	if l.startsWith(utf16LittleMark, utf16BigMark) {
		l.input = transform.NewReader(l.input, unicode.BOMOverride(transform.Nop))
	}
	return l, l.err
}

// startsWith reports whether the input begins with one of these pairs of bytes.
func (l *lines) startsWith(marks ...string) bool {
	input := bufio.NewReaderSize(l.input, 16<<10)
	start, err := input.Peek(2)
	l.input = input
	if err != nil && !errors.Is(err, io.EOF) {
		l.err = err
	}
	return slices.Contains(marks, string(start))
}

func (l *lines) close() {
	if l != nil && l.file != nil {
		l.file.Close()
	}
}

// fill reads until there is a line. The error is io.EOF after the last.
func (l *lines) fill() error {
	searched := 0
	for bytes.IndexByte(l.rest[searched:], '\n') < 0 {
		if len(l.rest) > 0 && errors.Is(l.err, io.EOF) { // the last line has no newline
			l.rest = append(l.rest, '\n')
			return nil
		}
		if l.err != nil {
			return l.err
		}
		// Enough is kept of a long line to tell that it is too long.
		searched = min(len(l.rest), MaxLine+1)
		l.readAfter(l.rest[:searched])
	}
	return nil
}

// readAfter moves kept to the start of the buffer, and reads once behind it.
func (l *lines) readAfter(kept []byte) {
	l.buffer = append(l.buffer[:0], kept...)
	if cap(l.buffer)-len(kept) < readSize/2 {
		l.buffer = slices.Grow(l.buffer, readSize)
	}
	end := min(cap(l.buffer), len(kept)+readSize)
	n, err := l.input.Read(l.buffer[len(kept):end])
	l.err = err
	l.buffer = l.buffer[:len(kept)+n]
	l.rest = l.buffer
}

// next returns up to most lines that have been read whole, valid until the next fill.
func (l *lines) next(most int) chunk {
	c := chunk{text: l.rest, firstLine: l.number + 1}
	for range most {
		end := bytes.IndexByte(l.rest, '\n')
		if end < 0 {
			break
		}
		l.rest = l.rest[end+1:]
		l.number++
	}
	c.text = c.text[:len(c.text)-len(l.rest)]
	return c
}
