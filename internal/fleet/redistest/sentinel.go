package redistest

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

// MasterName is the name under which the sentinels know the primary.
const MasterName = "limits"

// Sentinel is a primary, its replica and three sentinels.
type Sentinel struct {
	URL              string
	Primary, Replica *Server
	Sentinels        []*Server

	t testing.TB
}

// StartSentinel runs a Sentinel set. Left alone, it replaces a dead or paused
// primary after a few seconds; Promote is quicker.
func StartSentinel(t testing.TB) *Sentinel {
	t.Helper()
	s := &Sentinel{t: t, Primary: Start(t, "--repl-diskless-sync-delay", "0")}
	s.Replica = Start(t, "--repl-diskless-sync-delay", "0", "--replicaof", "127.0.0.1", s.Primary.Port())
	s.Sync()
	config := fmt.Sprintf(`sentinel monitor %[1]s 127.0.0.1 %[2]s 2
sentinel down-after-milliseconds %[1]s 2000
sentinel failover-timeout %[1]s 5000
`, MasterName, s.Primary.Port())
	for range 3 {
		s.Sentinels = append(s.Sentinels, start(t, config, "--sentinel"))
	}
	s.URL = fmt.Sprintf("%s?addr=%s&addr=%s&master_name=%s",
		s.Sentinels[0].URL, s.Sentinels[1].Addr, s.Sentinels[2].Addr, MasterName)
	return s
}

// Client returns a new client with go-redis's defaults, closed at cleanup.
func (s *Sentinel) Client() *redis.Client {
	options := redis.FailoverOptions{MasterName: MasterName}
	for _, sentinel := range s.Sentinels {
		options.SentinelAddrs = append(options.SentinelAddrs, sentinel.Addr)
	}
	client := redis.NewFailoverClient(&options)
	s.t.Cleanup(func() { _ = client.Close() })
	return client
}

// Sync waits until the replica has every write made so far.
func (s *Sentinel) Sync() {
	s.t.Helper()
	ctx := context.Background()
	Await(s.t, "the replica to catch up", func() bool {
		// WAIT covers only what came before this connection's last write.
		pipe := s.Primary.client.Pipeline()
		pipe.Set(ctx, "redistest:sync", 1, 0)
		pipe.Del(ctx, "redistest:sync")
		acks := pipe.Do(ctx, "WAIT", 1, 100)
		_, err := pipe.Exec(ctx)
		return err == nil && acks.Val() == int64(1)
	})
}

// Promote makes the sentinels fail over, whether or not the primary is alive.
// It returns once all of them name the replica, having swapped Primary and Replica.
func (s *Sentinel) Promote() {
	s.t.Helper()
	ctx := context.Background()
	promoted := func(sentinel *Server) bool {
		addr, _ := sentinel.client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", MasterName).StringSlice()
		return strings.Join(addr, ":") == s.Replica.Addr
	}
	Await(s.t, "a failover to start", func() bool {
		first := s.Sentinels[0]
		return promoted(first) || first.client.Do(ctx, "SENTINEL", "FAILOVER", MasterName).Err() == nil
	})
	for _, sentinel := range s.Sentinels {
		Await(s.t, "the sentinels to agree", func() bool { return promoted(sentinel) })
	}
	s.Primary, s.Replica = s.Replica, s.Primary
}
