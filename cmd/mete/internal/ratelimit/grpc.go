package ratelimit

import (
	"cmp"
	"context"
	"net"
	"sync"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/envoy"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/settings"
)

const (
	healthName     = "ratelimit"
	healthInterval = 100 * time.Millisecond
)

func loadTLS(g settings.GRPC) (*access.TLS, error) {
	if !g.UseTLS {
		return nil, nil
	}
	return access.LoadTLS(access.TLSFiles{
		Cert:      access.File{Setting: "GRPC_SERVER_TLS_CERT", Path: g.Cert},
		Key:       access.File{Setting: "GRPC_SERVER_TLS_KEY", Path: g.Key},
		ClientCA:  access.File{Setting: "GRPC_CLIENT_TLS_CACERT", Path: g.ClientCA},
		ClientSAN: g.ClientSAN,
	})
}

func (s *server) serveGRPC(ctx context.Context, listener net.Listener) error {
	door := envoy.NewServer(s.decideTimed, s.config.Token, s.Log)
	door.DrainTimeout = s.config.DrainTimeout
	door.MaxAge = s.settings.GRPC.MaxAge
	door.MaxAgeGrace = s.settings.GRPC.MaxAgeGrace
	door.MaxStreams = cmp.Or(s.settings.GRPC.MaxStreams, door.MaxStreams)

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	door.SetHealth(healthName, s.health() == nil)
	background.Go(func() { s.reportHealth(ctx, door) })

	secure := s.TLS
	if s.grpcTLS != nil {
		secure = s.grpcTLS.CallersConfig()
		background.Go(func() { s.grpcTLS.Follow(ctx, s.Log) })
	}
	return door.Serve(ctx, listener, secure)
}

func (s *server) decideTimed(ctx context.Context, request []byte) ([]byte, error) {
	begun := s.stats.Begin()
	defer s.stats.End(begun)
	return s.service.Decide(ctx, request)
}

// reportHealth keeps gRPC health the same as /healthcheck, until ctx ends.
func (s *server) reportHealth(ctx context.Context, door *envoy.Server) {
	ticks := time.Tick(healthInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		door.SetHealth(healthName, s.health() == nil)
		if s.Stopping() {
			door.Withdraw()
		}
	}
}
