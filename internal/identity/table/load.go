package table

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

const (
	hashSuffix = "_sha256"
	// maxAccepted bounds the texts that a load remembers as having passed Check.
	maxAccepted = 4096
)

var (
	errChanged = errors.New("the file changed while it was being read")
	errControl = errors.New("has a line break, a tab or another control character")
	errEmpty   = errors.New("the file is empty")
)

// A lineError is a fault in one line of a file.
type lineError struct {
	line int
	err  error
}

func (e lineError) Error() string { return fmt.Sprintf("%d: %v", e.line, e.err) }
func (e lineError) Unwrap() error { return e.err }

// load reads the file, which must be at the given version from start to end.
func load(ctx context.Context, config Config, v version) (*index, error) {
	switch {
	case v.err != nil:
		return nil, v.err
	case !v.info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", config.Path)
	case v.info.Size() > maxFileBytes:
		return nil, fmt.Errorf("%s: %w", config.Path, errTooLarge)
	}
	file, err := config.Bounds.Open(config.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	x, err := read(ctx, config, file, v.info.Size())
	if !v.same(versionOf(config.Path)) {
		err = errChanged
	}
	if _, hasLine := errors.AsType[lineError](err); hasLine {
		return nil, fmt.Errorf("%s:%w", config.Path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Path, err)
	}
	return x, nil
}

// read builds the index of a file's content.
func read(ctx context.Context, config Config, file io.ReaderAt, size int64) (*index, error) {
	fromStart := func() io.Reader { return withoutBOM(io.NewSectionReader(file, 0, size)) }
	extension := strings.ToLower(filepath.Ext(config.Path))
	isCSV := !slices.Contains([]string{".jsonl", ".ndjson", ".json"}, extension)

	rows, err := survey(fromStart(), isCSV)
	if err != nil {
		return nil, err
	}
	if rows == 0 {
		return nil, errEmpty
	}
	l := &loader{Config: config, ctx: ctx, index: newIndex(rows), accepted: map[cell]bool{}}
	if isCSV {
		return l.index, l.readCSV(fromStart)
	}
	return l.index, l.readJSONLines(fromStart())
}

func withoutBOM(text io.Reader) io.Reader {
	const bom = "\uFEFF"
	buffered := bufio.NewReaderSize(text, 64<<10)
	start, _ := buffered.Peek(len(bom)) // the next read meets the same error
	if string(start) == bom {
		_, _ = buffered.Discard(len(bom)) // it is buffered
	}
	return buffered
}

// A loader checks the rows of either format, and puts them in an index.
type loader struct {
	Config
	ctx      context.Context
	index    *index
	accepted map[cell]bool
}

type cell struct {
	field int
	text  string
}

// keyColumn is the name under which the file has its keys.
func (l *loader) keyColumn() string {
	if l.index.hashed {
		return l.By + hashSuffix
	}
	return l.By
}

// add takes one row, with a cell for each field.
func (l *loader) add(line int, key string, cells []string) error {
	if err := l.ctx.Err(); err != nil {
		return err
	}
	if key == "" {
		return fmt.Errorf("the row has no %s", l.keyColumn())
	}
	if hasControl(key) {
		return fmt.Errorf("%s %w", l.keyColumn(), errControl)
	}
	if l.index.hashed {
		var room [sha256.Size]byte
		sum, err := hex.AppendDecode(room[:0], []byte(key))
		if err != nil || len(sum) != sha256.Size {
			return fmt.Errorf("%s is not a SHA-256 of 64 hexadecimal digits", l.keyColumn())
		}
		key = string(sum)
	}
	for field, text := range cells {
		if err := l.check(cell{field, text}); err != nil {
			return err
		}
	}
	earlier, err := l.index.add(key, line, cells)
	if earlier != 0 {
		return fmt.Errorf("%s repeats that of line %d", l.keyColumn(), earlier)
	}
	return err
}

// hasControl finds what cannot be seen in a cell, yet would keep it from matching.
func hasControl(text string) bool {
	for i := range len(text) {
		if text[i] < ' ' || text[i] == 0x7f {
			return true
		}
	}
	return false
}

// check asks Check about a cell. Most files have a few limits, many times over.
func (l *loader) check(c cell) error {
	if hasControl(c.text) {
		return fmt.Errorf("%s %w", l.Fields[c.field], errControl)
	}
	if l.Check == nil || c.text == "" || l.accepted[c] {
		return nil
	}
	err := l.Check(c.field, c.text)
	if err != nil {
		return fmt.Errorf("%s: %w", l.Fields[c.field], err)
	}
	if len(l.accepted) == maxAccepted {
		clear(l.accepted)
	}
	l.accepted[c] = true
	return nil
}
