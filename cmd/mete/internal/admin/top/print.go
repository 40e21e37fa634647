package top

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/internal/text/hint"
)

// printJSON writes JSON that is safe to show in a terminal.
func printJSON(w io.Writer, report Report) error {
	var text strings.Builder
	if err := jsonout.Write(&text, report); err != nil {
		return err
	}
	printable := strings.Map(func(c rune) rune {
		if strconv.IsPrint(c) || c == '\n' {
			return c
		}
		return '\uFFFD' // the escapes of hint.Printable are not all JSON's
	}, text.String())
	_, err := io.WriteString(w, printable)
	return err
}

func (c Command) printTable(w io.Writer, report Report) error {
	window := max(wholeSeconds(report.WindowMS), time.Second)
	if len(report.Rules) == 0 && c.Filter != "" {
		_, err := fmt.Fprintf(w, "No key that was refused in the last %v passes the filter.\n", window)
		return err
	}
	if len(report.Rules) == 0 {
		_, err := fmt.Fprintf(w, "No refusals in the last %v.\n", window)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Refusals in the last %v:\n\nREFUSED\tLAST\tSTATE\tRULE AND KEY\n", window)
	more := 0
	for _, rule := range report.Rules {
		more += rule.MoreKeys
		unlisted := int64(rule.Refused)
		for _, key := range rule.Keys {
			unlisted -= int64(key.Refused)
			fmt.Fprintf(table, "%s\t%v ago\t%s\t%s\n", humanize.Comma(int64(key.Refused)),
				wholeSeconds(key.LastRefusedMS), stateWord(rule, key.Banned), resetArguments(rule, key))
		}
		if unlisted > 0 {
			fmt.Fprintf(table, "%s\t\t%s\t%s (the rest)\n",
				humanize.Comma(unlisted), stateWord(rule, false), shellWord(rule.Rule))
		}
	}
	if more > 0 {
		fmt.Fprintf(table, "\nThe list is cut: --offset %d goes on with %s. --filter TEXT finds one.\n",
			c.Offset+c.Keys, english.Plural(more, "more key", ""))
	}
	return table.Flush()
}

func wholeSeconds(ms int64) time.Duration {
	return (time.Duration(ms) * time.Millisecond).Round(time.Second)
}

func stateWord(rule Rule, banned bool) string {
	switch {
	case rule.Shadow:
		return "shadow"
	case banned:
		return "banned"
	}
	return "limited"
}

// resetArguments names a key as mete reset takes it.
func resetArguments(rule Rule, key Key) string {
	words := []string{shellWord(rule.Rule)}
	for _, name := range rule.Key {
		words = append(words, shellWord(name)+"="+shellWord(key.Attributes[name]))
	}
	return strings.Join(words, " ")
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// shellWord quotes text, which a client may have chosen, so that it is safe to
// paste. Backslashes go outside the quotes, where fish reads them as sh does.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(hint.Printable(text)) + "'"
}
