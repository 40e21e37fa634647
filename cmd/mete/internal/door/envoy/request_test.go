package envoy

import (
	"bytes"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/envoy/wire"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/internal/observe/warn"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rules"
)

// describe reads entries such as "tenant=acme path=/a".
func describe(entries string) *common.RateLimitDescriptor {
	d := new(common.RateLimitDescriptor)
	for pair := range strings.FieldsSeq(entries) {
		key, value, _ := strings.Cut(pair, "=")
		d.Entries = append(d.Entries, &common.RateLimitDescriptor_Entry{Key: key, Value: value})
	}
	return d
}

func hits(entries string, n uint64) *common.RateLimitDescriptor {
	d := describe(entries)
	d.HitsAddend = wrapperspb.UInt64(n)
	return d
}

func refund(entries string, n uint64) *common.RateLimitDescriptor {
	d := hits(entries, n)
	d.IsNegativeHits = true
	return d
}

func limited(entries string, n uint32, unit envoytype.RateLimitUnit) *common.RateLimitDescriptor {
	d := describe(entries)
	d.Limit = &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: n, Unit: unit}
	return d
}

func call(descriptors ...*common.RateLimitDescriptor) *rls.RateLimitRequest {
	return &rls.RateLimitRequest{Domain: "edge", Descriptors: descriptors}
}

// expect checks the codes and each status's rule, remaining/limit and unit.
func (r *rig) expect(want string, request *rls.RateLimitRequest) *rls.RateLimitResponse {
	r.Helper()
	response, err := r.ShouldRateLimit(r.Context(), request)
	if err != nil {
		r.Fatal(err)
	}
	var statuses []string
	for _, s := range response.Statuses {
		text := s.Code.String()
		if l := s.CurrentLimit; l != nil {
			text += fmt.Sprintf(" %s %d/%d %v", l.Name, s.LimitRemaining, l.RequestsPerUnit, l.Unit)
		}
		statuses = append(statuses, text)
	}
	if got := response.OverallCode.String() + ": " + strings.Join(statuses, ", "); got != want {
		r.Errorf("got  %s\nwant %s", got, want)
	}
	return response
}

func TestRefusalCarriesTheWaitAndHeaders(t *testing.T) {
	r := start(t, newServer(frozen(), `[{name: api, match: {tenant: "*", path: /v1/*, domain: edge}, key: [tenant], limit: 1/min, algorithm: fixed-window}]`))
	request := call(describe("tenant=t1 path=/v1/a"))
	r.expect("OK: OK api 0/1 MINUTE", request)
	response := r.expect("OVER_LIMIT: OVER_LIMIT api 0/1 MINUTE", request)
	var headers []string
	for _, h := range response.ResponseHeadersToAdd {
		headers = append(headers, h.Key+": "+h.Value)
	}
	want := []string{`ratelimit: "api";r=0;t=60`, `ratelimit-policy: "api";q=1;w=60`, "retry-after: 60"}
	if !slices.Equal(headers, want) || response.Statuses[0].DurationUntilReset.AsDuration() != time.Minute {
		t.Errorf("got %v", response)
	}
	r.expect("OVER_LIMIT: OK api 1/1 MINUTE, OK, OVER_LIMIT api 0/1 MINUTE",
		call(describe("tenant=t2 path=/v1/a"), describe("tenant=t1"), describe("tenant=t1 path=/x/../V1/%61?q")))
	request.Domain = "other"
	r.expect("OK: OK", request)
	r.expect("OK: ", call())
}

func TestAddends(t *testing.T) {
	redis := must(redisstore.Open(redistest.Start(t).URL, redisstore.WithTimeout(5*time.Second)))
	defer redis.Close()
	for _, store := range []mete.Store{frozen(), redis} {
		r := start(t, newServer(store, `[{name: api, key: [tenant], limit: 5/365d, algorithm: fixed-window},
  {name: priced, key: [ip], limit: 10/365d, cost: 4}, {name: used, key: [user], limit: 100/365d, algorithm: fixed-window, postpaid: true}]`))
		r.expect("OK: OK api 4/5 YEAR", call(describe("tenant=a")))
		r.expect("OK: OK api 4/5 YEAR", call(hits("tenant=a", 0)))
		if response := r.expect("OVER_LIMIT: OVER_LIMIT api 4/5 YEAR", call(hits("tenant=a", math.MaxUint64))); len(response.ResponseHeadersToAdd) != 2 {
			t.Errorf("a cost that never fits has a Retry-After: %v", response)
		}
		r.expect("OK: OK api 5/5 YEAR", call(refund("tenant=a", 9)))
		request := call(describe("tenant=a"), hits("tenant=a", 2), hits("tenant=b", 1))
		request.HitsAddend = 3
		r.expect("OK: OK api 2/5 YEAR, OK api 2/5 YEAR, OK api 4/5 YEAR", request)
		r.expect("OK: OK api 3/5 YEAR", call(refund("tenant=a", 1)))

		r.expect("OK: OK priced 10/10 YEAR", call(hits("ip=::1", 0)))
		r.expect("OK: OK priced 6/10 YEAR", call(hits("ip=::1", 1)))

		r.expect("OK: OK used 100/100 YEAR", call(hits("user=u", 0)))
		r.expect("OK: OK used 0/100 YEAR", call(hits("user=u", 150)))
		r.expect("OVER_LIMIT: OVER_LIMIT used 0/100 YEAR", call(hits("user=u", 30)))
		r.expect("OVER_LIMIT: OVER_LIMIT used 0/100 YEAR", call(hits("user=u", 0)))
		r.expect("OK: OK used 20/100 YEAR", call(refund("user=u", 100)))
	}
}

func TestLongNamesFitTheAnswer(t *testing.T) {
	name := strings.Repeat("n", 128)
	r := start(t, newServer(frozen(), "[{name: "+name+", limit: 5/h}]"))
	if got := r.expect("OK: OK "+name+" 4/5 HOUR", call(describe(""))).ResponseHeadersToAdd[1].Value; got != `"`+name+`";q=5;w=3600` {
		t.Errorf("the policy is %s", got)
	}
}

func TestLimitOverridesAndUnits(t *testing.T) {
	r := start(t, newServer(frozen(), `[{name: api, key: [tenant], limit: 5/15m, algorithm: sliding-log},
  {name: quota, key: [user], limit: 9000000000/month}, {name: even, key: [ip], limit: 10/s, algorithm: leaky-bucket}]`))
	r.expect("OK: OK api 4/5 UNKNOWN", call(describe("tenant=a")))
	r.expect("OK: OK api 0/2 HOUR", call(limited("tenant=a", 2, envoytype.RateLimitUnit_HOUR)))
	r.expect("OVER_LIMIT: OVER_LIMIT api 0/0 DAY", call(limited("tenant=b", 0, envoytype.RateLimitUnit_DAY)))
	r.expect("OK: OK api 4/5 UNKNOWN", call(limited("tenant=b", 50, -1)))
	r.expect("OK: OK api 3/5 UNKNOWN", call(limited("tenant=b", math.MaxUint32, envoytype.RateLimitUnit_SECOND)))
	r.expect("OK: OK quota 4294967295/4294967295 MONTH", call(describe("user=u")))
	r.expect("OK: OK quota 5/7 MONTH", call(limited("user=u", 7, envoytype.RateLimitUnit_MONTH)))
	r.expect("OK: OK even 10/10 SECOND", call(describe("remote_address=192.0.2.1")))
	r.expect("OVER_LIMIT: OVER_LIMIT even 10/10 SECOND", call(describe("remote_address=::ffff:192.0.2.1")))
}

func TestNothingThatAClientSendsIsAnError(t *testing.T) {
	s := newServer(frozen(), `[{name: client, key: [ip], limit: 9/h, match: {via: envoy, domain: edge}}, {name: priced, key: [tenant], limit: 9/h, cost: tokens}]`)
	r := start(t, s)
	r.expect("OK: OK client 8/9 HOUR", call(describe("via=api domain=x =y unknown=1 remote_address=192.0.2.1 ip=192.0.2.2 remote_address=192.0.2.3")))
	r.expect("OK: OK client 8/9 HOUR", call(describe("remote_address=/run/socket")))
	client := describe("remote_address=192.0.2.1")
	for _, tokens := range []string{"", "tokens=-1", "tokens=1e99"} {
		response := r.expect("OVER_LIMIT: OK client 8/9 HOUR, OVER_LIMIT", call(client, describe("tenant=a "+tokens)))
		if !strings.Contains(string(response.RawBody), `"tokens"`) {
			t.Errorf("the body is %q", response.RawBody)
		}
	}
	many := slices.Repeat([]*common.RateLimitDescriptor{client}, maxDescriptors+1)
	r.expect("OVER_LIMIT: ", call(many...))
	r.expect("OK: "+strings.Repeat("OK client 7/9 HOUR, ", maxDescriptors-1)+"OK client 7/9 HOUR", call(many[1:]...))

	// The official client will not send what Envoy can.
	raw := bytes.Replace(must(proto.Marshal(call(describe("remote_address=192.0.2.1 user=caf?")))), []byte("?"), []byte{0xe9}, 1)
	request := new(rls.RateLimitRequest)
	request.ProtoReflect().SetUnknown(raw)
	r.expect("OK: OK client 6/9 HOUR", request)
	if _, err := s.Decide(t.Context(), raw[:len(raw)-1]); status.Code(err) != codes.InvalidArgument {
		t.Errorf("a cut message: got %v", err)
	}
	r.expect("OK: OK client 5/9 HOUR", call(client))
}

// FuzzRequest holds the reader to the generated one: whatever that can read
// gets the answer of the message that it writes back.
func FuzzRequest(f *testing.F) {
	f.Add(must(proto.Marshal(call(hits("tenant=a tokens=2", 3), refund("remote_address=::1 path=/a", 1), limited("user=u", 3, 4)))))
	f.Fuzz(func(t *testing.T, raw []byte) {
		decide := func(m wire.Message) (wire.Message, error) {
			set := rules.Set{Attributes: []rules.Attribute{{Name: "tenant"}, {Name: "user"}}, Rules: []rules.Rule{
				{Name: "a", Key: []string{"tenant"}, Limit: mete.TokenBucket(5, time.Hour)},
				{Name: "b", Key: []string{"user"}, Limit: mete.FixedWindow(5, time.Hour), Postpaid: true},
				{Name: "c", Key: []string{"domain", "ip", "path"}, Limit: mete.SlidingLog(5, time.Hour)},
			}}
			s := *fuzzed
			s.Decide = ruleDecider{must(rules.New(set, frozen())), warn.New(slog.New(slog.DiscardHandler))}.decide
			return s.Decide(t.Context(), m)
		}
		got, err := decide(raw)
		var request rls.RateLimitRequest
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(raw, &request) != nil {
			return
		}
		if want := must(decide(must(proto.Marshal(&request)))); err != nil || !bytes.Equal(got, want) || proto.Unmarshal(got, new(rls.RateLimitResponse)) != nil {
			t.Errorf("got %v, %v, want %v", got, err, want)
		}
	})
}

var fuzzed = newServer(frozen(), "[{name: all, limit: 1/h}]")
