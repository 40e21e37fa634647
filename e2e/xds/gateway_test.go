package xds_test

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	commonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	servicev3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

// gatewayEnvironment is what Envoy Gateway gives its ratelimit Deployment, but for
// the addresses and paths in braces.
const gatewayEnvironment = `
RUNTIME_ROOT={data}
RUNTIME_SUBDIRECTORY=ratelimit
RUNTIME_IGNOREDOTFILES=true
RUNTIME_WATCH_ROOT=false
LOG_LEVEL=info
USE_STATSD=false
CONFIG_TYPE=GRPC_XDS_SOTW
CONFIG_GRPC_XDS_SERVER_URL={plane}
CONFIG_GRPC_XDS_NODE_ID=envoy-ratelimit
GRPC_SERVER_USE_TLS=true
GRPC_SERVER_TLS_CERT={certs}/tls.crt
GRPC_SERVER_TLS_KEY={certs}/tls.key
GRPC_SERVER_TLS_CA_CERT={certs}/ca.crt
CONFIG_GRPC_XDS_SERVER_USE_TLS=true
CONFIG_GRPC_XDS_CLIENT_TLS_CERT={certs}/tls.crt
CONFIG_GRPC_XDS_CLIENT_TLS_KEY={certs}/tls.key
CONFIG_GRPC_XDS_SERVER_TLS_CACERT={certs}/ca.crt
FORCE_START_WITHOUT_INITIAL_CONFIG=true
REDIS_SOCKET_TYPE=tcp
REDIS_URL={redis}
USE_PROMETHEUS=true
PROMETHEUS_ADDR={metrics}
PROMETHEUS_MAPPER_YAML={mapper}
`

// mapper has the forms of Envoy Gateway's file, and a label that shows it is in use.
const mapper = `
mappings:
  - match: 'ratelimit\.service\.rate_limit\.([^.]+)\.([^.]+)\..+\.over_limit'
    match_type: regex
    timer_type: histogram
    name: refused_hits
    labels: {listener: $1, route: $2}
  - match: ratelimit_server.*.total_requests
    match_metric_type: counter
    name: calls
`

const (
	listener = "shop/gateway/https"
	route    = "httproute/shop/cart/rule/0/match/0/*"
	policy   = "shop/tokens"
)

// routeLimits is shaped as Envoy Gateway's config for a listener: a node for the
// route, one for each match of a rule, and no value where each client counts apart.
func routeLimits(perAddress int) string {
	return fmt.Sprintf(`{"name": %[1]q, "domain": %[1]q, "descriptors": [{"key": %[2]q, "value": %[2]q, "descriptors": [
		{"key": "rule-0-match--1", "value": "rule-0-match--1", "descriptors": [
			{"key": "masked_remote_address", "value": "192.0.2.0/24", "descriptors": [
				{"key": "remote_address", "rate_limit": {"unit": "YEAR", "requests_per_unit": %[3]d}}]}]}]}]}`,
		listener, route, perAddress)
}

// tokenBudget is shaped as a shared rule by user and model, which AI Gateway charges with tokens.
const tokenBudget = `{"name": "shop/tokens", "domain": "shop/tokens", "descriptors": [
	{"key": "shop/tokens/rule/0", "value": "shop/tokens/rule/0", "descriptors": [
		{"key": "rule-0-match-0", "descriptors": [
			{"key": "rule-0-match-1", "value": "rule-0-match-1",
			 "rate_limit": {"unit": "YEAR", "requests_per_unit": 1000}}]}]}]}`

// backendQuotas is shaped as AI Gateway's quota policy: backend, then model.
const backendQuotas = `{"name": "ai-gateway-quota", "domain": "ai-gateway-quota", "descriptors": [
	{"key": "backend_name", "value": "shop/llm", "descriptors": [
		{"key": "model_name_override", "value": "large-2.5", "rate_limit": {"unit": "YEAR", "requests_per_unit": 50}},
		{"key": "model_name_override", "rate_limit": {"unit": "YEAR", "requests_per_unit": 500}}]}]}`

// A pod is the binary, run under the name and environment of Envoy Gateway's Deployment.
type pod struct {
	t       *testing.T
	http    string
	metrics string
	client  servicev3.RateLimitServiceClient
}

func startPod(t *testing.T, planeAddress string, certificates pki) *pod {
	certs := t.TempDir()
	certificates.write(t, certs)
	httpPort := redistest.FreePort(t)
	grpcPort := redistest.FreePort(t)
	p := &pod{t: t, http: "127.0.0.1:" + httpPort, metrics: freeAddress(t)}
	places := strings.NewReplacer(
		"{data}", filepath.Join(t.TempDir(), "absent"), "{certs}", certs, "{plane}", planeAddress,
		"{redis}", redistest.Start(t).Addr, "{metrics}", p.metrics, "{mapper}", metetest.File(t, "conf.yaml", mapper))

	process := exec.Command(metetest.Binary(t))
	process.Args = []string{"/bin/ratelimit"}
	for variable := range strings.FieldsSeq(gatewayEnvironment) {
		process.Env = append(process.Env, places.Replace(variable))
	}
	// The rest keeps the test on loopback, and independent of the machine's speed.
	process.Env = append(process.Env,
		"HOST=127.0.0.1", "PORT="+httpPort, "GRPC_HOST=127.0.0.1", "GRPC_PORT="+grpcPort,
		"DEBUG_HOST=127.0.0.1", "DEBUG_PORT="+redistest.FreePort(t), "METE_ADMIN_LISTEN=127.0.0.1:0",
		"METE_STORE_TIMEOUT=10s", "METE_DRAIN_DELAY=0s", "CONFIG_GRPC_XDS_SERVER_CONNECT_RETRY_INTERVAL=100ms",
		"XDS_CLIENT_BACKOFF_RANDOM_FACTOR=2")
	process.Stderr = t.Output()
	check(t, process.Start())
	t.Cleanup(func() {
		check(t, process.Process.Signal(syscall.SIGTERM))
		check(t, process.Wait())
	})

	conn, err := grpc.NewClient("127.0.0.1:"+grpcPort,
		grpc.WithTransportCredentials(credentials.NewTLS(certificates.config())))
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	p.client = servicev3.NewRateLimitServiceClient(conn)
	return p
}

// get returns the body of a 200 response, or else "".
func get(url string) string {
	response, err := http.Get(url)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return ""
	}
	return string(body)
}

// want sends one descriptor, given as keys and values in turn, and checks the answer.
func (p *pod) want(answer, domain string, cost uint64, entries ...string) {
	p.t.Helper()
	descriptor := &commonv3.RateLimitDescriptor{HitsAddend: wrapperspb.UInt64(cost)}
	for i := 0; i < len(entries); i += 2 {
		descriptor.Entries = append(descriptor.Entries,
			&commonv3.RateLimitDescriptor_Entry{Key: entries[i], Value: entries[i+1]})
	}
	request := &servicev3.RateLimitRequest{Domain: domain, Descriptors: []*commonv3.RateLimitDescriptor{descriptor}}
	response, err := p.client.ShouldRateLimit(p.t.Context(), request)
	check(p.t, err)
	status := response.GetStatuses()[0]
	got := fmt.Sprintf("%v %d/%d",
		response.GetOverallCode(), status.GetLimitRemaining(), status.GetCurrentLimit().GetRequestsPerUnit())
	if got != answer {
		p.t.Errorf("%v at cost %d: %s, want %s", entries, cost, got, answer)
	}
}

func TestEnvoyGatewaysDeploymentRunsWithOnlyTheImageChanged(t *testing.T) {
	address := freeAddress(t)
	certificates := newPKI(t)
	service := startPod(t, address, certificates)
	// Its liveness probe must pass before there is any config.
	redistest.Await(t, "a healthy pod", func() bool { return get("http://"+service.http+"/healthcheck") != "" })

	gateway := startPlane(t, address, certificates.config())
	gateway.publish("1", routeLimits(2), tokenBudget, backendQuotas)
	gateway.awaitACK("1")

	from := func(ip string) []string {
		return []string{
			route, route, "rule-0-match--1", "rule-0-match--1", "masked_remote_address", "192.0.2.0/24", "remote_address", ip,
		}
	}
	service.want("OK 0/2", listener, 2, from("192.0.2.1")...)
	service.want("OVER_LIMIT 0/2", listener, 1, from("192.0.2.1")...)
	service.want("OK 1/2", listener, 1, from("192.0.2.2")...)

	// A request is checked at no cost, and its response's tokens are charged whatever is left.
	ann := []string{policy + "/rule/0", policy + "/rule/0", "rule-0-match-0", "ann", "rule-0-match-1", "rule-0-match-1"}
	service.want("OK 1000/1000", policy, 0, ann...)
	service.want("OVER_LIMIT 0/1000", policy, 1200, ann...)
	service.want("OVER_LIMIT 0/1000", policy, 0, ann...)
	service.want("OK 40/50", "ai-gateway-quota", 10, "backend_name", "shop/llm", "model_name_override", "large-2.5")
	service.want("OK 490/500", "ai-gateway-quota", 10, "backend_name", "shop/llm", "model_name_override", "small")

	gateway.publish("2", routeLimits(10), `{"name": "broken"}`)
	if nack := gateway.reply("2"); !strings.Contains(nack.GetErrorDetail().GetMessage(), "broken") {
		t.Errorf("the reply is %v", nack)
	}
	service.want("OK 0/2", listener, 1, from("192.0.2.2")...)

	// A new count keeps usage, and a domain that is left out is gone.
	gateway.publish("3", routeLimits(10))
	gateway.awaitACK("3")
	service.want("OK 6/10", listener, 1, from("192.0.2.1")...)
	service.want("OK 0/0", policy, 1, ann...)

	gateway.server.Stop()
	service.want("OK 5/10", listener, 1, from("192.0.2.1")...)

	metrics := get("http://" + service.metrics + "/metrics")
	for _, line := range []string{
		fmt.Sprintf(`refused_hits{listener=%q,route="%[2]s_%[2]s"} 1`, listener, route),
		`calls 12`,
		`ratelimit_service_rate_limit_shop_tokens_domain_not_found 1`,
		`ratelimit_service_config_load_success 2`,
		`ratelimit_service_config_load_error 1`,
	} {
		if !strings.Contains(metrics, "\n"+line+"\n") {
			t.Errorf("no line %s in\n%s", line, metrics)
		}
	}
}
