package rulefile

import (
	"cmp"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/internal/text/safeyaml"
)

// syntaxError words a fault that the YAML library found.
func syntaxError(data []byte, err error, tooDeep bool) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Line: 1, Err: err}
	}
	if cause.Stage == yaml.ComposerStage { // the library's message quotes the alias
		at := &yaml.Node{Line: max(cause.Mark.Line, 1), Column: cause.Mark.Column}
		return errorAt(at, "invalid YAML: the alias %s has no anchor; %s", secret{}, safeyaml.Fix(data, cause))
	}
	line, text := safeyaml.FaultLine(data, cause), cause.Message
	if cause.ContextMsg != "" {
		text += fmt.Sprintf(" (%s from line %d)", cause.ContextMsg, cmp.Or(cause.ContextMark.Line, line))
	}
	fix := safeyaml.Fix(data, cause)
	if tooDeep {
		fix = "rules are never nested this deep, so look for unclosed brackets"
	}
	return &Error{Line: line, Err: fmt.Errorf("invalid YAML: %s; %s", text, fix)}
}
