package main

import (
	"regexp"
	"strings"
	"testing"

	common "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	envoytype "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/mete/mete/internal/fleet/redistest"
)

func TestEnvoyPortUsesTheTokenAndTLS(t *testing.T) {
	cert, key, trust := selfSigned(t)
	address := "127.0.0.1:" + redistest.FreePort(t)
	startInProcess(t, "--envoy-listen", address, "--token", "s3cret",
		"--tls-cert", tempFile(t, "cert.pem", cert), "--tls-key", tempFile(t, "key.pem", key))
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(credentials.NewTLS(trust)))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	client, request := rls.NewRateLimitServiceClient(conn), &rls.RateLimitRequest{Descriptors: []*common.RateLimitDescriptor{{}}}
	if _, err := client.ShouldRateLimit(t.Context(), request); status.Code(err) != codes.Unauthenticated {
		t.Errorf("with no token: got %v", err)
	}
	response, err := client.ShouldRateLimit(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer s3cret"), request)
	if err != nil || response.Statuses[0].LimitRemaining != 99 {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestEnvoyPortRefusesToStart(t *testing.T) {
	slots := tempFile(t, "rules.yaml", "rules:\n- {name: a, limit: 5, algorithm: concurrency, match: {via: api}}\n- {name: b, limit: 5/s, count_status: [401]}")
	for _, c := range []struct {
		address string
		code    int
		says    []string
	}{
		{":0", 2, []string{"--envoy-listen", "--token"}},
		{"127.0.0.1:0", 1, []string{"rules.yaml:3", "match: {via: api}"}},
	} {
		code, _, stderr := runMete(t, "", "serve", "--rules", slots, "--envoy-listen", c.address)
		if code != c.code || !strings.Contains(stderr, c.says[0]) || !strings.Contains(stderr, c.says[1]) {
			t.Errorf("%s: got %d %q", c.address, code, stderr)
		}
	}
}

func TestCheckDescribesPostpaid(t *testing.T) {
	code, stdout, _ := runMete(t, "", "check", tempFile(t, "rules.yaml", "rules: [{name: used, limit: 5/s, cost: 9, postpaid: true}]"))
	if code != 0 || !strings.Contains(stdout, "admits any cost while a unit is left") || strings.Contains(stdout, "never fit") {
		t.Errorf("got %d %q", code, stdout)
	}
}

func TestALimitWithNoRuleIsSeenResetAndOutlivesAReload(t *testing.T) {
	address := "127.0.0.1:" + redistest.FreePort(t)
	n := startNode(t, inProcess, "serve", "rules: [{name: api, match: {via: api}, limit: 1/h}]", "--envoy-listen", address)
	client := rls.NewRateLimitServiceClient(dialed(t, address))
	request := &rls.RateLimitRequest{Domain: "edge", Descriptors: []*common.RateLimitDescriptor{{
		Entries: []*common.RateLimitDescriptor_Entry{{Key: "user", Value: "s3cret"}},
		Limit:   &common.RateLimitDescriptor_RateLimitOverride{RequestsPerUnit: 1, Unit: envoytype.RateLimitUnit_YEAR},
	}}}
	expect := func(want rls.RateLimitResponse_Code) {
		t.Helper()
		if got := ok(client.ShouldRateLimit(t.Context(), request)); got.OverallCode != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	expect(rls.RateLimitResponse_OK)
	writeBeside(t, n.rules, "rules.yaml", "rules: [{name: renamed, match: {via: api}, limit: 1/h}]")
	n.awaitMetrics(`mete_rule_.*rule="renamed".*`)
	expect(rls.RateLimitResponse_OVER_LIMIT)
	n.awaitMetrics(`mete_rule_.*outcome="limited",rule="envoy.limit".* 1`)

	const key = `envoy.limit domain=edge envoy.entries=user envoy.values=digest:\S+`
	shown := regexp.MustCompile(key).FindString(wantRun(t, 0, key, "top", "--admin", n.admin))
	wantRun(t, 0, "^Cleared", append([]string{"reset", "--admin", n.admin}, strings.Fields(shown)...)...)
	expect(rls.RateLimitResponse_OK)
}
