package safeyaml

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v4"
)

const fixStar = `quote a value that starts with * or &, like "*.example.com", and define an anchor before its alias`

// FaultLine gives the line of a syntax error.
func FaultLine(data []byte, cause *yaml.LoadError) int {
	if cause.Mark.Line == 0 { // bad bytes are reported by offset
		return 1 + bytes.Count(data[:min(cause.Mark.Index, len(data))], []byte("\n"))
	}
	return cause.Mark.Line
}

// Fix says how to mend a syntax error.
func Fix(data []byte, cause *yaml.LoadError) string {
	if cause.Stage == yaml.ComposerStage { // an alias has no anchor
		return fixStar
	}
	return cmp.Or(pastingFix(data, FaultLine(data, cause)), syntaxFix(data, cause))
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
