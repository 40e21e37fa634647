// Package envoy serves Envoy's rate limit service, version 3, and gRPC health.
package envoy

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"slices"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/rules"
)

const (
	maxMessage = 4 << 20
	maxHeaders = 16 << 10
	maxStreams = 4096 // on one connection
	// A worker keeps its grown stack from call to call. It is busy while Redis
	// answers, so there are more than cores; further calls get new goroutines.
	workers = 128
	// With fixed windows, gRPC does not measure the link with a ping for each burst of calls.
	streamWindow, connectionWindow = 64 << 10, 1 << 20
	// A caller keeps its connection for ever, so new replicas would get no traffic.
	maxConnectionAge = 5 * time.Minute
)

// A Decider answers an encoded RateLimitRequest. Its errors are gRPC statuses.
type Decider func(ctx context.Context, request []byte) ([]byte, error)

// Server answers Envoy. Its fields may be changed until it serves.
type Server struct {
	// DrainTimeout is how long the calls in progress have at a stop.
	DrainTimeout time.Duration
	// MaxAge is how long a connection lasts, and MaxAgeGrace how long its calls then have.
	MaxAge, MaxAgeGrace time.Duration
	// MaxStreams bounds the calls in progress on one connection.
	MaxStreams uint32
	// Decide answers each call.
	Decide Decider

	token    access.Token
	health   *health.Server
	patience time.Duration // for a handshake, and for a call
}

// New returns a server that decides by the engine, for callers with the token
// if that is set. A rule that cannot work through Envoy is a [rules.Error].
func New(engine *rules.Engine, token access.Token, log *slog.Logger) (*Server, error) {
	if err := (*core.Engine)(engine).AddDoor(rules.ViaEnvoy); err != nil {
		return nil, err
	}
	return NewServer(ruleDecider{engine, warn.New(log)}.decide, token, log), nil
}

// NewServer is [New] for a caller that decides by itself.
func NewServer(decide Decider, token access.Token, log *slog.Logger) *Server {
	const patience = 10 * time.Second
	return &Server{
		DrainTimeout: patience,
		MaxAge:       maxConnectionAge,
		MaxAgeGrace:  patience,
		MaxStreams:   maxStreams,
		Decide:       decide,
		token:        token.Logged(log, "envoy"),
		health:       health.NewServer(),
		patience:     patience,
	}
}

// SetHealth says what health checks of a service's name are told, until Withdraw.
func (s *Server) SetHealth(name string, serving bool) {
	state := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if serving {
		state = grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.health.SetServingStatus(name, state)
}

// Withdraw makes health checks fail. Decisions are still served.
func (s *Server) Withdraw() { s.health.Shutdown() }

// Serve answers until ctx ends, and returns once the calls in progress are
// answered. secure may be nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener, secure *tls.Config) error {
	server := grpc.NewServer(s.options(ctx, secure)...)
	defer server.Stop()

	// The generated service, with a handler that reads the bytes itself.
	service := rls.RateLimitService_ServiceDesc
	service.HandlerType = nil
	service.Methods = []grpc.MethodDesc{{MethodName: "ShouldRateLimit", Handler: s.handle}}
	server.RegisterService(&service, nil)
	s.SetHealth(service.ServiceName, true)
	grpc_health_v1.RegisterHealthServer(server, s.health)

	cancelDrain := context.AfterFunc(ctx, func() { s.drain(server) })
	defer cancelDrain()
	err := server.Serve(listener)
	if errors.Is(err, grpc.ErrServerStopped) {
		return nil
	}
	return err
}

func (s *Server) drain(server *grpc.Server) {
	s.Withdraw()
	cutOff := time.AfterFunc(s.DrainTimeout, server.Stop)
	defer cutOff.Stop()
	server.GracefulStop()
}

func (s *Server) options(serving context.Context, secure *tls.Config) []grpc.ServerOption {
	// Any rate of pings is allowed. A MinTime of 0 would mean five minutes.
	pings := keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.InTapHandle(func(call context.Context, info *tap.Info) (context.Context, error) {
			return s.admit(serving, call, info)
		}),
		grpc.NumStreamWorkers(workers),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.WaitForHandlers(true),
		grpc.ConnectionTimeout(s.patience),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxHeaderListSize(maxHeaders),
		grpc.MaxConcurrentStreams(s.MaxStreams),
		grpc.KeepaliveEnforcementPolicy(pings),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: s.MaxAge, MaxConnectionAgeGrace: s.MaxAgeGrace}),
	}
	if secure != nil {
		secure = secure.Clone()
		secure.NextProtos = nil // gRPC adds h2, and speaks nothing else
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	return options
}

// admit checks a call's token before its message is read, and sets when the
// call is cut off. The contexts that it makes end with the call's own.
func (s *Server) admit(serving, call context.Context, info *tap.Info) (context.Context, error) {
	var err error
	if info.FullMethodName == rls.RateLimitService_ShouldRateLimit_FullMethodName {
		err = s.checkToken(call, info.Header["authorization"])
	} else {
		err = takeSeat(call)
	}
	if err != nil {
		return nil, err
	}
	if info.FullMethodName == grpc_health_v1.Health_Watch_FullMethodName {
		watch, cancel := context.WithCancel(call)
		stop := context.AfterFunc(serving, cancel)
		context.AfterFunc(watch, func() { stop() })
		return watch, nil
	}
	if deadline, ok := call.Deadline(); ok && time.Until(deadline) <= s.patience {
		return call, nil
	}
	bounded, cancel := context.WithTimeout(call, s.patience)
	_ = cancel // the end of the call releases it
	return bounded, nil
}

func (s *Server) checkToken(call context.Context, sent []string) error {
	if s.token.IsSet() && !slices.ContainsFunc(sent, s.token.MatchesBearer) {
		s.token.LogRefusal(caller(call).String(), len(sent) > 0)
		return status.Error(codes.Unauthenticated, "send the token as the metadata authorization: Bearer TOKEN")
	}
	listen.SeatAt(caller(call)).Vouch()
	return nil
}

// takeSeat bounds the calls that need no token. Decisions take no seat, since
// Envoy admits a request whose call is turned away.
func takeSeat(call context.Context) error {
	seat := listen.SeatAt(caller(call))
	admitted := seat.Begin()
	if !admitted {
		return status.Error(codes.ResourceExhausted, "too many calls are open")
	}
	context.AfterFunc(call, seat.End)
	return nil
}

func caller(call context.Context) net.Addr {
	from, _ := peer.FromContext(call) // a server's calls all have one
	return from.Addr
}

func (s *Server) handle(
	_ any, ctx context.Context, receive func(any) error, _ grpc.UnaryServerInterceptor,
) (any, error) {
	var request wire.Message
	err := receive(&request)
	defer listen.SeatAt(caller(ctx)).Release(len(request) + maxHeaders)
	if err != nil {
		return nil, err
	}
	response, err := s.Decide(ctx, request)
	return wire.Message(response), err
}

// A ruleDecider decides by an engine's rules.
type ruleDecider struct {
	engine   *rules.Engine
	warnings *warn.Log
}

// decide is a [Decider]. It fails only where no client is to
// blame, since Envoy admits on an error unless it is told not to.
func (s ruleDecider) decide(ctx context.Context, request []byte) ([]byte, error) {
	group := (*core.Engine)(s.engine).NewGroup(rules.ViaEnvoy)
	defer group.Release()
	err := fill(request, group)
	switch {
	case errors.Is(err, errTooMany):
		s.warnings.Warn("refused a bad request from Envoy", err)
		refusal := wire.Message{}.Number(wire.ResponseCode, int64(rls.RateLimitResponse_OVER_LIMIT))
		return refusal.String(wire.ResponseBody, err.Error()), nil
	case err != nil:
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	result := (*core.Engine)(s.engine).TakeGroup(ctx, group)
	if result.Outcome == mete.Unavailable {
		s.warnings.Warn("cannot decide", result.Err)
		return nil, status.Error(codes.Unavailable, "no decision could be made")
	}
	_, unknownCaller := errors.AsType[*rules.RequiredError](result.Err) // which is no fault in the set-up
	if errors.Is(result.Err, mete.ErrInvalid) && !unknownCaller {
		s.warnings.Warn("refused a bad request from Envoy", result.Err)
	}
	return answer(result, group.Parts()), nil
}
