package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
}

// Each shell runs mete with the line so far in COMP_LINE, and offers file
// names if it prints nothing.
var completionSetUp = map[string]string{
	"bash": "complete -o default -C mete mete",
	"zsh":  "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\nautoload -U bashcompinit && bashcompinit\ncomplete -o default -C mete mete",
	"fish": "complete -c mete -a '(COMP_LINE=(commandline -cp) mete)'",
}

func (c *completionCmd) Run(s streams) error {
	_, err := fmt.Fprintln(s.out, completionSetUp[c.Shell])
	return err
}

// lineToComplete returns the command line up to the cursor, or "" unless a
// shell is asking for completions.
func lineToComplete() string {
	line := []rune(os.Getenv("COMP_LINE"))
	cursor, err := strconv.Atoi(os.Getenv("COMP_POINT"))
	if err == nil && cursor > 0 && cursor < len(line) {
		line = line[:cursor]
	}
	return string(line)
}

// complete prints what the line's last word may become. It reads kong's model
// itself, since the libraries for that rest on packages that nobody maintains.
func complete(w io.Writer, root *kong.Node, line string, args []string) {
	start := strings.LastIndexAny(line, " \t") + 1
	before, word := strings.Fields(line[:start]), line[start:]
	if len(before) == 0 {
		return
	}
	// Bash splits words at "=", and replaces only the part that it passes as
	// the second of three arguments.
	kept := ""
	if len(args) == 3 && strings.HasSuffix(word, args[1]) {
		kept = strings.TrimSuffix(word, args[1])
	}
	for _, choice := range choices(root, before[1:], word) {
		if strings.HasPrefix(choice, word) {
			fmt.Fprintln(w, strings.TrimPrefix(choice, kept))
		}
	}
}

// choices returns the words that may stand in word's place.
func choices(command *kong.Node, before []string, word string) (all []string) {
	var awaited *kong.Flag // the flag whose value comes next
	arguments := 0
	for _, w := range before {
		child := slices.IndexFunc(command.Children, func(c *kong.Node) bool { return c.Name == w })
		flag := flagsOf(command)[w]
		switch {
		case awaited != nil:
			awaited = nil
		case w == "--":
			return nil
		case flag != nil && !flag.IsBool():
			awaited = flag
		case child >= 0:
			command = command.Children[child]
		case !strings.HasPrefix(w, "-"):
			arguments++
		}
	}

	flags := flagsOf(command)
	name, _, hasValue := strings.Cut(word, "=")
	switch {
	case awaited != nil:
		return valuesOf(awaited.Value, "")
	case hasValue && flags[name] != nil:
		return valuesOf(flags[name].Value, name+"=")
	case strings.HasPrefix(word, "-"):
		for spelling := range flags {
			all = append(all, spelling)
		}
	case arguments < len(command.Positional):
		return valuesOf(command.Positional[arguments], "")
	default:
		for _, child := range command.Children {
			if !child.Hidden {
				all = append(all, child.Name)
			}
		}
	}
	return all
}

// flagsOf returns a command's flags and its parents', by how they are typed.
func flagsOf(command *kong.Node) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range slices.Concat(command.AllFlags(true)...) {
		flags["--"+flag.Name] = flag
		if flag.Short != 0 {
			flags["-"+string(flag.Short)] = flag
		}
	}
	return flags
}

// valuesOf returns an enum's values, each after prefix.
func valuesOf(v *kong.Value, prefix string) (values []string) {
	for _, value := range v.EnumSlice() {
		if value != "" {
			values = append(values, prefix+value)
		}
	}
	return values
}
