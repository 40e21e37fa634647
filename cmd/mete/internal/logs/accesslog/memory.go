package accesslog

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"slices"
)

const maxContainers = 1000

var (
	errUnfinished = errors.New("the log ends inside a line that the container runtime split")
	errDocker     = errors.New(`the "log" of Docker's JSON is not a valid string`)
	errContainers = fmt.Errorf("more than %d containers have a #Fields line", maxContainers)
)

// memory is what a log's earlier lines say about its later ones.
type memory struct {
	pieces  [2][]byte           // the start of each stream's next line
	columns map[string]*columns // the last #Fields of each container; replaced, never changed
}

// fork returns a copy that can go on by itself.
func (m *memory) fork() memory {
	return memory{
		pieces:  [2][]byte{slices.Clip(m.pieces[stdout]), slices.Clip(m.pieces[stderr])},
		columns: m.columns,
	}
}

func (m *memory) unfinished() bool { return m.pieces[stdout] != nil || m.pieces[stderr] != nil }

// An unwrapper gets from each line of a log the text that the server wrote.
type unwrapper struct {
	memory
	envelope        // of the last line
	unquoted []byte // reused for the text of Docker's JSON
}

// unwrap leaves a line's text in the envelope. The error is errBlank for a line
// that only went into the memory.
func (u *unwrapper) unwrap(line []byte) error {
	if len(line) > MaxLine {
		return errLong
	}
	u.envelope = envelope{}
	u.open(clean(line))
	if u.framed {
		if err := u.unquote(); err != nil {
			return err
		}
		if err := u.join(); err != nil {
			return err
		}
		u.open(clean(u.text))
	}
	u.text = bytes.TrimSpace(u.text)
	if bytes.HasPrefix(u.text, []byte("#")) {
		return u.directive()
	}
	return nil
}

// skim brings the memory to the end of some lines, with far less work than parsing them.
func (u *unwrapper) skim(text []byte) {
	hasDirective := bytes.Contains(text, []byte(fieldsDirective))
	for line := range bytes.Lines(text) {
		line = line[:len(line)-len("\n")]
		var e envelope
		e.open(clean(line))
		if hasDirective || e.partial || u.unfinished() {
			_ = u.unwrap(line) // the line's parser reports it
		}
	}
}

func (u *unwrapper) unquote() (err error) {
	if !u.quoted {
		return nil
	}
	u.unquoted, err = jsontext.AppendUnquote(u.unquoted[:0], u.text)
	if err != nil {
		return errDocker
	}
	u.text = u.unquoted
	return nil
}

// join keeps a piece of a line, or puts those that were kept in front of the last.
func (u *unwrapper) join() error {
	kept := u.pieces[u.stream]
	if kept == nil && !u.partial {
		return nil
	}
	// Enough is kept of a long line to tell that it is too long.
	if len(kept) <= MaxLine {
		kept = append(kept, u.text...)
	}
	if u.partial {
		u.pieces[u.stream] = kept
		return errBlank
	}
	u.pieces[u.stream] = nil
	u.text = kept
	if len(kept) > MaxLine {
		return errLong
	}
	return nil
}

// directive reads a line of a W3C log that begins with #.
func (u *unwrapper) directive() error {
	names, isFields := bytes.CutPrefix(u.text, []byte(fieldsDirective))
	if !isFields {
		if isRemark(u.text) {
			return errBlank
		}
		return errFormat
	}
	all := map[string]*columns{string(u.origin): newColumns(string(names))}
	for origin, c := range u.columns {
		if all[origin] == nil {
			all[origin] = c
		}
	}
	if len(all) > maxContainers {
		return errContainers
	}
	u.columns = all
	return errBlank
}

// clean takes off what terminals, editors and log rotation add to a line.
func clean(line []byte) []byte {
	if bytes.IndexByte(line, '\x1b') >= 0 {
		line = colour.ReplaceAll(line, nil)
	}
	// Files that were joined have their byte order marks in the middle, and one
	// that was emptied under its writer begins with zeros.
	line = bytes.TrimPrefix(bytes.TrimLeft(line, "\x00"), []byte("\uFEFF"))
	for len(line) > 0 && (line[0] == ' ' || line[0] == '\t') {
		line = line[1:]
	}
	// A space at the end stays, since a piece of a line may end with one.
	return bytes.TrimSuffix(line, []byte("\r"))
}
