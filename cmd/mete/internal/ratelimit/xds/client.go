// Package xds gets rate limit configs from a control plane, such as Envoy
// Gateway's, over the state-of-the-world Aggregated Discovery Service.
package xds

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
)

// defaultMaxMessage is far above gRPC's 4 MiB, since one message holds every config.
const defaultMaxMessage = 64 << 20

// pings find a control plane that vanished without closing the connection. By
// default a gRPC server hangs up on a client that pings within five minutes.
var pings = keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 20 * time.Second}

// Options say where the control plane is, and who is asking.
type Options struct {
	Address      string // a gRPC target, such as host:port
	NodeID       string
	NodeMetadata map[string]string
	Headers      map[string]string // sent with each stream
	TLS          *TLS              // nil for plain text
	MaxMessage   int               // in bytes; 0 for 64 MiB
	ConnectRetry time.Duration     // about how long to wait after failing to connect
	Backoff      Backoff           // how long to wait after a stream ends
	Log          *slog.Logger
}

// A Client subscribes to the configs of one node.
type Client struct{ options Options }

// New checks the options and reads the TLS files. It does not connect.
func New(o Options) (*Client, error) {
	c := &Client{options: o}
	conn, err := c.newConn()
	if err != nil {
		return nil, err
	}
	return c, conn.Close()
}

// Follow gives apply every set of configs that the control plane sends, until ctx
// ends. Each set replaces the last. If apply returns an error, the control plane
// is told of it. A lost connection is logged and made again.
func (c *Client) Follow(ctx context.Context, apply func([]tree.Config) error) {
	fruitless := 0 // streams in a row that ended with no response
	for {
		s := &session{options: c.options, apply: apply}
		err := c.connect(ctx, s)
		if ctx.Err() != nil {
			return
		}
		if s.responded {
			fruitless = 0
		}
		wait := around(c.options.ConnectRetry)
		if s.opened {
			wait = c.options.Backoff.wait(fruitless)
			fruitless++
		}
		c.options.Log.Error("no xDS stream; the config stays as it is",
			"server", c.options.Address, "cause", err, "retry_in", wait.Round(time.Millisecond))
		sleep(ctx, wait)
	}
}

// connect runs a session on a connection of its own, so that each has the TLS
// files as they now are.
func (c *Client) connect(ctx context.Context, s *session) error {
	conn, err := c.newConn()
	if err != nil {
		return err
	}
	defer conn.Close()
	return s.run(ctx, conn)
}

func (c *Client) newConn() (*grpc.ClientConn, error) {
	creds, err := c.options.TLS.credentials()
	if err != nil {
		return nil, err
	}
	maxMessage := cmp.Or(c.options.MaxMessage, defaultMaxMessage)
	return grpc.NewClient(c.options.Address,
		grpc.WithTransportCredentials(creds),
		grpc.WithKeepaliveParams(pings),
		grpc.WithDisableServiceConfig(), // or each connection waits for a DNS TXT lookup
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessage)))
}
