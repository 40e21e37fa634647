package table

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
)

// The decoder's own errors are not passed on, since they quote the text.
var errNotObject = errors.New("the line is not one valid JSON object: it is cut short, has a syntax error or repeats a name")

// An objectReader takes what is wanted from one line after another.
type objectReader struct {
	names   []string // the fields, then the key's two names
	texts   []string // what the latest line has under each
	met     []bool   // whether any line has had each
	decoder jsontext.Decoder
	input   bytes.Buffer
	name    []byte
}

func (l *loader) readJSONLines(text io.Reader) error {
	fields := len(l.Fields)
	o := &objectReader{texts: make([]string, fields+2), met: make([]bool, fields+2)}
	o.names = append(o.names, l.Fields...)
	o.names = append(o.names, l.By, l.By+hashSuffix)

	lines := bufio.NewScanner(text)
	lines.Buffer(nil, 2*maxRowBytes)
	for line := 1; lines.Scan(); line++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := o.read(lines.Bytes()); err != nil {
			return lineError{line, err}
		}
		key, err := l.chooseKey(o.texts[fields], o.texts[fields+1])
		if err != nil {
			return lineError{line, err}
		}
		if err := l.add(line, key, o.texts[:fields]); err != nil {
			return lineError{line, err}
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	// No header shows a misspelt name. But nor need any account have the field yet.
	for i, name := range l.Fields {
		if !o.met[i] {
			l.Log.Warn("no line of a lookup file has a field", "file", l.Path, "field", name)
		}
	}
	return nil
}

// chooseKey returns a row's key, which must be of the same kind as the first row's.
func (l *loader) chooseKey(plain, hashed string) (string, error) {
	if l.index.rows == 0 {
		l.index.hashed = hashed != ""
	}
	key, other := plain, hashed
	if l.index.hashed {
		key, other = hashed, plain
	}
	if other != "" {
		return "", l.errBothKeys()
	}
	return key, nil
}

func (o *objectReader) read(line []byte) error {
	clear(o.texts)
	o.input.Reset()
	o.input.Write(line)
	o.decoder.Reset(&o.input)
	opening, err := o.decoder.ReadToken()
	if opening.Kind() == '[' {
		return errors.New("the line begins an array; write one object on each line, as jq -c '.[]' does")
	}
	if err != nil || opening.Kind() != '{' {
		return errNotObject
	}
	for o.decoder.PeekKind() == '"' {
		if err := o.readMember(); err != nil {
			return err
		}
	}
	_, err = o.decoder.ReadToken() // only the closing brace is valid here
	if err != nil || len(bytes.TrimSpace(line[o.decoder.InputOffset():])) > 0 {
		return errNotObject
	}
	return nil
}

func (o *objectReader) readMember() error {
	quoted, err := o.decoder.ReadValue()
	if err != nil {
		return errNotObject
	}
	o.name, err = jsontext.AppendUnquote(o.name[:0], quoted)
	if err != nil {
		return errNotObject
	}
	value, err := o.decoder.ReadValue()
	if err != nil {
		return errNotObject
	}
	for i, name := range o.names {
		if name != string(o.name) {
			continue
		}
		o.met[i] = true
		o.texts[i], err = textOf(value)
		if err != nil {
			return fmt.Errorf("%s %w", name, err)
		}
	}
	return nil
}

// textOf keeps a number as it is written, so that a long one loses no digits.
func textOf(value jsontext.Value) (string, error) {
	switch value.Kind() {
	case 'n':
		return "", nil
	case '{', '[':
		return "", errors.New("is an object or an array; it must be a string, a number, a boolean or null")
	case '"':
		var room [128]byte
		text, err := jsontext.AppendUnquote(room[:0], value)
		return string(text), err
	}
	return string(value), nil
}
