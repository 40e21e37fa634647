// Package detach finishes work that a caller who has given up still owes.
package detach

import (
	"context"
	"time"
)

// Run calls f with ctx's values but not its end. At ctx's deadline it reports
// that f has not finished, and leaves it to go on. So f must log its own errors.
func Run(ctx context.Context, f func(context.Context)) (finished bool) {
	detached := context.WithoutCancel(ctx)
	deadline, ok := ctx.Deadline()
	if !ok {
		f(detached)
		return true
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		f(detached)
	}()
	select {
	case <-done:
		return true
	case <-time.After(time.Until(deadline)):
		return false
	}
}
