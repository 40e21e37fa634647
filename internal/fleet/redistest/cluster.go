package redistest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

const slots = 16384

// Cluster is three primaries with no replicas, each with a third of the slots.
type Cluster struct {
	URL     string
	Servers []*Server

	t testing.TB
}

// StartCluster runs a Cluster, giving args to every server. It takes about two
// seconds, which is how long a new primary waits before it serves.
func StartCluster(t testing.TB, args ...string) *Cluster {
	t.Helper()
	const shards = 3
	c := &Cluster{t: t}
	for i := range shards {
		bus := FreePort(t)
		s := Start(t, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, args...)...)
		s.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		s.Do("CLUSTER", "ADDSLOTSRANGE", i*slots/shards, (i+1)*slots/shards-1)
		for _, peer := range c.Servers {
			peer.Do("CLUSTER", "MEET", "127.0.0.1", s.Port(), bus)
		}
		c.Servers = append(c.Servers, s)
	}
	for _, s := range c.Servers {
		Await(t, "the Cluster to form", func() bool {
			return strings.Contains(s.client.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
	c.URL = fmt.Sprintf("%s?addr=%s&addr=%s", c.Servers[0].URL, c.Servers[1].Addr, c.Servers[2].Addr)
	return c
}

// Client returns a new client with go-redis's defaults, closed at cleanup.
func (c *Cluster) Client() *redis.ClusterClient {
	var options redis.ClusterOptions
	for _, s := range c.Servers {
		options.Addrs = append(options.Addrs, s.Addr)
	}
	client := redis.NewClusterClient(&options)
	c.t.Cleanup(func() { _ = client.Close() })
	return client
}

// MoveSlot migrates a slot and its keys by the steps of a live resharding. It
// calls midway before and after the keys move, while both servers share the slot.
func (c *Cluster) MoveSlot(slot int, from, to *Server, midway func()) {
	c.t.Helper()
	source, target := from.Do("CLUSTER", "MYID"), to.Do("CLUSTER", "MYID")
	to.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", source)
	from.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target)
	midway()
	if keys, _ := from.Do("CLUSTER", "GETKEYSINSLOT", slot, 1<<20).([]any); len(keys) > 0 {
		from.Do(append([]any{"MIGRATE", "127.0.0.1", to.Port(), "", 0, 5000, "KEYS"}, keys...)...)
	}
	midway()
	for _, s := range append([]*Server{to, from}, c.Servers...) {
		s.Do("CLUSTER", "SETSLOT", slot, "NODE", target)
	}
}
