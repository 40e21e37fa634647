// Command mete is a rate limiter: it serves decisions over HTTP, checks rule
// files and replays access logs through them.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	_ "time/tzdata" // for hosts with no zone files

	"github.com/alecthomas/kong"
	"github.com/redis/go-redis/v9/logging"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/completion"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve     serveCmd     `cmd:"" help:"Run the decision service."`
	Proxy     proxyCmd     `cmd:"" help:"Run a limiting reverse proxy."`
	Ratelimit ratelimitCmd `cmd:"" help:"Run in place of envoyproxy/ratelimit, on its variables and its config."`
	Check     checkCmd     `cmd:"" help:"Validate a rule file or a ratelimit config folder, and say what each rule admits."`
	Replay    replayCmd    `cmd:"" help:"Run logged traffic through rules, on the log's own clock."`
	Suggest   suggestCmd   `cmd:"" help:"Print the tightest limits that would have spared most keys in logged traffic."`
	Top       topCmd       `cmd:"" help:"Show who is being refused, and by which rule."`
	Reset     resetCmd     `cmd:"" help:"Clear one key's usage and ban."`
	Usage     usageCmd     `cmd:"" help:"Print what one key, or every key of a rule, has used."`
	Grant     grantCmd     `cmd:"" help:"Add units to one key's current window."`
	Rules     rulesCmd     `cmd:"" help:"Keep rules in Redis, for nodes started with --rules store."`

	Completion completionCmd `cmd:"" help:"Print the lines that set up a shell's tab completion."`
	Version    versionCmd    `cmd:"" help:"Print the version."`
}

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// go-redis would write to standard error in a format of its own. Its failures
// reach the log as the causes of outages and unavailable requests.
func init() { logging.Disable() }

func main() {
	os.Exit(run(context.Background(), commandLine(os.Args), streams{os.Stdin, os.Stdout, os.Stderr}))
}

// run carries out one command line and returns its exit status.
func run(ctx context.Context, args []string, s streams) int {
	err := runCommand(ctx, args, s)
	if err == nil {
		return 0
	}
	fmt.Fprintf(s.err, "mete: %v\n", err)
	if _, ok := errors.AsType[cli.UsageError](err); ok {
		fmt.Fprintln(s.err, `Run "mete --help" for usage.`)
		return exitUsage
	}
	return exitFailure
}

func runCommand(ctx context.Context, args []string, s streams) error {
	parser := cli.NewParser(&commands{},
		kong.Name("mete"),
		kong.Description("An exact rate limiter."),
		kong.DefaultEnvars("METE"),
		kong.Writers(s.out, s.err),
		kong.BindTo(ctx, (*context.Context)(nil)),
		kong.Bind(s),
	)
	if line := completion.Line(); line != "" {
		completion.Write(s.out, parser.Model(), line, args)
		return nil
	}
	return parser.Run(args)
}
