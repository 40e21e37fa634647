// Package grpcstatus tells gRPC clients about a decision, and rules about a
// call's status, the same way in every door.
package grpcstatus

import (
	"math"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

const (
	// PushbackKey is the trailer that carries a [Pushback].
	PushbackKey = "grpc-retry-pushback-ms"
	// NoDeadline is the time left to a call that has no deadline.
	NoDeadline = time.Duration(math.MaxInt64)
)

// Undecided returns the status of a call that could not be decided.
func Undecided() *status.Status {
	return status.New(codes.Unavailable, "the rate limiter could not decide on this call")
}

// Refusal returns the status of a call that is over a limit.
func Refusal(res *rules.Result) *status.Status {
	failure := new(errdetails.QuotaFailure)
	for a := range engine.Enforced(res) {
		if outcome := a.Decision.Outcome; outcome == mete.Limited || outcome == mete.Never {
			violation := &errdetails.QuotaFailure_Violation{Subject: a.Rule, Description: outcome.String()}
			failure.Violations = append(failure.Violations, violation)
		}
	}
	details := []protoadapt.MessageV1{failure}
	if res.Outcome == mete.Limited {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(res.RetryAfter)})
	}
	// This fails only for OK, or text that is not UTF-8.
	refusal, _ := status.New(codes.ResourceExhausted, "this call is over a rate limit").WithDetails(details...)
	return refusal
}

// Pushback returns the milliseconds to wait before a retry, or -1 for no retry.
// On a wait longer than the call has left, a client would sleep until its
// deadline, and then report the deadline in place of the refusal.
func Pushback(res *rules.Result, left time.Duration) string {
	wait := (res.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond)
	if res.Outcome != mete.Limited || wait >= left || wait.Milliseconds() > math.MaxInt32 {
		return "-1"
	}
	return strconv.FormatInt(wait.Milliseconds(), 10)
}

// HTTP returns the status that google.rpc.Code pairs a code with. A cancelled
// call has none, so that hanging up earns no refund.
func HTTP(code codes.Code) int {
	switch code {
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
