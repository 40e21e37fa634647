package main

import (
	"crypto/tls"
	"encoding/json/v2"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/mete/mete/internal/fleet/redistest"
)

const (
	shopConfig = "{domain: shop, descriptors: [{key: user, rate_limit: {unit: year, requests_per_unit: 2}}]}"
	annsCall   = `{"domain": "shop", "descriptors": [{"entries": [{"key": "user", "value": "ann"}]}]}`
)

// A standIn is a running mete ratelimit.
type standIn struct {
	*testing.T
	http, grpc, debug, prometheus, admin string // on loopback
	file                                 string // of its config
	log                                  *nodeLog
	signal                               func(os.Signal)
	mayBeKilled                          bool // by a second SIGTERM
}

// newStandIn writes a config folder. It returns the variables that keep every
// port on loopback, and usage in memory.
func newStandIn(t *testing.T, config string) (s *standIn, environment []string) {
	t.Helper()
	root := t.TempDir()
	s = &standIn{T: t, file: filepath.Join(root, "shop.yaml"), log: new(nodeLog)}
	s.write(config)
	address := func(into *string) (port string) {
		port = redistest.FreePort(t)
		*into = "127.0.0.1:" + port
		return port
	}
	return s, []string{
		"HOST=127.0.0.1", "PORT=" + address(&s.http),
		"GRPC_HOST=127.0.0.1", "GRPC_PORT=" + address(&s.grpc),
		"DEBUG_HOST=127.0.0.1", "DEBUG_PORT=" + address(&s.debug),
		"USE_STATSD=false", "USE_PROMETHEUS=true", "PROMETHEUS_ADDR=127.0.0.1:" + address(&s.prometheus),
		"METE_ADMIN_LISTEN=127.0.0.1:" + address(&s.admin), "METE_STORE=memory", "METE_STORE_TIMEOUT=10s",
		"RUNTIME_ROOT=" + root, "RUNTIME_APPDIRECTORY=", "LOG_LEVEL=info",
	}
}

// startStandIn runs the binary under the name ratelimit, with no arguments.
func startStandIn(t *testing.T, config string, variables ...string) *standIn {
	t.Helper()
	s, environment := newStandIn(t, config)
	process := exec.Command(buildMete(t))
	process.Args = []string{"/bin/ratelimit"}
	process.Env = slices.Concat(environment, variables)
	process.Stderr = s.log
	if err := process.Start(); err != nil {
		t.Fatal(err)
	}
	s.await(func(signal os.Signal) { _ = process.Process.Signal(signal) }, process.Wait)
	return s
}

// await returns once the node serves.
func (s *standIn) await(signal func(os.Signal), wait func() error) {
	s.Helper()
	ended := make(chan error, 1)
	go func() { ended <- wait() }()
	s.signal = signal
	s.Cleanup(func() {
		signal(syscall.SIGTERM)
		if err := <-ended; err != nil && !s.mayBeKilled || strings.Contains(s.log.String(), "s3cret") {
			s.Errorf("it ended with %v, and the log\n%s", err, s.log)
		}
	})
	serves := func() bool { return strings.Contains(s.log.String(), "serving") }
	redistest.Await(s, "the node to serve", func() bool { return len(ended) > 0 || serves() })
	if !serves() {
		s.Fatal("the node did not start")
	}
}

// onRedis returns the variables that name a Redis on TCP, and more.
func onRedis(address string, more ...string) []string {
	return append([]string{"METE_STORE=", "REDIS_SOCKET_TYPE=tcp", "REDIS_URL=" + address}, more...)
}

func (s *standIn) write(config string) {
	s.Helper()
	if err := os.WriteFile(s.file, []byte(config), 0o600); err != nil {
		s.Fatal(err)
	}
}

// ask returns the status and then the body. It posts body, unless that is empty.
func (s *standIn) ask(url, body string) string {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	request := ok(http.NewRequest(method, "http://"+url, strings.NewReader(body)))
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, ok(io.ReadAll(response.Body)))
}

func (s *standIn) want(url, body, pattern string) {
	s.Helper()
	if got := s.ask(url, body); !regexp.MustCompile("(?s)" + pattern).MatchString(got) {
		s.Fatalf("%s: got %s\nwant %s\n%s", url, got, pattern, s.log)
	}
}

func (s *standIn) eventually(url, pattern string) {
	s.Helper()
	redistest.Await(s, url+" to give "+pattern, func() bool {
		return regexp.MustCompile("(?s)" + pattern).MatchString(s.ask(url, ""))
	})
}

// wantCalls makes Ann's call once for each status.
func (s *standIn) wantCalls(statuses ...string) {
	s.Helper()
	for _, status := range statuses {
		s.want(s.http+"/json", annsCall, "^"+status)
	}
}

func (s *standIn) awaitHealth(name string, want health.HealthCheckResponse_ServingStatus) {
	s.Helper()
	client := health.NewHealthClient(dialed(s.T, s.grpc))
	redistest.Await(s, fmt.Sprintf("%q to be %s", name, want), func() bool {
		response, _ := client.Check(s.Context(), &health.HealthCheckRequest{Service: name})
		return response.GetStatus() == want
	})
}

func callAsAnn(t *testing.T, conn *grpc.ClientConn, header ...string) (*rls.RateLimitResponse, error) {
	t.Helper()
	request := new(rls.RateLimitRequest)
	if err := protojson.Unmarshal([]byte(annsCall), request); err != nil {
		t.Fatal(err)
	}
	ctx := metadata.AppendToOutgoingContext(t.Context(), header...)
	return rls.NewRateLimitServiceClient(conn).ShouldRateLimit(ctx, request)
}

func TestRatelimitServesEveryPortOnOneBudget(t *testing.T) {
	redis := redistest.Start(t)
	variables := onRedis(redis.Addr, "CACHE_KEY_PREFIX=edge_", "LIMIT_RESPONSE_HEADERS_ENABLED=true", "LIMIT_LIMIT_HEADER=Most")
	a := startStandIn(t, shopConfig, variables...)
	b := startStandIn(t, shopConfig, variables...)

	response, err := callAsAnn(t, dialed(t, a.grpc))
	if err != nil || response.Statuses[0].LimitRemaining != 1 || response.ResponseHeadersToAdd[0].Key != "Most" {
		t.Fatalf("got %v, %v", response, err)
	}
	b.wantCalls(`200 .*"overallCode": ?"OK"`)
	a.wantCalls(`429 .*"requestsPerUnit": ?2, ?"unit": ?"YEAR"`)
	for _, bad := range []string{"{", `{"domain": "shop"}`, `{"domian": "shop"}`, annsCall + strings.Repeat(" ", 4<<20)} {
		a.want(a.http+"/json", bad, `^400 \w`)
	}
	for _, key := range redis.Client().Keys(t.Context(), "*").Val() {
		if !strings.HasPrefix(key, "edge_mete:") {
			t.Errorf("Redis has the key %q", key)
		}
	}

	a.want(a.http+"/healthcheck", "", "^200 OK$")
	a.want(a.http+"/ready", "", "^200 OK$")
	a.awaitHealth("ratelimit", health.HealthCheckResponse_SERVING)
	a.awaitHealth("", health.HealthCheckResponse_SERVING)
	a.want(a.debug+"/rlconfig", "", "^200 shop.user: unit=YEAR requests_per_unit=2, shadow_mode: false, quota_mode: false\n$")
	a.want(a.debug+"/stats", "", "config_load_success 1")
	a.want(a.debug+"/debug/pprof/", "", "^404")
	a.want(a.prometheus+"/metrics", "", `ratelimit_service_rate_limit_over_limit\{domain="shop",key1="user"\S* 1\n`)
	a.want(a.prometheus+"/v1/top", "", "^404")

	a.eventually(a.admin+"/dashboard/state", `"name":"shop:user".*"refused":\[[0.,]*[1-9]`)
	a.want(a.admin+"/dashboard/rule?name=shop:user", "", "^200")
	wantRun(t, 0, `\n1 .* shop:user user=ann\n`, "top", "--admin", a.admin)
	wantRun(t, 0, "^Cleared", "reset", "shop:user", "user=ann", "--admin", a.admin)
	a.wantCalls("200", "200", "429")
}

func TestRatelimitIsHealthyFromItsFirstValidConfigAndKeepsTheLast(t *testing.T) {
	s, environment := newStandIn(t, "domain: [")
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	s.await(inProcess(t, []string{"ratelimit"}, s.log))
	s.want(s.http+"/healthcheck", "", "^500 no valid config")
	s.awaitHealth("ratelimit", health.HealthCheckResponse_NOT_SERVING)
	s.wantCalls("400")

	s.write(shopConfig)
	s.eventually(s.http+"/healthcheck", "^200")
	s.awaitHealth("ratelimit", health.HealthCheckResponse_SERVING)
	s.wantCalls("200", "200")

	s.write(strings.Replace(shopConfig, "year", "eon", 1))
	s.eventually(s.admin+"/dashboard/state", `"error":"[^"]*shop.yaml:1`)
	s.want(s.admin+"/metrics", "", "mete_rules_reload_failed 1")
	s.want(s.http+"/healthcheck", "", "^200")
	s.wantCalls("429")
}

func TestRatelimitWaitsForItsControlPlaneAsItIsTold(t *testing.T) {
	silent := ok(net.Listen("tcp", "127.0.0.1:0"))
	defer silent.Close()
	xds := []string{"CONFIG_TYPE=GRPC_XDS_SOTW", "CONFIG_GRPC_XDS_SERVER_URL=" + silent.Addr().String()}
	const force = "FORCE_START_WITHOUT_INITIAL_CONFIG=true"
	for variables, want := range map[string]string{
		"": "^500", force: "^200", force + " HEALTHY_WITH_AT_LEAST_ONE_CONFIG_LOADED=true": "^500",
	} {
		s := startStandIn(t, shopConfig, slices.Concat(xds, strings.Fields(variables))...)
		s.want(s.http+"/healthcheck", "", want)
		s.wantCalls("400")
	}
}

func TestRatelimitDecidesWhileRedisIsDown(t *testing.T) {
	redis := redistest.Start(t)
	redis.Kill()
	plain := startStandIn(t, shopConfig, onRedis(redis.Addr, "REDIS_HEALTH_CHECK_PING_INTERVAL=1s")...)
	strict := startStandIn(t, shopConfig, onRedis(redis.Addr, "REDIS_HEALTH_CHECK_ACTIVE_CONNECTION=true")...)
	plain.wantCalls("200", "200", "429")
	plain.eventually(plain.http+"/ready", "^500")
	plain.want(plain.http+"/healthcheck", "", "^200")
	strict.eventually(strict.http+"/healthcheck", "^500 .*Redis") // though it has had no call

	redis.Restart()
	strict.eventually(strict.http+"/healthcheck", "^200")
	plain.eventually(plain.http+"/ready", "^200")
}

func TestRatelimitReachesEveryKindOfRedis(t *testing.T) {
	for name, start := range map[string]func(*testing.T) []string{
		"socket": func(t *testing.T) []string {
			path := socketPath(t)
			redistest.Start(t, "--unixsocket", path).Do("ACL", "SETUSER", "me", "on", ">s3cret/:#", "~*", "+@all")
			return []string{"METE_STORE=", "REDIS_URL=" + path, "REDIS_AUTH=me:s3cret/:#"}
		},
		"tls": func(t *testing.T) []string {
			certText, keyText, _ := selfSigned(t)
			cert, key := tempFile(t, "cert.pem", certText), tempFile(t, "key.pem", keyText)
			port := redistest.FreePort(t)
			redistest.Start(t, "--tls-port", port, "--tls-cert-file", cert, "--tls-key-file", key, "--tls-auth-clients", "no").
				Do("CONFIG", "SET", "requirepass", "s3cret")
			return onRedis("localhost:"+port, "REDIS_TLS=true", "REDIS_TLS_CACERT="+cert,
				"REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true", "REDIS_AUTH_FILE="+tempFile(t, "auth", "s3cret\n"))
		},
		"sentinel": func(t *testing.T) []string {
			set := redistest.StartSentinel(t)
			return onRedis(redistest.MasterName+","+set.Sentinels[0].Addr+","+set.Sentinels[1].Addr, "REDIS_TYPE=sentinel")
		},
		"cluster": func(t *testing.T) []string {
			return onRedis(redistest.StartCluster(t).Servers[0].Addr, "REDIS_TYPE=cluster")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			variables := start(t)
			// The second node can know of the first one's calls only through Redis.
			startStandIn(t, shopConfig, variables...).wantCalls("200", "200")
			startStandIn(t, shopConfig, variables...).wantCalls("429")
		})
	}
}

// socketPath is short, as a socket's must be and one under t.TempDir may not be.
func socketPath(t *testing.T) string {
	folder := ok(os.MkdirTemp("", "mete"))
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return filepath.Join(folder, "sock")
}

func TestRatelimitTakesOverASocketThatWasLeftBehind(t *testing.T) {
	path := socketPath(t)
	left := ok(net.ListenUnix("unix", &net.UnixAddr{Name: path}))
	left.SetUnlinkOnClose(false)
	_ = left.Close()
	s := startStandIn(t, shopConfig, "GRPC_UDS="+path)
	s.grpc = "unix://" + path
	s.awaitHealth("ratelimit", health.HealthCheckResponse_SERVING)
	if response, err := callAsAnn(t, dialed(t, s.grpc)); response.GetOverallCode() != rls.RateLimitResponse_OK {
		t.Errorf("got %v, %v", response, err)
	}
}

func TestRatelimitChecksClientCertificates(t *testing.T) {
	cert, key, trust := selfSigned(t)
	envoyCert, envoyKey, _ := selfSigned(t)
	envoy := ok(tls.X509KeyPair([]byte(envoyCert), []byte(envoyKey)))
	stranger := ok(tls.X509KeyPair([]byte(cert), []byte(key)))
	start := func(san string) *standIn {
		return startStandIn(t, shopConfig, "GRPC_SERVER_USE_TLS=true", "GRPC_CLIENT_TLS_SAN="+san,
			"GRPC_SERVER_TLS_CERT="+tempFile(t, "cert", cert), "GRPC_SERVER_TLS_KEY="+tempFile(t, "key", key),
			"GRPC_CLIENT_TLS_CACERT="+tempFile(t, "ca", envoyCert))
	}
	admits := func(s *standIn, identity ...tls.Certificate) bool {
		config := trust.Clone()
		config.Certificates = identity
		conn := ok(grpc.NewClient(s.grpc, grpc.WithTransportCredentials(credentials.NewTLS(config))))
		defer conn.Close()
		_, err := callAsAnn(t, conn)
		return err == nil
	}
	s := start("127.0.0.1")
	got := fmt.Sprint(admits(s, envoy), admits(s, stranger), admits(s), admits(start("envoy.test"), envoy))
	if got != "true false false false" {
		t.Errorf("admitted Envoy, a stranger, no certificate, another name: %s", got)
	}
	s.want(s.http+"/healthcheck", "", "^200")
}

func TestRatelimitEndsConnectionsAtTheirAge(t *testing.T) {
	s := startStandIn(t, shopConfig, "GRPC_MAX_CONNECTION_AGE=1s")
	conn := dialed(t, s.grpc)
	if _, err := callAsAnn(t, conn); err != nil {
		t.Fatal(err)
	}
	redistest.Await(t, "the connection to be sent away", func() bool { return conn.GetState() == connectivity.Idle })
}

func TestRatelimitTakesMetesOwnVariables(t *testing.T) {
	s := startStandIn(t, shopConfig, "METE_TOKEN=s3cret")
	s.wantCalls("401")
	s.want(s.debug+"/rlconfig", "", "^401")
	s.want(s.http+"/healthcheck", "", "^200")
	if _, err := callAsAnn(t, dialed(t, s.grpc)); status.Code(err) != codes.Unauthenticated {
		t.Errorf("with no token: %v", err)
	}
	if _, err := callAsAnn(t, dialed(t, s.grpc), "authorization", "Bearer s3cret"); err != nil {
		t.Error(err)
	}

	s = startStandIn(t, shopConfig, "METE_ALGORITHM=sliding-window", "METE_SHADOW=true")
	s.wantCalls("200", "200", "200 .*OVER_LIMIT")
	s.want(s.admin+"/dashboard/rule?name=shop:user", "", "sliding")
}

func TestRatelimitFailsItsHealthChecksAndServesOnAfterSIGTERM(t *testing.T) {
	s := startStandIn(t, shopConfig, "METE_DRAIN_DELAY=1h")
	s.mayBeKilled = true
	s.signal(syscall.SIGTERM)
	s.eventually(s.http+"/healthcheck", "^500 stopping")
	s.awaitHealth("ratelimit", health.HealthCheckResponse_NOT_SERVING)
	s.awaitHealth("", health.HealthCheckResponse_NOT_SERVING)
	s.wantCalls("200")
}

func TestRatelimitLogsJSONAndWarnsOfWhatItIgnores(t *testing.T) {
	s := startStandIn(t, shopConfig, "LOG_FORMAT=json", "TRACING_ENABLED=true", "REDIS_AUTH=s3cret")
	firstLine, _, _ := strings.Cut(s.log.String(), "\n")
	var line map[string]string
	err := json.Unmarshal([]byte(firstLine), &line)
	if err != nil || line["@message"] != "ignoring TRACING_ENABLED" || line["level"] != "warning" || line["@timestamp"] == "" {
		t.Errorf("got %s, %v", firstLine, err)
	}
}

func TestRatelimitNamesWhatStopsItsStart(t *testing.T) {
	taken := ok(net.Listen("tcp", "127.0.0.1:0"))
	defer taken.Close()
	for variables, want := range map[string]string{
		"BACKEND_TYPE=memcache":                    "BACKEND_TYPE: .*Memcached",
		"METE_ALGORITHM=concurrency":               "--algorithm",
		"PROMETHEUS_ADDR=" + taken.Addr().String(): "PROMETHEUS_ADDR: .*in use",
		"GRPC_SERVER_USE_TLS=true GRPC_SERVER_TLS_CERT=none GRPC_SERVER_TLS_KEY=none": "GRPC_SERVER_TLS_CERT",
	} {
		_, environment := newStandIn(t, shopConfig)
		process := exec.CommandContext(t.Context(), buildMete(t), "ratelimit")
		process.Env = slices.Concat(environment, strings.Fields(variables))
		out, err := process.CombinedOutput()
		if err == nil || !regexp.MustCompile(want).Match(out) {
			t.Errorf("%s: %v\n%s", variables, err, out)
		}
	}
}
