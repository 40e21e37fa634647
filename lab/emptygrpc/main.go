// Command emptygrpc answers every call of Envoy's rate limit service with a
// bare OK. It is tuned as mete is, and is the ceiling against which the Envoy
// benchmark measures it.
package main

import (
	"context"
	"log"
	"net"
	"runtime"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
)

type empty struct{}

func (empty) ShouldRateLimit(context.Context, *rls.RateLimitRequest) (*rls.RateLimitResponse, error) {
	return &rls.RateLimitResponse{OverallCode: rls.RateLimitResponse_OK}, nil
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.KeepAlive(make([]byte, 32<<20))
	server := grpc.NewServer(
		grpc.NumStreamWorkers(128), grpc.StaticStreamWindowSize(64<<10), grpc.StaticConnWindowSize(1<<20))
	rls.RegisterRateLimitServiceServer(server, empty{})
	log.Printf("listen=%s", listener.Addr())
	log.Print(server.Serve(listener))
}
