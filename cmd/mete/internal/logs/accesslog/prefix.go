package accesslog

import (
	"bytes"
	"strings"
	"time"
)

// An envelope is a line taken apart into what the server wrote, and what a
// container runtime or syslog put around that.
type envelope struct {
	text    []byte
	origin  []byte // the container's name
	written []byte // when the text was written, in ISO 8601
	stream  int    // stdout or stderr
	framed  bool   // the line is from a runtime's file, and its text may be a piece
	partial bool   // the text goes on in the stream's next line
	quoted  bool   // the text is a JSON string
}

const (
	stdout = iota
	stderr
)

// open takes off the prefixes of a line, down to the frame of a runtime's file.
// What it does not know stays in the text, for the formats to refuse.
func (e *envelope) open(line []byte) {
	e.text = line
	e.framed = false
	for {
		length := len(e.text)
		e.cutPrefixes()
		if e.framed || len(e.text) == length {
			return
		}
	}
}

func (e *envelope) cutPrefixes() {
	e.cutKubectl()
	e.cutCompose()
	e.cutPriority()
	dated := e.cutDate()
	if !dated {
		e.cutDocker()
		return
	}
	e.cutStream()
	if !e.framed {
		e.cutProgram()
	}
}

// cutKubectl takes off "[pod/NAME/CONTAINER] ".
func (e *envelope) cutKubectl() {
	if bytes.HasPrefix(e.text, []byte("[pod/")) {
		e.origin, e.text = word(e.text)
	}
}

// cutCompose takes off "NAME | ", in which the name is padded with spaces.
func (e *envelope) cutCompose() {
	if len(e.text) == 0 || e.text[0] == '{' || e.text[0] == '[' {
		return
	}
	name, rest := word(e.text)
	for len(rest) > 0 && rest[0] == ' ' {
		rest = rest[1:]
	}
	if len(rest) > 0 && rest[0] == '|' {
		e.origin = name
		e.text = bytes.TrimPrefix(rest[1:], []byte(" "))
	}
}

// cutPriority takes off syslog's "<134>", or the "<134>1 " and header of RFC 5424:
//
//	time host program process message-id data
func (e *envelope) cutPriority() {
	if !bytes.HasPrefix(e.text, []byte("<")) {
		return
	}
	priority, rest, closed := bytes.Cut(e.text[1:], []byte(">"))
	if !closed || !onlyDigits(priority) {
		return
	}
	e.text = rest
	rest, hasHeader := bytes.CutPrefix(rest, []byte("1 "))
	if !hasHeader {
		return
	}
	written, rest := word(rest)
	for range 4 {
		_, rest = word(rest)
	}
	if text, noData := bytes.CutPrefix(rest, []byte("- ")); noData {
		e.written = written
		e.text = text
	}
}

// cutDate takes off a time in ISO 8601, or in syslog's older form.
func (e *envelope) cutDate() (found bool) {
	switch {
	case startsWithISODate(e.text):
		e.written, e.text = word(e.text)
	case startsWithSyslogDate(e.text):
		_, e.text = word(e.text[len(time.Stamp):])
	default:
		return false
	}
	return true
}

func startsWithISODate(b []byte) bool {
	return len(b) > len(time.DateTime) && b[4] == '-' && b[7] == '-' && b[10] == 'T' && b[13] == ':' && isDigit(b[0])
}

func startsWithSyslogDate(b []byte) bool {
	return len(b) > len(time.Stamp) && b[3] == ' ' && b[6] == ' ' && b[9] == ':' && b[12] == ':' &&
		strings.Contains(months, string(b[:3]))
}

const months = "JanFebMarAprMayJunJulAugSepOctNovDec"

// cutStream takes off what follows the time in the kubelet's files: "stdout F ",
// with P for a part of a line.
func (e *envelope) cutStream() {
	name, rest := word(e.text)
	if string(name) != "stdout" && string(name) != "stderr" {
		return
	}
	tags, text := word(rest)
	tag, _, _ := bytes.Cut(tags, []byte(":"))
	if string(tag) != "F" && string(tag) != "P" {
		return
	}
	e.setStream(name)
	e.partial = string(tag) == "P"
	e.text = text
}

func (e *envelope) setStream(name []byte) {
	e.framed = true
	if bytes.HasPrefix(name, []byte("stderr")) {
		e.stream = stderr
	}
}

// cutProgram takes off what follows the time in syslog: "[host] program[pid]: ".
func (e *envelope) cutProgram() {
	rest := e.text
	for range 2 {
		var name []byte
		name, rest = word(rest)
		if len(name) == 0 || name[0] == '{' || name[0] == '#' {
			return // JSON, or a W3C directive
		}
		endsAtFirstColon := len(name) > 1 && bytes.IndexByte(name, ':') == len(name)-1
		isClient := string(name) == "unix:" // as nginx logs a Unix socket
		if endsAtFirstColon && !isClient {
			e.text = rest
			return
		}
	}
}

// cutDocker takes off the object of Docker's json-file driver. The text of a
// whole line ends with a newline.
//
//	{"log":"text\n","stream":"stdout","time":"2006-01-02T15:04:05Z"}
func (e *envelope) cutDocker() {
	const start = `{"log":`
	if !bytes.HasPrefix(e.text, []byte(start+`"`)) {
		return
	}
	text, rest, found := bytes.CutLast(e.text[len(start):], []byte(`,"stream":"`))
	if !found || !bytes.HasPrefix(rest, []byte("std")) {
		return
	}
	e.setStream(rest)
	if _, written, found := bytes.CutLast(rest, []byte(`"time":"`)); found {
		e.written, _, _ = bytes.Cut(written, []byte(`"`))
	}
	before, endsInN := bytes.CutSuffix(text, []byte(`n"`))
	backslashes := len(before) - len(bytes.TrimRight(before, `\`))
	e.partial = !endsInN || backslashes%2 == 0
	e.quoted = true
	e.text = text
}
