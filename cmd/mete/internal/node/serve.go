package node

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A balancer goes on sending for a few seconds after a node is told to stop.
const exposedDrainDelay = 5 * time.Second

// serveAll serves bound ports until told ends, or one of them fails. It then
// stops in this order:
//
//  1. Readiness fails, so that balancers send no more.
//  2. The doors serve on for the drain delay, unless a port has failed.
//  3. The doors finish the requests in progress.
//  4. The admin port closes.
func (n *node) serveAll(told context.Context, ports []Port) error {
	var addresses []any
	for _, p := range ports {
		addresses = append(addresses, p.name(), p.listener.Addr())
	}
	n.log.Info("serving", addresses...)

	doorsCtx, stopDoors := context.WithCancel(context.WithoutCancel(told))
	defer stopDoors()
	adminCtx, stopAdmin := context.WithCancel(context.WithoutCancel(told))
	defer stopAdmin()
	var doors, admin sync.WaitGroup
	errs := make([]error, len(ports))
	for i, p := range ports {
		ctx, group := doorsCtx, &doors
		if p.audience == operators {
			ctx, group = adminCtx, &admin
		}
		group.Go(func() {
			errs[i] = p.serve(ctx, p.listener)
			stopDoors() // a port that fails stops the node
		})
	}

	select {
	case <-doorsCtx.Done():
		n.withdraw()
	case <-told.Done():
		n.withdraw()
		delay := n.config.drainDelay(ports)
		n.log.Info("stopping", "drain_delay", delay)
		sleep(doorsCtx, delay)
	}
	stopDoors()
	doors.Wait()
	stopAdmin()
	admin.Wait()

	if err := errors.Join(errs...); err != nil {
		return err
	}
	n.log.Info("stopped")
	return nil
}

// withdraw tells balancers to send no more.
func (n *node) withdraw() {
	n.stopping.Store(true)
	for _, tell := range n.onStopping {
		tell()
	}
}

func (c *Config) drainDelay(ports []Port) time.Duration {
	if c.DrainDelay != nil {
		return *c.DrainDelay
	}
	exposed := slices.ContainsFunc(ports, func(p Port) bool { return !p.address.IsLoopback() })
	if exposed {
		return exposedDrainDelay
	}
	return 0
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
