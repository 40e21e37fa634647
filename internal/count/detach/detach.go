// Package detach finishes work that a caller who has given up still owes.
package detach

import (
	"context"
	"time"
)

// Run calls f with ctx's values but not its end, and returns f's error. At
// ctx's deadline it reports that f has not finished, and leaves it to go on.
func Run(ctx context.Context, f func(context.Context) error) (finished bool, err error) {
	detached := context.WithoutCancel(ctx)
	deadline, ok := ctx.Deadline()
	if !ok {
		return true, f(detached)
	}
	done := make(chan error, 1)
	go func() { done <- f(detached) }()
	select {
	case err := <-done:
		return true, err
	case <-time.After(time.Until(deadline)):
		return false, nil
	}
}
