// Package cli has what the commands share: reading a command line without
// showing its secrets, usage errors, and stopping on a signal.
package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// UsageError is a fault in the command line.
type UsageError struct{ error }

// Usagef formats a [UsageError].
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// UntilSignal returns a context that ends at SIGINT or SIGTERM. A second
// signal ends the process at once.
func UntilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
