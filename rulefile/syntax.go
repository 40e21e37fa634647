package rulefile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/safeyaml"
)

const fixStar = `quote a value that starts with * or &, like "*.example.com", and define an anchor before its alias`

// syntaxError words a fault that the YAML library found.
func syntaxError(data []byte, err error, tooDeep bool) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Line: 1, Err: err}
	}
	if cause.Stage == yaml.ComposerStage { // the library's message quotes the alias
		at := &yaml.Node{Line: max(cause.Mark.Line, 1), Column: cause.Mark.Column}
		return errorAt(at, "invalid YAML: the alias %s has no anchor; %s", secret{}, fixStar)
	}
	line, text := safeyaml.FaultLine(data, cause), cause.Message
	if cause.ContextMsg != "" {
		text += fmt.Sprintf(" (%s from line %d)", cause.ContextMsg, cmp.Or(cause.ContextMark.Line, line))
	}
	fix := cmp.Or(pastingFix(data, line), syntaxFix(data, cause))
	if tooDeep {
		fix = "rules are never nested this deep, so look for unclosed brackets"
	}
	return &Error{Line: line, Err: fmt.Errorf("invalid YAML: %s; %s", text, fix)}
}

// pastingFix looks for what pasting leaves behind, which may only trip the
// parser on the next line.
func pastingFix(data []byte, line int) string {
	for _, n := range []int{line - 1, line} {
		switch text := lineOf(data, n); {
		case strings.ContainsRune(text, '\u00a0'):
			return fmt.Sprintf("replace the no-break spaces on line %d with ordinary ones", n)
		case strings.HasPrefix(text, "```"):
			return "remove the Markdown fence"
		}
	}
	return ""
}

// syntaxFix goes by the character at which the library stopped, and the one
// that opened what it was reading.
func syntaxFix(data []byte, cause *yaml.LoadError) string {
	stop, opener := characterAt(data, cause.Mark), characterAt(data, cause.ContextMark)
	scanning := cause.Stage == yaml.ScannerStage
	switch {
	case cause.Stage == yaml.ReaderStage:
		return "save the file as UTF-8, with no control characters"
	case stop == '\t':
		return "indent with spaces, not tabs"
	case scanning && strings.ContainsRune(`"'`, opener):
		return `close the quote, and put a value with \ in single quotes`
	case scanning && strings.ContainsRune("*&", opener):
		return fixStar
	case strings.ContainsRune("@%`", stop):
		return "quote a value that starts with @, % or `"
	case strings.ContainsRune("[{", opener), strings.ContainsRune("]},", stop):
		return "close the bracket, put commas between entries, and quote a value that holds any of {}[],"
	}
	return "line up the indentation, put a space after each colon and dash, and quote a value that holds a colon"
}

// lineOf returns line n, from 1, or "" if there is none.
func lineOf(data []byte, n int) string {
	for line := range bytes.Lines(bytes.TrimPrefix(data, []byte("\uFEFF"))) {
		n--
		if n == 0 {
			return string(line)
		}
	}
	return ""
}

// characterAt returns 0 for a mark that is unset or past its line's end.
func characterAt(data []byte, mark yaml.Mark) rune {
	column := 0
	for _, c := range lineOf(data, mark.Line) {
		column++
		if column == mark.Column {
			return c
		}
	}
	return 0
}
