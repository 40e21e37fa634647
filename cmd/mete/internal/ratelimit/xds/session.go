package xds

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

const configType = "type.googleapis.com/ratelimit.config.ratelimit.v3.RateLimitConfig"

// refusalPause slows the loop with a server that answers a NACK by sending the
// same response again, as go-control-plane's snapshot cache does.
const refusalPause = time.Second

// A session is one stream. It starts with no version: a control plane that has
// restarted may number its versions afresh, and would withhold one that we claimed.
type session struct {
	options Options
	apply   func([]tree.Config) error

	opened    bool
	responded bool
	accepted  string   // the version in force
	refusal   error    // of the last response
	refused   []string // that response's contents
}

// run subscribes, and replies to each response. It returns why the stream ended.
func (s *session) run(ctx context.Context, conn *grpc.ClientConn) error {
	ctx = metadata.NewOutgoingContext(ctx, metadata.New(s.options.Headers))
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}
	s.opened = true
	request := s.request("")
	for {
		err = stream.Send(request)
		if err != nil && !errors.Is(err, io.EOF) { // after EOF, Recv has the cause
			return err
		}
		response, err := stream.Recv()
		if err != nil {
			return err
		}
		s.responded = true
		s.judge(ctx, response)
		request = s.request(response.GetNonce())
	}
}

// judge accepts or refuses a response.
func (s *session) judge(ctx context.Context, response *discoveryv3.DiscoveryResponse) {
	contents := contentsOf(response)
	if s.refusal != nil && slices.Equal(contents, s.refused) {
		sleep(ctx, refusalPause)
		return
	}
	version := response.GetVersionInfo()
	s.refusal = s.load(response)
	if s.refusal != nil {
		s.options.Log.Error("xDS update refused; the config stays as it is", "version", version, "cause", s.refusal)
		s.refused = contents
		return
	}
	s.options.Log.Info("xDS update loaded", "version", version, "configs", len(contents))
	s.accepted = version
}

func (s *session) load(response *discoveryv3.DiscoveryResponse) error {
	configs, err := decode(response)
	if err != nil {
		return err
	}
	return s.apply(configs)
}

// contentsOf returns a response's resources in a fixed order, which a server's need not be.
func contentsOf(response *discoveryv3.DiscoveryResponse) (contents []string) {
	for _, resource := range response.GetResources() {
		contents = append(contents, string(resource.GetValue()))
	}
	slices.Sort(contents)
	return contents
}

// request returns the ACK or NACK of the response with a nonce, or without one, the subscription.
func (s *session) request(nonce string) *discoveryv3.DiscoveryRequest {
	fields := map[string]*structpb.Value{}
	for name, value := range s.options.NodeMetadata {
		fields[name] = structpb.NewStringValue(value)
	}
	request := &discoveryv3.DiscoveryRequest{
		Node:          &corev3.Node{Id: s.options.NodeID, Metadata: &structpb.Struct{Fields: fields}},
		TypeUrl:       configType,
		VersionInfo:   s.accepted,
		ResponseNonce: nonce,
	}
	if s.refusal != nil {
		request.ErrorDetail = status.New(codes.InvalidArgument, brief(s.refusal)).Proto()
	}
	return request
}

// brief returns an error's text, cut so that no server finds the NACK too large.
func brief(err error) string {
	const maxBytes = 4096
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxBytes)], "")
}
