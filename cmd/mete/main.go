// Command mete is a rate limiter: it serves decisions over HTTP, checks rule
// files and replays access logs through them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve   serveCmd   `cmd:"" help:"Run the decision service."`
	Proxy   proxyCmd   `cmd:"" help:"Run a limiting reverse proxy."`
	Check   checkCmd   `cmd:"" help:"Validate a rule file and say what each rule admits."`
	Replay  replayCmd  `cmd:"" help:"Run logged traffic through rules, on the log's own clock."`
	Suggest suggestCmd `cmd:"" help:"Print the tightest limits that would have spared most keys in logged traffic."`
	Top     topCmd     `cmd:"" help:"Show who is being refused, and by which rule."`
	Reset   resetCmd   `cmd:"" help:"Clear one key's usage and ban."`
	Rules   rulesCmd   `cmd:"" help:"Keep rules in Redis, for nodes started with --rules store."`

	Completion completionCmd `cmd:"" help:"Print the lines that set up a shell's tab completion."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
}

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// usageError is a fault in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	os.Exit(run(context.Background(), os.Args[1:], streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run carries out one command line and returns its exit status.
func run(ctx context.Context, args []string, s streams) int {
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("mete"),
		kong.Description("An exact rate limiter."),
		kong.DefaultEnvars("METE"),
		kong.Writers(s.out, s.err),
		kong.Exit(func(int) { helped = true }), // only --help asks to exit
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(s),
	)
	if line := lineToComplete(); line != "" {
		complete(s.out, parser.Model.Node, line, args)
		return 0
	}
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		err = usageError{withoutTokens(err, args)}
	} else {
		err = command.Run()
	}
	if _, ok := errors.AsType[usageError](err); ok {
		_, _ = fmt.Fprintf(s.err, "mete: %v\nRun \"mete --help\" for usage.\n", redact(err))
		return exitUsage
	}
	if err != nil {
		_, _ = fmt.Fprintf(s.err, "mete: %v\n", redact(err))
		return exitFailure
	}
	return 0
}

// redact hides what may be secret in a URL, since errors quote arguments that
// were given in the wrong place.
func redact(err error) string {
	text := regexp.MustCompile(`(?s)://.*@`).ReplaceAllString(err.Error(), "://…@")
	return regexp.MustCompile(`(?i)(password=)[^&\s]*`).ReplaceAllString(text, "${1}…")
}
