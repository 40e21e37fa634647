package formats

import (
	"encoding/json/v2"
	"testing"
	"time"

	"github.com/mete/mete/cmd/mete/internal/node/rulestore"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func openRedis(t *testing.T, server *redistest.Server, c *clock) *redisstore.Store {
	store := must(redisstore.Open(server.URL, redisstore.WithClock(c.now), redisstore.WithTimeout(time.Minute)))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestRedisStateOpens(t *testing.T) {
	var sample struct {
		Tickets tickets
		Keys    contents
	}
	if wanted("redis-state.json") {
		server, c := redistest.Start(t), clockAt(earlier)
		store := openRedis(t, server, c)
		sample.Tickets = newCaller(t, store).charge(c)
		check(t, store.Close())
		sample.Keys = dump(t, server)
		writeJSON(t, "redis-state.json", sample)
	}
	check(t, json.Unmarshal(read(t, "redis-state.json"), &sample))
	newCaller(t, openRedis(t, sample.Keys.load(t), clockAt(opened))).verify(sample.Tickets)
}

func TestRulesInRedisOpen(t *testing.T) {
	open := func(server *redistest.Server) *rulestore.Store {
		store := must(rulestore.Open(server.URL, "mete:"))
		t.Cleanup(func() { _ = store.Close() })
		return store
	}
	const first, second = "rules: [{name: all, limit: 1/s}]\n", "rules: [{name: all, limit: 2/s}]\n"
	if wanted("redis-rules.json") {
		server := redistest.Start(t)
		store := open(server)
		must(store.Push(t.Context(), must(store.Push(t.Context(), rulestore.ID{}, first)).ID, second))
		writeJSON(t, "redis-rules.json", dump(t, server))
	}
	var keys contents
	check(t, json.Unmarshal(read(t, "redis-rules.json"), &keys))
	store := open(keys.load(t))
	current := must(store.Current(t.Context()))
	if old := must(store.Get(t.Context(), 1)); current.Number != 2 || current.Text != second || old.Text != first {
		t.Errorf("got %#v after %#v", current, old)
	}
	if next := must(store.Push(t.Context(), current.ID, first)); next.Number != 3 {
		t.Errorf("the next version is %v", next.ID)
	}
}

// contents are a Redis's keys without their TTLs, in a form that any version of
// Redis or Valkey can load.
type contents map[string]value

type value struct {
	String    []byte   `json:",omitempty"`
	SortedSet []member `json:",omitempty"`
}

type member struct {
	Score  float64
	Member []byte
}

func dump(t *testing.T, server *redistest.Server) contents {
	ctx, client, all := t.Context(), server.Client(), contents{}
	for _, key := range must(client.Keys(ctx, "*").Result()) {
		var v value
		if client.Type(ctx, key).Val() == "string" {
			v.String = must(client.Get(ctx, key).Bytes())
		} else {
			for _, z := range must(client.ZRangeWithScores(ctx, key, 0, -1).Result()) {
				v.SortedSet = append(v.SortedSet, member{z.Score, []byte(z.Member.(string))})
			}
		}
		all[key] = v
	}
	return all
}

func (c contents) load(t *testing.T) *redistest.Server {
	server := redistest.Start(t)
	for key, v := range c {
		if v.String != nil {
			server.Do("SET", key, v.String)
		}
		for _, m := range v.SortedSet {
			server.Do("ZADD", key, m.Score, m.Member)
		}
	}
	return server
}
