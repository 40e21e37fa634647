package main

import (
	"slices"
	"time"
)

const (
	// A balancer goes on sending for a few seconds after a node is told to stop.
	exposedDrainDelay = 5 * time.Second
	// The admin port closes last, and must not hold up the save.
	adminDrainTimeout = time.Second
)

// drainFlags say how a node stops.
type drainFlags struct {
	DrainDelay   *time.Duration `placeholder:"5s" help:"How long to go on serving after SIGTERM, while /readyz is 503. The default is 5s if a port is beyond loopback, else 0s."`
	DrainTimeout time.Duration  `default:"20s" help:"How long the requests in progress then have to finish."`
}

func (f *drainFlags) checkDrain() error {
	if f.DrainTimeout < 0 || f.drainDelay(nil) < 0 {
		return usagef("--drain-delay and --drain-timeout cannot be negative")
	}
	return nil
}

func (f *drainFlags) drainDelay(ports []port) time.Duration {
	if f.DrainDelay != nil {
		return *f.DrainDelay
	}
	if slices.ContainsFunc(ports, func(p port) bool { return !p.address.IsLoopback() }) {
		return exposedDrainDelay
	}
	return 0
}
