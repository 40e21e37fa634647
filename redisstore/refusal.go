package redisstore

import (
	"errors"
	"net"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete/internal/fleet/failover"
	"github.com/mete/mete/internal/fleet/redisurl"
)

// refusals begin the replies with which Redis turns a script away. Any other may
// be a proxy's, about a call that it had passed on.
var refusals = []string{
	"OOM", "READONLY", "LOADING", "BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN", "NOSCRIPT",
	"NOAUTH", "WRONGPASS", "NOPERM", "max number of clients",
	"CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "CROSSSLOT",
}

// mayHaveRun reports whether the script failed with an error that leaves open
// whether it started.
//
// Redis's errors are text, and go-redis has no value for those that are read here.
func (s script) mayHaveRun() bool {
	err := s.cmd.Err()
	if err == nil || neverSent(err) || redisurl.TooOld(err) {
		return false
	}
	raisedInScript := strings.Contains(err.Error(), "user_script")
	refused := slices.ContainsFunc(refusals, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
	return raisedInScript || !refused
}

// refusedWith reports whether Redis turned the script away with this error.
func (s script) refusedWith(prefix string) bool {
	err := s.cmd.Err()
	return err != nil && redis.HasErrorPrefix(err, prefix) && !s.mayHaveRun()
}

// neverSent reports whether the client failed before it had a connection.
func neverSent(err error) bool {
	if errors.Is(err, failover.ErrNotRun) || errors.Is(err, redis.ErrPoolTimeout) {
		return true
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return true
	}
	noPrimaryNamed := strings.Contains(err.Error(), "sentinels specified")
	return noPrimaryNamed
}
