package redisstore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// startChecking runs checkEviction, and returns a function that ends it and waits.
func (s *remote) startChecking() (stop func()) {
	ctx, cancel := context.WithCancel(s.closed)
	var running sync.WaitGroup
	running.Go(func() { s.checkEviction(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// checkEviction warns, once Redis first answers, if it may evict usage. It reads
// INFO, since managed services forbid CONFIG.
func (s *remote) checkEviction(ctx context.Context) {
	for {
		policy, err := s.evictingPolicy(ctx)
		if policy != "" {
			s.log.Warn("Redis evicts keys when it is full, which resets their budgets; set maxmemory-policy to noeviction",
				"policy", policy)
			return
		}
		if err == nil {
			return
		}
		forbidden := redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command")
		if forbidden {
			s.log.Info("cannot tell whether Redis evicts keys; let its user run INFO", "cause", err)
			return
		}
		select { // the breaker reports any other failure
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}

// evictingPolicy returns the maxmemory-policy of a primary that evicts, or "".
func (s *remote) evictingPolicy(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, max(s.timeout, time.Second))
	defer cancel()
	if s.lanes.cluster == nil {
		return evictingPolicyOf(ctx, s.client)
	}
	var found atomic.Value
	err := s.lanes.cluster.ForEachMaster(ctx, func(ctx context.Context, shard *redis.Client) error {
		policy, err := evictingPolicyOf(ctx, shard)
		if policy != "" {
			found.Store(policy)
		}
		return err
	})
	policy, _ := found.Load().(string)
	return policy, err
}

func evictingPolicyOf(ctx context.Context, server redis.UniversalClient) (string, error) {
	info := redis.NewInfoCmd(ctx, "info", "memory")
	if err := server.Process(ctx, info); err != nil {
		return "", err
	}
	policy := info.Item("Memory", "maxmemory_policy")
	unbounded := info.Item("Memory", "maxmemory") == "0"
	if policy == "noeviction" || unbounded {
		return "", nil
	}
	return policy, nil
}
