package grpclimit_test

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/mete/mete"
	"github.com/mete/mete/grpclimit"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

func TestCostReachesEveryNestedGuard(t *testing.T) {
	redis := must(redisstore.Open("redis://"+redistest.Start(t).Addr, redisstore.WithTimeout(10*time.Second)))
	defer redis.Close()
	info := &grpc.UnaryServerInfo{FullMethod: "/a.B/C"}
	spendAll := func(ctx context.Context, _ any) (any, error) {
		return nil, grpclimit.Ticket(ctx).Settle(ctx, rules.Usage{Cost: new(int64(10))})
	}
	for _, store := range []mete.Store{must(mete.NewMemory()), redis} {
		guard := func(name string) *grpclimit.Guard {
			set := rules.Set{Rules: []rules.Rule{{Name: name, Limit: mete.SlidingLog(10, time.Hour)}}}
			return must(grpclimit.New(must(rules.New(set, store)), grpclimit.WithHold()))
		}
		outer, inner := guard("outer"), guard("inner")
		_, err := outer.Unary(t.Context(), nil, info, func(ctx context.Context, _ any) (any, error) {
			return inner.Unary(ctx, nil, info, spendAll)
		})
		want(t, err, codes.OK)
		for _, g := range []*grpclimit.Guard{outer, inner} {
			_, err := g.Unary(t.Context(), nil, info, spendAll)
			want(t, err, codes.ResourceExhausted)
		}
	}
}
