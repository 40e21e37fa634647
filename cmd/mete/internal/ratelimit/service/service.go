// Package service answers Envoy as envoyproxy/ratelimit does, on mete's engine.
//
// Each leaf of the descriptor tree is a rule (rules.go). A request is read
// (request.go), the tree chooses a rule for each descriptor (call.go), the engine
// counts them as a sequence, and its steps become the answer (answer.go).
package service

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/engine/policy"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rules"
)

var errNoConfig = errors.New("no rate limit config has been loaded")

// A Service decides by the tree that was last loaded. It is safe for concurrent use.
type Service struct {
	engine   *rules.Engine
	options  Options
	stats    *stats.Stats
	warnings *warn.Log
	calls    sync.Pool

	config  atomic.Pointer[config] // nil until the first load
	loading sync.Mutex
}

// A config is a tree and the policy made from it. A call keeps to one, so it never
// has one load's leaves with another's rules.
type config struct {
	tree   *tree.Tree
	policy *policy.Policy
}

// New returns a service that owns the engine's rules. It counts its descriptors and
// its failed calls in stats, and fails every call until [Service.Load].
func New(engine *rules.Engine, o Options, stats *stats.Stats, log *slog.Logger) (*Service, error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	s := &Service{engine: engine, options: o, stats: stats, warnings: warn.New(log)}
	s.calls.New = func() any { return &call{Service: s, replaced: map[string]bool{}, choices: map[string]int{}} }
	return s, nil
}

func (s *Service) core() *core.Engine { return (*core.Engine)(s.engine) }

// Load puts a tree in force, with its rules. A node keeps its usage as long as its
// path and unit stay. On an error, the old tree stays.
func (s *Service) Load(t *tree.Tree) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	if err := s.engine.SetRules(Rules(t, s.options)); err != nil {
		return err
	}
	s.stats.Load(t)
	s.config.Store(&config{tree: t, policy: s.core().Policy()})
	return nil
}

// Tree returns the tree in force, or nil.
func (s *Service) Tree() *tree.Tree {
	loaded := s.config.Load()
	if loaded == nil {
		return nil
	}
	return loaded.tree
}

// Decide answers an encoded RateLimitRequest with an encoded RateLimitResponse. Its
// errors are gRPC statuses.
func (s *Service) Decide(ctx context.Context, message []byte) ([]byte, error) {
	loaded := s.config.Load()
	if loaded == nil {
		return nil, s.fail(errNoConfig)
	}
	c := s.calls.Get().(*call)
	defer c.release()
	c.sequence = s.core().NewSequence(loaded.policy, rules.ViaEnvoy)

	err := c.read(message)
	if errors.Is(err, errTooLarge) { // a client may be the cause, and Envoy admits on an error
		s.stats.Failed()
		s.warnings.Warn("refused a bad request from Envoy", err)
		return refusal(err, s.options.Shadow), nil
	}
	if err != nil {
		return nil, s.fail(err)
	}
	c.match(loaded.tree)
	c.addSteps(len(loaded.tree.Leaves()))
	result, err := s.core().TakeSequence(ctx, c.sequence)
	if err != nil {
		return nil, s.fail(err)
	}
	if result.Degraded || result.Outcome == mete.Unavailable { // so that alerts on an outage still fire
		s.stats.StoreFailed()
	}
	if result.Outcome == mete.Unavailable {
		s.warnings.Warn("cannot decide", result.Err)
		return nil, status.Error(codes.Unavailable, "no decision could be made")
	}
	c.count()
	return c.answer(result), nil
}

// fail returns the error of a call that is at fault, with envoyproxy/ratelimit's code.
func (s *Service) fail(err error) error {
	s.stats.Failed()
	s.warnings.Warn("cannot answer a call", err)
	return status.Error(codes.Unknown, err.Error())
}
