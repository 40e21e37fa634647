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
		if l.file, err = os.Open(log.Name); err != nil {
			return nil, errors.Unwrap(err) // the caller names the file
		}
		l.input = l.file
	}
	if progress != nil {
		l.input = io.TeeReader(l.input, progress)
	}
	if l.startsWith("\x1f\x8b") {
		if l.input, err = gzip.NewReader(l.input); err != nil {
			return l, err
		}
	}
	if l.startsWith("\xff\xfe", "\xfe\xff") {
		l.input = transform.NewReader(l.input, unicode.BOMOverride(transform.Nop))
	}
	return l, l.err
}

// startsWith reports whether the input begins with one of these pairs of bytes.
func (l *lines) startsWith(marks ...string) bool {
	input := bufio.NewReaderSize(l.input, 16<<10)
	start, err := input.Peek(2)
	if l.input = input; err != nil && !errors.Is(err, io.EOF) {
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
	for seen := 0; bytes.IndexByte(l.rest[seen:], '\n') < 0; {
		if l.err != nil {
			if len(l.rest) == 0 || !errors.Is(l.err, io.EOF) {
				return l.err
			}
			l.rest = append(l.rest, '\n')
			break
		}
		// Enough is kept of a long line to tell that it is too long.
		seen = min(len(l.rest), MaxLine+1)
		l.buffer = append(l.buffer[:0], l.rest[:seen]...)
		if cap(l.buffer)-seen < readSize/2 {
			l.buffer = slices.Grow(l.buffer, readSize)
		}
		var n int
		n, l.err = l.input.Read(l.buffer[seen:min(cap(l.buffer), seen+readSize)])
		l.buffer = l.buffer[:seen+n]
		l.rest = l.buffer
	}
	return nil
}

// next returns a line that has been read whole, valid until the next fill.
func (l *lines) next() ([]byte, bool) {
	end := bytes.IndexByte(l.rest, '\n')
	if end < 0 {
		return nil, false
	}
	line := l.rest[:end]
	l.rest = l.rest[end+1:]
	l.number++
	return line, true
}
