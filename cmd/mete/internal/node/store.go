package node

import (
	"fmt"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/redisstore"
)

// openStore returns the store that --store names.
func (n *node) openStore() (mete.Store, error) {
	if n.config.Store == memoryStore {
		return n.memory, nil
	}
	store, err := redisstore.Open(n.config.Store.Reveal(),
		redisstore.WithPrefix(n.config.StorePrefix),
		redisstore.WithTimeout(n.config.StoreTimeout),
		redisstore.WithNodes(n.config.Nodes),
		redisstore.WithMaxMemory(n.config.MaxMemory),
		redisstore.WithLogger(n.log),
	)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	n.redis = store
	return store, nil
}

func (n *node) closeStore() {
	if n.redis != nil {
		_ = n.redis.Close() // every request has been answered by then
	}
}

// OpenRuleStore opens the rules that are kept in the Redis that --store names.
func OpenRuleStore(url cli.Sensitive, prefix string) (*rulestore.Store, error) {
	if url == memoryStore {
		return nil, cli.Usagef("stored rules need Redis; give its URL, as in --store redis://localhost:6379")
	}
	store, err := rulestore.Open(url.Reveal(), prefix)
	if err != nil {
		return nil, fmt.Errorf("--store: %w", err)
	}
	return store, nil
}
