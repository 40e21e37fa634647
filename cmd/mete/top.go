package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/mete/mete/cmd/mete/internal/admin/top"
	"github.com/mete/mete/cmd/mete/internal/jsonout"
	"github.com/mete/mete/internal/text/hint"
)

type topCmd struct {
	Rule string `arg:"" optional:"" help:"Show only this rule."`
	Keys int    `short:"n" default:"10" help:"How many keys to show for each rule, at most 64."`
	JSON bool   `name:"json" help:"Print JSON."`
	operatorFlags
}

func (c *topCmd) Run(ctx context.Context, s streams) error {
	if c.Keys < 1 || c.Keys > top.MaxKeys {
		return usagef("--keys must be from 1 to %d", top.MaxKeys)
	}
	// A key can lead the fleet without leading on any one node.
	query := url.Values{"n": {strconv.Itoa(top.MaxKeys)}, "rule": {c.Rule}}
	answers, err := askNodes[top.Report](ctx, &c.operatorFlags, "/v1/top?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	var reports []top.Report
	for i, a := range answers {
		if a.err == nil && a.body.Rules == nil {
			answers[i].err = errors.New("the answer is not an admin port's; check the port")
		} else if a.err == nil {
			reports = append(reports, a.body)
		}
	}
	if len(reports) > 0 {
		write := writeTop
		if c.JSON {
			write = writeTopJSON
		}
		if err := write(s.out, top.Merge(reports, c.Keys)); err != nil {
			return err
		}
	}
	switch failed := noteFailures(s.err, answers); {
	case len(reports) == 0:
		return errors.New("no node gave its refusals")
	case failed > 0:
		return fmt.Errorf("the counts leave out %d of %d nodes", failed, len(answers))
	}
	return nil
}

func writeTopJSON(w io.Writer, report top.Report) error {
	var text strings.Builder
	if err := jsonout.Write(&text, report); err != nil {
		return err
	}
	_, err := io.WriteString(w, strings.Map(func(c rune) rune {
		if strconv.IsPrint(c) || c == '\n' {
			return c
		}
		return '\uFFFD' // the escapes of hint.Printable are not all JSON's
	}, text.String()))
	return err
}

// writeTop ends each line with the arguments that mete reset takes.
func writeTop(w io.Writer, report top.Report) error {
	seconds := func(ms int64) time.Duration { return (time.Duration(ms) * time.Millisecond).Round(time.Second) }
	window := max(seconds(report.WindowMS), time.Second)
	if len(report.Rules) == 0 {
		_, err := fmt.Fprintf(w, "No refusals in the last %v.\n", window)
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Refusals in the last %v:\n\nREFUSED\tLAST\tSTATE\tRULE AND KEY\n", window)
	for _, rule := range report.Rules {
		state := func(banned bool) string {
			switch {
			case rule.Shadow:
				return "shadow"
			case banned:
				return "banned"
			}
			return "limited"
		}
		rest := int64(rule.Refused)
		for _, key := range rule.Keys {
			words := []string{shellWord(rule.Rule)}
			for _, name := range rule.Key {
				words = append(words, shellWord(name)+"="+shellWord(key.Attributes[name]))
			}
			rest -= int64(key.Refused)
			fmt.Fprintf(table, "%s\t%v ago\t%s\t%s\n", humanize.Comma(int64(key.Refused)), seconds(key.LastRefusedMS), state(key.Banned), strings.Join(words, " "))
		}
		if rest > 0 {
			fmt.Fprintf(table, "%s\t\t%s\t%s (the rest)\n", humanize.Comma(rest), state(false), shellWord(rule.Rule))
		}
	}
	return table.Flush()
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
