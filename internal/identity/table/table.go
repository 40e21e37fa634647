// Package table is a source of identity that answers from a CSV or JSON Lines
// file, which it holds in memory and follows.
//
// A file is read twice: survey.go holds it to the limits and counts its rows, then
// csv.go or jsonlines.go hands each row to the loader, which checks it and puts it
// in an index. An index never changes once it is in use; follow.go swaps in the next.
package table

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
	"weak"

	"github.com/mete/mete/internal/identity"
)

// Config describes a lookup file.
type Config struct {
	// Path is JSON Lines if it ends in .jsonl, .ndjson or .json, and otherwise CSV.
	Path string
	// By names the column of keys. The file may have By+"_sha256" in its place.
	By string
	// Fields names the columns that make a row, in order.
	Fields []string
	// Check, if set, may refuse the text of Fields[field], and with it the file. It is
	// not asked about an empty cell, and may not be asked twice about the same text.
	// Its error must not quote the text, which may be a key in the wrong column.
	Check func(field int, text string) error
	// Bounds hold each reading of the file.
	Bounds identity.Bounds
	// Log is told of reloads. The default is [slog.Default].
	Log *slog.Logger
}

type source struct {
	config Config
	stop   context.CancelFunc
	index  atomic.Pointer[index]
	hits   atomic.Uint64
	misses atomic.Uint64

	mu       sync.Mutex
	failures uint64
	checked  time.Time
	err      error
}

// Open reads a file, and follows it until the source is closed or nobody holds it.
func Open(config Config) (identity.Source, error) {
	if config.Path == "" || config.By == "" {
		return nil, errors.New("a lookup file needs a path, and the name of its column of keys")
	}
	config.Fields = slices.Clone(config.Fields)
	config.Log = cmp.Or(config.Log, slog.Default())

	version := versionOf(config.Path)
	first, err := load(context.Background(), config, version)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &source{config: config, stop: stop, checked: time.Now()}
	s.index.Store(first)
	go follow(ctx, weak.Make(s), version)
	return s, nil
}

// Find implements [identity.Source]. It never fails, and never waits.
func (s *source) Find(_ context.Context, value string, _ netip.Addr, room []string) ([]string, bool, error) {
	record, known := s.index.Load().recordOf(value)
	if !known {
		s.misses.Add(1)
		return nil, false, nil
	}
	s.hits.Add(1)
	return record.appendCells(room[:0], len(s.config.Fields)), true, nil
}

// recordOf finds the record of a value as a request brings it.
func (x *index) recordOf(value string) (record, bool) {
	if value == "" {
		return "", false // even if an export has hashed a missing key
	}
	if !x.hashed {
		return x.find(value)
	}
	// []byte(value) would allocate for a long value, and Sum256 only reads.
	sum := sha256.Sum256(unsafe.Slice(unsafe.StringData(value), len(value)))
	return x.find(string(sum[:]))
}

// Stats implements [identity.Source].
func (s *source) Stats() identity.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return identity.Stats{
		Hits:    s.hits.Load(),
		Misses:  s.misses.Load(),
		Errors:  s.failures,
		Rows:    s.index.Load().rows,
		Checked: s.checked,
		Err:     s.err,
	}
}

// Close implements [identity.Source].
func (s *source) Close() { s.stop() }
