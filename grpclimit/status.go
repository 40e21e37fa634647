package grpclimit

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/text/grpcstatus"
	"github.com/mete/mete/rules"
)

// refuse sets no header, since grpc-go retries only a reply that is all trailers.
func refuse(ctx context.Context, res *rules.Result) error {
	if res.Outcome == mete.Unavailable {
		return grpcstatus.Undecided().Err()
	}
	left := grpcstatus.NoDeadline
	if deadline, ok := ctx.Deadline(); ok {
		left = time.Until(deadline)
	}
	// This fails only if the client has gone.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(grpcstatus.PushbackKey, grpcstatus.Pushback(res, left)))
	return grpcstatus.Refusal(res).Err()
}

// httpStatus returns the status that rules see for a handler's error.
func httpStatus(err error) int {
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err)
	}
	return grpcstatus.HTTP(s.Code())
}
