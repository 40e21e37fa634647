package cli

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/mete/mete/cmd/mete/internal/door/access"
)

// A Parser reads one command line, and keeps its secrets out of every message.
//
// A flag's type says whether it takes a secret. An [access.Token] or a
// [Sensitive] does, and prints hidden. A plain string may be quoted by any
// error, so it is refused a URL with a password.
type Parser struct {
	kong   *kong.Kong
	helped bool
}

// NewParser returns a parser for a kong grammar.
func NewParser(grammar any, options ...kong.Option) *Parser {
	p := new(Parser)
	own := []kong.Option{
		kong.Exit(func(int) { p.helped = true }), // only --help asks to exit
		kong.TypeMapper(reflect.TypeFor[access.Token](), kong.MapperFunc(decodeToken)),
	}
	p.kong = kong.Must(grammar, slices.Concat(options, own)...)
	return p
}

// Model returns the tree of commands and flags.
func (p *Parser) Model() *kong.Node { return p.kong.Model.Node }

// Run runs the command that args name, or returns a [UsageError].
func (p *Parser) Run(args []string) error {
	command, err := p.kong.Parse(args)
	if p.helped {
		return nil
	}
	if err != nil {
		return UsageError{p.describeFault(args)}
	}
	for _, value := range valuesOf(command.Selected()) {
		if slices.ContainsFunc(plainStrings(value), isURLWithSecret) {
			return Usagef("%s does not take a URL with a password; Redis's goes in --store", value.ShortSummary())
		}
	}
	return command.Run()
}

// describeFault says why args do not parse. Kong quotes what it cannot read, so
// its error comes from a second reading, of arguments whose secrets are masked.
func (p *Parser) describeFault(args []string) error {
	var masked []string
	for _, arg := range args {
		masked = append(masked, Sensitive(arg).String())
	}
	maskEnvironment(p.Model())

	_, err := p.kong.Parse(masked)
	if err == nil {
		return errors.New("an argument is not valid, and is not shown since it may hold a secret")
	}
	if stoppedAtWord(err) && slices.ContainsFunc(args, namesToken) {
		return errors.New("unexpected argument, not shown since it may be a token; " +
			"write --token=SECRET, in quotes if it has spaces")
	}
	if stoppedAtWord(err) && slices.ContainsFunc(args, namesHeader) {
		return errors.New("unexpected argument, not shown since it may be a key; " +
			"write --upstream-header 'Name: value', with the quotes")
	}
	return err
}

// maskEnvironment has each flag whose variable holds a secret take the masked
// text in its place.
func maskEnvironment(command *kong.Node) {
	for _, value := range valuesOf(command) {
		for _, name := range value.Tag.Envs {
			text := Sensitive(os.Getenv(name))
			if text.hasSecret() {
				value.Tag.Envs = nil
				value.Default = text.String()
				value.HasDefault = true
			}
		}
	}
	for _, child := range command.Children {
		maskEnvironment(child)
	}
}

// stoppedAtWord reports whether kong gave up at an argument that is not a flag.
func stoppedAtWord(err error) bool {
	parse, ok := errors.AsType[*kong.ParseError](err)
	if !ok || parse.Context == nil || parse.Context.Error == nil {
		return false
	}
	read := parse.Context.Path
	unread := read[len(read)-1].Remainder()
	if len(unread) > 0 && unread[0] == "--" {
		return true // only words follow it
	}
	return len(unread) > 0 && !strings.HasPrefix(unread[0], "-")
}

// namesToken reports whether arg is like --token, --admin-token=x or METE_TOKEN=x.
func namesToken(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	isPath := strings.ContainsAny(name, "/.")
	return !isPath && strings.HasSuffix(strings.ToLower(name), "token")
}

// namesHeader reports whether arg is like --upstream-header or METE_UPSTREAM_HEADER=x.
func namesHeader(arg string) bool {
	return strings.Contains(strings.ReplaceAll(strings.ToLower(arg), "_", "-"), "upstream-header")
}

// decodeToken reads a token's flag. Kong's own error would quote a token that
// begins with "-".
func decodeToken(ctx *kong.DecodeContext, target reflect.Value) error {
	value, err := ctx.Scan.PopValue("token")
	if err != nil {
		return fmt.Errorf(`needs a value; write --%s=VALUE if it begins with "-"`, ctx.Value.Name)
	}
	target.Set(reflect.ValueOf(access.NewToken(fmt.Sprint(value.Value))))
	return nil
}

// valuesOf returns a command's own arguments and flags.
func valuesOf(command *kong.Node) []*kong.Value {
	values := slices.Clone(command.Positional)
	for _, flag := range command.Flags {
		values = append(values, flag.Value)
	}
	return values
}

// plainStrings returns the text in a value whose type hides nothing.
func plainStrings(value *kong.Value) []string {
	switch v := value.Target.Interface().(type) {
	case string:
		return []string{v}
	case []string:
		return v
	case map[string]string:
		return slices.AppendSeq(slices.Collect(maps.Keys(v)), maps.Values(v))
	}
	return nil
}

func isURLWithSecret(text string) bool {
	return strings.Contains(text, "://") && Sensitive(text).hasSecret()
}
