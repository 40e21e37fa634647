package ratelimit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/folder"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/xds"
	"github.com/mete/mete/rulefile"
)

// A source puts each config from the folder or from xDS in force. It is the
// node's source of rules.
type source struct {
	settings *settings.Settings
	service  *service.Service
	stats    *stats.Stats

	stop      context.CancelFunc
	following sync.WaitGroup
	tried     chan struct{} // closed once a config has been accepted or refused
	noteTried func()

	mu     sync.Mutex
	tree   *tree.Tree // nil until a config is accepted
	status rulefile.Status
}

func newSource(s *settings.Settings, decider *service.Service, counts *stats.Stats) *source {
	tried := make(chan struct{})
	noteTried := sync.OnceFunc(func() { close(tried) })
	return &source{settings: s, service: decider, stats: counts, tried: tried, noteTried: noteTried}
}

// follow starts to take configs. It waits for a folder's first, but not for
// that of a control plane, which may be down.
func (s *source) follow(log *slog.Logger) error {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	if s.settings.UseXDS {
		client, err := xds.New(xdsOptions(s.settings.XDS, log))
		if err != nil {
			return fmt.Errorf("xDS: %w", err)
		}
		s.status.Source = "xDS " + s.settings.XDS.URL
		s.following.Go(func() { client.Follow(ctx, s.apply) })
		return nil
	}
	files := folder.Folder{
		Path:           s.settings.Folder.Path(),
		IgnoreDotFiles: s.settings.Folder.IgnoreDotFiles,
		Namesakes:      s.settings.Folder.WatchRoot,
		Log:            log,
		Failed:         func(err error) { s.record(nil, err) },
	}
	s.status.Source = files.Path
	s.following.Go(func() { files.Follow(ctx, s.apply) })
	<-s.tried
	return nil
}

func (s *source) apply(configs []tree.Config) error {
	t, err := tree.Build(configs, s.settings.MergeDomains)
	if err == nil {
		err = s.service.Load(t)
	}
	s.record(t, err)
	return err
}

// record notes that t is in force, or that a config was refused with err.
func (s *source) record(t *tree.Tree, err error) {
	defer s.noteTried()
	s.stats.Loaded(err)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status.Err = err
	if err != nil {
		s.status.Failures++
		return
	}
	s.tree = t
	s.status.Loaded = time.Now()
	s.status.Text = listLimits(t, s.settings.Stats.SanitizeDots)
	digest := sha256.Sum256([]byte(s.status.Text))
	s.status.Version = fmt.Sprintf("%x", digest[:4])
}

// current returns the tree in force, or nil, and how loading has gone.
func (s *source) current() (*tree.Tree, rulefile.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree, s.status
}

func (s *source) Status() rulefile.Status {
	_, status := s.current()
	return status
}

// Reload has nothing to do: a folder is read twice a second, and xDS is pushed.
func (s *source) Reload() {}

func (s *source) Close() {
	s.stop()
	s.following.Wait()
}

// listLimits gives a line for each limit, in the form of /rlconfig.
func listLimits(t *tree.Tree, flatDots bool) string {
	var lines strings.Builder
	for _, leaf := range t.Leaves() {
		unit := "UNKNOWN"
		if !leaf.Limit.Unlimited {
			unit = strings.ToUpper(leaf.Limit.Unit.String())
		}
		fmt.Fprintf(&lines, "%s: unit=%s requests_per_unit=%d, shadow_mode: %t, quota_mode: %t\n",
			leaf.StatName(nil, flatDots), unit, leaf.Limit.Count, leaf.Shadow, leaf.Quota)
	}
	return lines.String()
}
