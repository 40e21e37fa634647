package main

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/mete/mete/internal/fleet/redistest"
)

// selfSigned returns PEM for 127.0.0.1, and a client's settings that trust it.
func selfSigned(t *testing.T) (cert, key string, client *tls.Config) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	cert = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	der, _ = x509.MarshalPKCS8PrivateKey(private)
	client = &tls.Config{RootCAs: x509.NewCertPool()}
	client.RootCAs.AppendCertsFromPEM([]byte(cert))
	return cert, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})), client
}

func TestEachPortWantsItsOwnToken(t *testing.T) {
	cert, key, trust := selfSigned(t)
	both := tempFile(t, "both.pem", "\uFEFF"+strings.ReplaceAll(cert+key, "\n", "\r\n"))
	t.Setenv("METE_TOKEN", "api-s3cret\n")
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
	for scheme, flags := range map[string][]string{
		"http://":  nil,
		"https://": {"--tls-cert", both, "--tls-key", both, "--listen", "0.0.0.0:0", "--admin-listen", ":0", "--drain-delay", "0s"},
	} {
		api, admin := startInProcess(t, append(flags, "--admin-token", "admin-s3cret")...)
		for _, c := range []struct {
			method, target, token string
			want                  int
		}{
			{"POST", api + "/v1/take", "api-s3cret", 200},
			{"POST", api + "/v1/take", "admin-s3cret", 401},
			{"POST", api + "/v1/settle", "", 401},
			{"POST", api + "/v1/auth", "", 401},
			{"GET", admin + "/healthz", "", 200},
			{"GET", admin + "/absent", "api-s3cret", 401},
			{"GET", admin + "/absent", "admin-s3cret", 404},
			{"GET", "ann:admin-s3cret@" + admin + "/absent", "", 404},
		} {
			r, _ := http.NewRequestWithContext(t.Context(), c.method, scheme+c.target, strings.NewReader(`{"attributes":{}}`))
			if r.Host = "mete.test"; c.token != "" {
				r.Header.Set("Authorization", "Bearer "+c.token)
			}
			response, err := client.Do(r)
			if err != nil {
				t.Fatal(err)
			}
			if _ = response.Body.Close(); response.StatusCode != c.want {
				t.Errorf("%s %v: got %d", scheme, c, response.StatusCode)
			}
		}
	}
}

func TestFaultyAccessFlagsNameTheFixAndNoSecret(t *testing.T) {
	certText, keyText, _ := selfSigned(t)
	_, otherKey, _ := selfSigned(t)
	cert, key := tempFile(t, "cert.pem", certText), tempFile(t, "key.pem", keyText)
	t.Setenv("METE_RULES", cert+".absent") // so that nothing starts
	for _, c := range []struct {
		args []string
		code int
		says string
	}{
		{[]string{"--listen", ":0"}, 2, "METE_TOKEN"},
		{[]string{"--listen", "mete.test:0", "--admin-token", "s3cret"}, 2, "METE_TOKEN"},
		{[]string{"--listen", ":0", "--token", " \n"}, 2, "METE_TOKEN"},
		{[]string{"--listen", ":0", "--token", ""}, 2, "METE_TOKEN"},
		{[]string{"--admin-listen", "[::]:0", "--token", "s3cret"}, 2, "METE_ADMIN_TOKEN"},
		{[]string{"--token", "s3cret\nmore"}, 2, "line break"},
		{[]string{"--token", "-s3cret"}, 2, "--token=VALUE"},
		{[]string{"--admin-token", "--s3cret"}, 2, "--admin-token=VALUE"},
		{[]string{"--token", "my", "s3cret"}, 2, "quotes"},
		{[]string{"--token=", "s3cret"}, 2, "--token=SECRET"},
		{[]string{"METE_TOKEN=s3cret"}, 2, "--token=SECRET"},
		{[]string{"--tokn=s3cret"}, 2, "--token"},
		{[]string{"--listen", "--token=s3cret"}, 2, "--listen"},
		{[]string{"--tls-cert", cert}, 2, "--tls-key"},
		{[]string{"--tls-cert", cert, "--tls-key", key + ".absent"}, 1, "--tls-key: open"},
		{[]string{"--tls-cert", cert, "--tls-key=" + keyText + "s3cret"}, 1, "name of a file"},
		{[]string{"--tls-cert", cert, "--tls-key", keyText + "s3cret"}, 2, "--tls-key"},
		{[]string{"--tls-cert", key, "--tls-key", cert}, 1, "switched"},
		{[]string{"--tls-cert", cert, "--tls-key", tempFile(t, "other.pem", otherKey)}, 1, "does not match"},
	} {
		code, _, said := runMete(t, "", append([]string{"serve"}, c.args...)...)
		if code != c.code || !strings.Contains(said, c.says) || strings.Contains(said, "s3cret") {
			t.Errorf("%q: got %d %q, want %d and %q", c.args, code, said, c.code, c.says)
		}
	}
	t.Setenv("METE_TOKEN", "s3cret")
	t.Setenv("METE_ADMIN_TOKEN", "s3cret")
	if _, help, _ := runMete(t, "", "serve", "--help"); !strings.Contains(help, "METE_TOKEN") || strings.Contains(help, "s3cret") {
		t.Errorf("the help is %s", help)
	}
}

func TestSlowAndOversizedRequestsAreCutOff(t *testing.T) {
	t.Parallel()
	cert, key, trust := selfSigned(t)
	api, admin := startInProcess(t)
	secureAPI, secureAdmin := startInProcess(t, "--tls-cert", tempFile(t, "cert.pem", cert), "--tls-key", tempFile(t, "key.pem", key))
	const head = "POST /v1/take HTTP/1.1\r\nHost: localhost\r\n"
	var calls sync.WaitGroup
	for address, secure := range map[string]bool{api: false, admin: false, secureAPI: true, secureAdmin: true} {
		for name, c := range map[string]struct{ sent, reply string }{
			"silent":        {"", ""}, // not even a handshake
			"slow headers":  {head, ""},
			"slow body":     {head + "Content-Length: 9\r\n\r\n{", "HTTP/1.1 4"},
			"large headers": {head + "X: " + strings.Repeat("x", 80<<10) + "\r\n\r\n", "HTTP/1.1 431"},
			"large body":    {head + "Content-Length: 1000000000\r\n\r\n", "HTTP/1.1 4"},
		} {
			calls.Go(func() {
				conn, err := net.Dial("tcp", address)
				if err != nil {
					t.Error(err)
					return
				}
				defer conn.Close()
				deadline := time.Now().Add(30 * time.Second)
				_ = conn.SetDeadline(deadline)
				if secure && c.sent != "" {
					conn = tls.Client(conn, &tls.Config{RootCAs: trust.RootCAs, ServerName: "127.0.0.1"})
				}
				_, _ = io.WriteString(conn, c.sent)
				reply, _ := bufio.NewReader(conn).ReadString(0) // until it is closed
				if !strings.HasPrefix(reply, c.reply) || !time.Now().Before(deadline) {
					t.Errorf("%s at %s: got %q, and a close %v before the deadline", name, address, reply, time.Until(deadline))
				}
			})
		}
	}
	calls.Wait()
}

func TestEveryPortFollowsTheCertificate(t *testing.T) {
	t.Parallel()
	oldCert, oldKey, trustsOld := selfSigned(t)
	newCert, newKey, trustsNew := selfSigned(t)
	cert, key := tempFile(t, "cert.pem", oldCert), tempFile(t, "key.pem", oldKey)
	envoy := "127.0.0.1:" + redistest.FreePort(t)
	serve := startNode(t, inProcess, "serve", plenty, "--tls-cert", cert, "--tls-key", key, "--envoy-listen", envoy)
	proxy := startNode(t, inProcess, "proxy", plenty, "--tls-cert", cert, "--tls-key", key, "--upstream", "http://"+serve.api)
	step := func(path, text, logs string, trust *tls.Config) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		redistest.Await(t, logs, func() bool {
			return strings.Contains(serve.log.String(), logs) && strings.Contains(proxy.log.String(), logs)
		})
		for _, address := range []string{serve.api, serve.admin, envoy, proxy.api, proxy.admin} {
			conn, err := tls.Dial("tcp", address, trust)
			if err != nil {
				t.Fatalf("after %q: %v", logs, err)
			}
			_ = conn.Close()
		}
	}
	step(cert, newCert, "certificate not loaded", trustsOld)
	step(key, newKey, "certificate loaded", trustsNew)
}

func TestWrongTokensAreLoggedOnceAMinuteInEveryDoor(t *testing.T) {
	envoy := "127.0.0.1:" + redistest.FreePort(t)
	n := startNode(t, inProcess, "serve", plenty,
		"--token", "s3cret", "--admin-token", "admin-s3cret", "--forward-auth", "caddy", "--envoy-listen", envoy)
	conn := ok(grpc.NewClient(envoy, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer conn.Close()
	for range 5 {
		statusAnew(http.MethodPost, n.url("take"))
		statusAnew(http.MethodPost, n.url("take"), "Authorization", "Bearer near-s3cret")
		statusAnew(http.MethodGet, n.url("auth"), "Mete-Token", "near-s3cret")
		statusAnew(http.MethodGet, "http://"+n.admin+"/metrics")
		statusAnew(http.MethodGet, "http://ann:near-s3cret@"+n.admin+"/metrics")
		call := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer near-s3cret")
		_, _ = rls.NewRateLimitServiceClient(conn).ShouldRateLimit(call, &rls.RateLimitRequest{})
	}
	log := n.stop() // which fails if a token is in it
	for _, door := range []string{"api", "forward-auth", "admin", "envoy"} {
		if strings.Count(log, `msg="refused a wrong token" door=`+door+` cause="from 127.0.0.1:`) != 1 {
			t.Errorf("want one line for %s in\n%s", door, log)
		}
	}
	if strings.Count(log, "refused a call with no token") != 1 {
		t.Errorf("want one line for the API's missing token in\n%s", log)
	}
}
