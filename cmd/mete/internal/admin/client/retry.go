package client

import (
	"context"
	"time"
)

// retryPauses outlast a lost reply or a node's restart, but not an outage.
var retryPauses = []time.Duration{200 * time.Millisecond, time.Second}

// Retry calls try until it is done, at most three times. The call that try
// makes must be safe to repeat.
func Retry(ctx context.Context, try func() (done bool)) {
	done := try()
	for _, pause := range retryPauses {
		if done {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		done = try()
	}
}
