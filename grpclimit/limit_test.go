package grpclimit_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mete/mete"
	"github.com/mete/mete/grpclimit"
)

func TestASuppliedLimitReplacesTheRules(t *testing.T) {
	const text = `
attributes: {plan: {header: Plan}, quota: {from: caller}}
rules: [{name: a, key: [plan], limit: 1/h, from: {limit: quota}}]`
	limits := map[string]mete.Limit{"pro": mete.TokenBucket(2, time.Hour), "bad": mete.TokenBucket(-1, time.Hour)}
	option := grpclimit.WithLimit("quota", func(ctx context.Context) mete.Limit {
		return limits[metadata.ValueFromIncomingContext(ctx, "plan")[0]]
	})
	serve(t, text, "{}", func(t *testing.T, s *service) {
		for plan, wants := range map[string][]codes.Code{
			"pro":  {codes.OK, codes.OK, codes.ResourceExhausted},
			"free": {codes.OK, codes.ResourceExhausted},
			"bad":  {codes.Internal},
		} {
			for i, want := range wants {
				if err := s.check("plan", plan); status.Code(err) != want {
					t.Errorf("%s, call %d: got %v, want %v", plan, i+1, err, want)
				}
			}
		}
	}, option)
}
