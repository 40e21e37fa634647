package grpclimit

import (
	"context"
	"math"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/mete/mete"
	"github.com/mete/mete/rules"
)

// refuse sets no header, since grpc-go retries only a reply that is all trailers.
func refuse(ctx context.Context, res *rules.Result) error {
	if res.Outcome == mete.Unavailable {
		return status.Error(codes.Unavailable, "the rate limiter could not decide on this call")
	}
	failure := new(errdetails.QuotaFailure)
	for i := range res.Limits {
		if a := &res.Limits[i]; a.Decision.Outcome >= mete.Limited && !a.Shadow {
			failure.Violations = append(failure.Violations, &errdetails.QuotaFailure_Violation{Subject: a.Rule, Description: a.Decision.Outcome.String()})
		}
	}
	details := []protoadapt.MessageV1{failure}
	if res.Outcome == mete.Limited {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(res.RetryAfter)})
	}
	// This fails only if the client has gone.
	_ = grpc.SetTrailer(ctx, metadata.MD{"grpc-retry-pushback-ms": {pushback(ctx, res)}})
	// This fails only for OK, or text that is not UTF-8.
	refusal, _ := status.New(codes.ResourceExhausted, "this call is over a rate limit").WithDetails(details...)
	return refusal.Err()
}

// pushback returns the milliseconds to wait before a retry, or -1 for no retry.
// A client would sleep until its deadline on a longer wait, and then report the
// deadline in place of the refusal.
func pushback(ctx context.Context, res *rules.Result) string {
	wait := (res.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond)
	deadline, hasDeadline := ctx.Deadline()
	tooLate := hasDeadline && wait >= time.Until(deadline)
	if res.Outcome != mete.Limited || tooLate || wait.Milliseconds() > math.MaxInt32 {
		return "-1"
	}
	return strconv.FormatInt(wait.Milliseconds(), 10)
}

// httpStatus gives a handler's error the status that google.rpc.Code pairs it
// with. A cancelled call has none, so that hanging up earns no refund.
func httpStatus(err error) int {
	s, ok := status.FromError(err)
	if !ok {
		s = status.FromContextError(err)
	}
	switch s.Code() {
	case codes.OK:
		return http.StatusOK
	case codes.Canceled:
		return 0
	case codes.InvalidArgument, codes.FailedPrecondition, codes.OutOfRange:
		return http.StatusBadRequest
	case codes.Unauthenticated:
		return http.StatusUnauthorized
	case codes.PermissionDenied:
		return http.StatusForbidden
	case codes.NotFound:
		return http.StatusNotFound
	case codes.AlreadyExists, codes.Aborted:
		return http.StatusConflict
	case codes.ResourceExhausted:
		return http.StatusTooManyRequests
	case codes.Unimplemented:
		return http.StatusNotImplemented
	case codes.Unavailable:
		return http.StatusServiceUnavailable
	case codes.DeadlineExceeded:
		return http.StatusGatewayTimeout
	}
	return http.StatusInternalServerError
}
