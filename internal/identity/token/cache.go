package token

import (
	"hash/maphash"
	"strings"
	"sync"
	"time"
)

const (
	cacheBytes     = 64 << 20 // some 60,000 tokens of the usual size
	entryOverhead  = 200      // the map's slot and the slices, roughly
	evictionSample = 8
)

// A cache holds verified tokens, in bounded memory. Nothing else enters it, so
// tokens that are made up cannot push them out.
type cache struct {
	seed       maphash.Seed
	shardBytes int
	shards     [64]shard
}

type shard struct {
	mu     sync.RWMutex
	tokens map[string]verified // by the whole text, so that no other can pass for it
	bytes  int
}

func newCache(maxBytes int) *cache {
	c := &cache{seed: maphash.MakeSeed()}
	c.shardBytes = maxBytes / len(c.shards)
	for i := range c.shards {
		c.shards[i].tokens = map[string]verified{}
	}
	return c
}

// shardOf hashes only the end of the signature, which is as random as the whole.
func (c *cache) shardOf(text string) *shard {
	tail := text[max(0, len(text)-16):]
	return &c.shards[maphash.String(c.seed, tail)%uint64(len(c.shards))]
}

func (c *cache) get(text string) (row []string, found bool) {
	s := c.shardOf(text)
	s.mu.RLock()
	token, found := s.tokens[text]
	s.mu.RUnlock()
	if !found || !token.holds(time.Now()) {
		return nil, false
	}
	return token.row, true
}

func (c *cache) put(text string, token verified) {
	size := sizeOf(text, token)
	if size > c.shardBytes {
		return
	}
	s := c.shardOf(text)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(text)
	for s.bytes+size > c.shardBytes {
		s.evict()
	}
	s.tokens[strings.Clone(text)] = token // the text may be part of a request's buffer
	s.bytes += size
}

// sweep forgets the tokens that no longer hold.
func (c *cache) sweep() {
	now := time.Now()
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.Lock()
		for text, token := range s.tokens {
			if !token.holds(now) {
				s.remove(text)
			}
		}
		s.mu.Unlock()
	}
}

func (c *cache) len() (total int) {
	for i := range c.shards {
		s := &c.shards[i]
		s.mu.RLock()
		total += len(s.tokens)
		s.mu.RUnlock()
	}
	return total
}

// evict removes, of a few tokens picked at random, the one that expires first.
func (s *shard) evict() {
	var victim string
	var soonest time.Time
	seen := 0
	for text, token := range s.tokens {
		if seen == 0 || token.expires.Before(soonest) {
			victim = text
			soonest = token.expires
		}
		seen++
		if seen == evictionSample {
			break
		}
	}
	s.remove(victim)
}

func (s *shard) remove(text string) {
	token, found := s.tokens[text]
	if found {
		s.bytes -= sizeOf(text, token)
		delete(s.tokens, text)
	}
}

func sizeOf(text string, token verified) int {
	const stringHeader = 16
	size := entryOverhead + len(text)
	for _, claim := range token.row {
		size += stringHeader + len(claim)
	}
	return size
}
