// Package detach finishes work that a caller who has given up still owes.
package detach

import (
	"context"
	"time"
)

// Run calls f with ctx's values but not its end, and returns f's error. At
// ctx's deadline it returns nil and leaves f to finish by itself.
func Run(ctx context.Context, f func(context.Context) error) error {
	detached := context.WithoutCancel(ctx)
	deadline, ok := ctx.Deadline()
	if !ok {
		return f(detached)
	}
	done := make(chan error, 1)
	go func() { done <- f(detached) }()
	select {
	case err := <-done:
		return err
	case <-time.After(time.Until(deadline)):
		return nil
	}
}
