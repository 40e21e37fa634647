// Package completion answers a shell's tab key. It reads kong's model itself,
// since the libraries for that rest on packages that nobody maintains.
package completion

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
)

// Each shell runs mete with the line so far in COMP_LINE, and offers file
// names if it prints nothing.
var setUp = map[string]string{
	"bash": "complete -o default -C mete mete",
	"zsh": "(( $+functions[compdef] )) || { autoload -U compinit && compinit }\n" +
		"autoload -U bashcompinit && bashcompinit\n" +
		"complete -o default -C mete mete",
	"fish": "complete -c mete -a '(COMP_LINE=(commandline -cp) mete)'",
}

// SetUp returns the lines that turn completion on in bash, zsh or fish.
func SetUp(shell string) string { return setUp[shell] }

// Line returns the command line up to the cursor, or "" unless a shell is
// asking for completions.
func Line() string {
	line := []rune(os.Getenv("COMP_LINE"))
	cursor, err := strconv.Atoi(os.Getenv("COMP_POINT"))
	if err == nil && cursor > 0 && cursor < len(line) {
		line = line[:cursor]
	}
	return string(line)
}

// Write prints what the line's last word may become. args are those that the
// shell ran mete with.
func Write(w io.Writer, root *kong.Node, line string, args []string) {
	start := strings.LastIndexAny(line, " \t") + 1
	before := strings.Fields(line[:start])
	word := line[start:]
	if len(before) == 0 {
		return
	}
	// Bash splits words at "=", and replaces only the part that it passes as
	// the second of three arguments.
	kept := ""
	if len(args) == 3 && strings.HasSuffix(word, args[1]) {
		kept = strings.TrimSuffix(word, args[1])
	}
	for _, choice := range follow(root, before[1:]).choices(word) {
		if strings.HasPrefix(choice, word) {
			fmt.Fprintln(w, strings.TrimPrefix(choice, kept))
		}
	}
}

// A position is where in the grammar some words lead.
type position struct {
	command    *kong.Node
	arguments  int        // how many of the command's arguments are given
	awaited    *kong.Flag // the flag whose value comes next, if any
	afterFlags bool       // "--" has been typed
}

func follow(root *kong.Node, words []string) position {
	p := position{command: root}
	for _, word := range words {
		child := slices.IndexFunc(p.command.Children, func(c *kong.Node) bool { return c.Name == word })
		flag := flagsOf(p.command)[word]
		switch {
		case p.awaited != nil:
			p.awaited = nil
		case word == "--":
			p.afterFlags = true
		case flag != nil && !flag.IsBool():
			p.awaited = flag
		case child >= 0:
			p.command = p.command.Children[child]
		case !strings.HasPrefix(word, "-"):
			p.arguments++
		}
	}
	return p
}

// choices returns the words that may stand in word's place.
func (p position) choices(word string) []string {
	flags := flagsOf(p.command)
	name, _, hasValue := strings.Cut(word, "=")
	switch {
	case p.afterFlags:
		return nil
	case p.awaited != nil:
		return valuesOf(p.awaited.Value, "")
	case hasValue && flags[name] != nil:
		return valuesOf(flags[name].Value, name+"=")
	case strings.HasPrefix(word, "-"):
		return slices.Sorted(maps.Keys(flags))
	case p.arguments < len(p.command.Positional):
		return valuesOf(p.command.Positional[p.arguments], "")
	}
	var commands []string
	for _, child := range p.command.Children {
		if !child.Hidden {
			commands = append(commands, child.Name)
		}
	}
	return commands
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
func valuesOf(v *kong.Value, prefix string) []string {
	var values []string
	for _, value := range v.EnumSlice() {
		if value != "" {
			values = append(values, prefix+value)
		}
	}
	return values
}
