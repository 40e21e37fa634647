package node

import (
	"context"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"
)

func TestANodeWithdrawsThenDrainsItsDoorsThenClosesTheAdminPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay, drain = 5 * time.Second, 3 * time.Second
		began := time.Now()
		var withdrawn, doorTold, adminTold time.Duration
		n := &node{config: Config{DrainDelay: new(delay)}, log: slog.New(slog.DiscardHandler)}
		n.onStopping = []func(){func() { withdrawn = time.Since(began) }}
		port := func(who audience, told *time.Duration) Port {
			serve := func(ctx context.Context, _ net.Listener) error {
				<-ctx.Done()
				*told = time.Since(began)
				time.Sleep(drain)
				return nil
			}
			return Port{audience: who, serve: serve, listener: bufconn.Listen(1)}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()

		if err := n.serveAll(ctx, []Port{port(programs, &doorTold), port(operators, &adminTold)}); err != nil {
			t.Fatal(err)
		}
		if withdrawn != time.Second || doorTold != withdrawn+delay || adminTold != doorTold+drain {
			t.Errorf("withdrew at %v, stopped the door at %v and the admin port at %v", withdrawn, doorTold, adminTold)
		}
	})
}
