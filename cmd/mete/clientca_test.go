package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	rls "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/mete/mete/internal/fleet/redistest"
)

// issue signs a certificate by parent or, if that is nil, by itself.
func issue(parent *tls.Certificate, template x509.Certificate) *tls.Certificate {
	public, private, _ := ed25519.GenerateKey(nil)
	template.Subject = pkix.Name{CommonName: rand.Text()}
	template.BasicConstraintsValid = true
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().Add(time.Hour)
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: &template, PrivateKey: private}
	}
	der := ok(x509.CreateCertificate(rand.Reader, &template, parent.Leaf, public, parent.PrivateKey))
	chain := append([][]byte{der}, parent.Certificate...)
	return &tls.Certificate{Certificate: chain, PrivateKey: private, Leaf: ok(x509.ParseCertificate(der))}
}

func newAuthority() (ca *tls.Certificate, text string) {
	ca = issue(nil, x509.Certificate{IsCA: true})
	return ca, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}))
}

// A mutualNode is a mete serve that asks its callers for certificates.
type mutualNode struct {
	running
	envoy, caFile string
	ca            *tls.Certificate
	trust         *tls.Config
}

func startMutual(t *testing.T, flags ...string) mutualNode {
	cert, key, trust := selfSigned(t)
	both := tempFile(t, "both.pem", cert+key)
	ca, text := newAuthority()
	n := mutualNode{envoy: "127.0.0.1:" + redistest.FreePort(t), caFile: tempFile(t, "ca.pem", text), ca: ca, trust: trust}
	n.running = startNode(t, inProcess, "serve", "rules: [{name: all, limit: 1000/h}]", append(flags,
		"--forward-auth", "caddy", "--envoy-listen", n.envoy,
		"--tls-cert", both, "--tls-key", both, "--tls-client-ca", n.caFile)...)
	return n
}

// showing returns a caller's settings. It has no certificate if that is nil.
func (n mutualNode) showing(certificate *tls.Certificate) *tls.Config {
	config := n.trust.Clone()
	config.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	if certificate != nil {
		config.Certificates = []tls.Certificate{*certificate}
	}
	return config
}

// call returns the status of a request by name on a new connection, or 0 if there is none.
func (n mutualNode) call(config *tls.Config, method, target string, header ...string) int {
	request := ok(http.NewRequestWithContext(n.Context(), method, "https://"+target, strings.NewReader(`{"attributes":{}}`)))
	_, port, _ := net.SplitHostPort(request.URL.Host)
	request.Host = "mete.test:" + port
	header = append(header, "X-Forwarded-Method", "GET", "X-Forwarded-Host", "a", "X-Forwarded-Uri", "/", "X-Forwarded-For", "192.0.2.1")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

// admits says whether the API, forward-auth, Envoy's service and its health answer.
func (n mutualNode) admits(certificate *tls.Certificate) [4]bool {
	conn := ok(grpc.NewClient(n.envoy, grpc.WithTransportCredentials(credentials.NewTLS(n.showing(certificate)))))
	defer conn.Close()
	_, decisionErr := rls.NewRateLimitServiceClient(conn).ShouldRateLimit(n.Context(), new(rls.RateLimitRequest))
	_, healthErr := grpc_health_v1.NewHealthClient(conn).Check(n.Context(), new(grpc_health_v1.HealthCheckRequest))
	return [4]bool{
		n.call(n.showing(certificate), http.MethodPost, n.api+"/v1/take") == http.StatusOK,
		n.call(n.showing(certificate), http.MethodGet, n.api+"/v1/auth") == http.StatusOK,
		decisionErr == nil,
		healthErr == nil,
	}
}

func TestCallersNeedACertificateFromTheClientCA(t *testing.T) {
	n := startMutual(t)
	other, _ := newAuthority()
	good := issue(n.ca, x509.Certificate{})
	for name, c := range map[string]struct {
		certificate *tls.Certificate
		want        bool
	}{
		"from the CA":     {good, true},
		"from one it has": {issue(issue(n.ca, x509.Certificate{IsCA: true}), x509.Certificate{}), true},
		"none":            {nil, false},
		"from another":    {issue(other, x509.Certificate{}), false},
		"from a caller":   {issue(good, x509.Certificate{}), false},
		"expired":         {issue(n.ca, x509.Certificate{NotAfter: time.Now().Add(-time.Hour)}), false},
		"a server's":      {issue(n.ca, x509.Certificate{ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}), false},
	} {
		if got := n.admits(c.certificate); got != [4]bool{c.want, c.want, c.want, c.want} {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if got := n.call(n.showing(good), http.MethodPost, n.api+"/v1/take", "Sec-Fetch-Site", "cross-site"); got != http.StatusForbidden {
		t.Errorf("a page in a browser with a certificate got %d", got)
	}
	probe := n.call(n.showing(nil), http.MethodGet, n.admin+"/readyz")
	metrics := n.call(n.showing(good), http.MethodGet, n.admin+"/metrics")
	if probe != http.StatusOK || metrics != http.StatusForbidden {
		t.Errorf("on the admin port, a probe got %d and a caller %d", probe, metrics)
	}
}

func TestACallersCertificateMustHaveTheName(t *testing.T) {
	const id = "spiffe://cluster.local/ns/edge/sa/gateway"
	withURI := func(text string) x509.Certificate { return x509.Certificate{URIs: []*url.URL{ok(url.Parse(text))}} }
	for san, templates := range map[string][2]x509.Certificate{
		id:             {withURI(id), withURI(id + "2")},
		"edge.example": {{DNSNames: []string{"a.example", "edge.example"}}, {DNSNames: []string{"a.edge.example"}}},
	} {
		n := startMutual(t, "--tls-client-san", san)
		named, other := n.admits(issue(n.ca, templates[0])), n.admits(issue(n.ca, templates[1]))
		if named != [4]bool{true, true, true, true} || other != [4]bool{} {
			t.Errorf("%s: got %v, and with another name %v", san, named, other)
		}
	}
}

func TestWithATokenAndAClientCACallersNeedBoth(t *testing.T) {
	n := startMutual(t, "--token", "s3cret")
	good := issue(n.ca, x509.Certificate{})
	if got := n.admits(good); got != [4]bool{3: true} {
		t.Errorf("with only a certificate: got %v", got)
	}
	for certificate, want := range map[*tls.Certificate]int{good: http.StatusOK, nil: 0} {
		if got := n.call(n.showing(certificate), http.MethodPost, n.api+"/v1/take", "Authorization", "Bearer s3cret"); got != want {
			t.Errorf("with the token: got %d, want %d", got, want)
		}
	}
}

func TestTheClientCAFollowsItsFile(t *testing.T) {
	n := startMutual(t)
	next, text := newAuthority()
	resuming := n.showing(issue(n.ca, x509.Certificate{}))
	take := func(config *tls.Config) int { return n.call(config, http.MethodPost, n.api+"/v1/take") }
	rewrite := func(text, logs string) {
		writeBeside(t, n.caFile, "ca.pem", text)
		redistest.Await(t, logs, func() bool { return strings.Contains(n.log.String(), logs) })
	}

	rewrite(text+text[:100], "cut short")
	if got := take(resuming); got != http.StatusOK {
		t.Errorf("while the file is broken: got %d", got)
	}
	rewrite(text, "client CA loaded")
	if old, renewed := take(resuming), take(n.showing(issue(next, x509.Certificate{}))); old != 0 || renewed != http.StatusOK {
		t.Errorf("the old CA's caller got %d, and the new one's %d", old, renewed)
	}
}

func TestAClientCAThatCannotGuardStopsTheStart(t *testing.T) {
	cert, key, _ := selfSigned(t)
	both := tempFile(t, "both.pem", cert+key)
	file := tempFile(t, "rules.yaml", "rules: [{name: all, limit: 1/h}]")
	common := " --listen 127.0.0.1:0 --admin-listen 127.0.0.1:0 --rules " + file
	secure := common + " --tls-cert " + both + " --tls-key " + both + " --tls-client-ca "
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"serve" + common + " --tls-client-ca " + both, exitUsage, "needs --tls-cert"},
		{"serve" + common + " --tls-client-san a", exitUsage, "needs --tls-client-ca"},
		{"proxy --upstream " + neverCalled(t) + secure + both, exitUsage, "public"},
		{"serve" + secure + file, 1, "--tls-client-ca must hold PEM certificates"},
	} {
		expectSays(t, c.code, strings.Fields(c.args), c.says)
	}
}
