// Package ratelimit runs a node in place of envoyproxy/ratelimit. It joins the
// parts in its folders: the settings, a config from a folder or from xDS, the
// service that decides by the config's tree, and the stats.
package ratelimit

import (
	"context"
	"io"
	"strings"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/node"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/service"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/stats"
)

// A server is what the ports share.
type server struct {
	settings *settings.Settings
	config   node.Config
	options  service.Options

	// These are set by start, before any port serves.
	node.Host
	grpcTLS *access.TLS // nil without GRPC_SERVER_USE_TLS
	stats   *stats.Stats
	service *service.Service
	source  *source
}

// Run serves until a signal comes or ctx ends. config has mete's own flags; if
// it names no store, the variables do.
func Run(
	ctx context.Context, variables *settings.Settings, algorithm mete.Algorithm, config node.Config, logTo io.Writer,
) error {
	options := serviceOptions(variables.Decisions, algorithm)
	err := options.Check()
	if err != nil {
		return cli.Usagef("--algorithm: %w", err)
	}
	options.Shadow = options.Shadow || config.Shadow
	config.Shadow = false // the service still reports each limit's own answer

	if config.Store == "" {
		config.Store, err = variables.Redis.URL()
		if err != nil {
			return err
		}
	}
	config.StorePrefix = variables.Redis.KeyPrefix + config.StorePrefix
	config.StateFile = "off"
	config.Log = logStyle(variables)

	s := &server{settings: variables, config: config, options: options}
	config.OpenSource = s.start
	return node.Run(ctx, config, logTo, s.ports()...)
}

// start builds the parts that need the node's engine or log.
func (s *server) start(host node.Host) (node.RuleSource, error) {
	s.Host = host
	for _, ignored := range s.settings.Ignored {
		s.Log.Warn("ignoring "+strings.Join(ignored.Names, ", "), "why", ignored.Why)
	}
	var err error
	s.grpcTLS, err = loadTLS(s.settings.GRPC)
	if err != nil {
		return nil, err
	}
	s.stats = stats.New(stats.Options{
		MapperFile:     s.settings.Stats.MapperFile,
		Milliseconds:   s.settings.Stats.Milliseconds,
		NearLimitRatio: float32(s.settings.Stats.NearLimitRatio),
		FlatDots:       s.settings.Stats.SanitizeDots,
		Log:            s.Log,
	})
	s.service, err = service.New(s.Engine, s.options, s.stats, s.Log)
	if err != nil {
		return nil, err
	}
	s.source = newSource(s.settings, s.service, s.stats)
	return s.source, s.source.follow(s.Log)
}
