package redisstore_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

func TestUnixSocketDatabaseAndPrefix(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	server := redistest.Start(t, "--unixsocket", socket)
	p := tenOf(t, storeAt(t, "unix://"+socket+"?db=2"), "a")
	p.expect(3, mete.Allowed, 7)
	p.via(storeAt(t, server.URL+"/2")).expectLeft(7)
	p.via(storeAt(t, server.URL)).expectLeft(10)
	p.via(storeAt(t, server.URL+"/2", redisstore.WithPrefix("other:"))).expectLeft(10)
}

// selfSigned writes a certificate that is its own CA, and its key.
func selfSigned(t *testing.T, template x509.Certificate) (certFile, keyFile string) {
	t.Helper()
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(err)
	template.Subject.CommonName, template.NotAfter = rand.Text(), time.Now().Add(time.Hour)
	template.NotBefore, template.IsCA, template.BasicConstraintsValid = time.Now().Add(-time.Hour), true, true
	cert, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certFile, keyFile
}

func TestTLSWithAPrivateCAAndClientCertificates(t *testing.T) {
	t.Parallel()
	serverCert, serverKey := selfSigned(t, x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, DNSNames: []string{"cache.test"}})
	clientCert, clientKey := selfSigned(t, x509.Certificate{})
	port := redistest.FreePort(t)
	server := redistest.Start(t, "--tls-port", port, "--tls-cert-file", serverCert, "--tls-key-file", serverKey, "--tls-ca-cert-file", clientCert)
	base, ca, identity := "rediss://127.0.0.1:"+port+"?", "&tls_ca="+serverCert, "&tls_cert="+clientCert+"&tls_key="+clientKey

	p := tenOf(t, storeAt(t, base+ca+identity), "a")
	p.expect(1, mete.Allowed, 9)
	p.via(storeAt(t, base+ca+identity+"&tls_server_name=cache.test")).expect(1, mete.Allowed, 8)
	p.via(storeAt(t, base+ca+identity+"&tls_server_name=other.test&tls_verify=ca")).expect(1, mete.Allowed, 7)
	for params, cause := range map[string]string{
		identity + "&tls_verify=ca": "unknown authority",
		identity:                    "certificate",
		ca + identity + "&tls_server_name=other.test": "not other.test",
		ca: "", // an alert or a reset, whichever comes first
	} {
		if err := p.via(storeAt(t, base+params)).fails(1); !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", params, err, cause)
		}
	}
	server.Restart()
	p.expectLeft(10)
}

func TestAuthFileIsReadForEachNewConnection(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	file := filepath.Join(t.TempDir(), "auth")
	rotate := func(password string) {
		server.Do("ACL", "SETUSER", "me", "on", "resetpass", ">"+password, "~*", "+@all")
		if err := os.WriteFile(file, []byte("me:"+password+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rotate("first")
	store := storeAt(t, server.URL+"?auth_file="+file).WithoutHeartbeat()
	rotate("second")
	tenOf(t, store, "a").expect(1, mete.Allowed, 9)
	if killed := server.Do("CLIENT", "KILL", "USER", "me"); killed == int64(0) {
		t.Error("the store did not sign in as the file's user")
	}
}

// documentedACL returns the manual's command, so that the manual cannot drift.
func documentedACL(t *testing.T, more ...any) []any {
	t.Helper()
	manual, err := os.ReadFile("../docs/reference/redis.md")
	if err != nil {
		t.Fatal(err)
	}
	var command []any
	for word := range strings.FieldsSeq(regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindString(string(manual))) {
		command = append(command, word)
	}
	return append(command, more...)
}

func TestDocumentedACLIsEnough(t *testing.T) {
	t.Parallel()
	single := redistest.Start(t)
	single.Do(documentedACL(t)...)
	shard := redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t), "--cluster-announce-ip", "127.0.0.1")
	shard.Do("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
	shard.Do(documentedACL(t, "+cluster|shards", "+cluster|slots", "+asking")...)
	redistest.Await(t, "the Cluster to form", func() bool {
		return strings.Contains(shard.Client().ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	})

	for server, params := range map[*redistest.Server]string{single: "", shard: "?cluster=true"} {
		store := storeAt(t, "redis://mete:PASSWORD@"+server.Addr+params)
		for _, a := range mete.Algorithms() {
			newProbe(t, store, "a", lasting(a, 10)).exercise(func() {})
		}
		accountsAt(t, "redis://mete:PASSWORD@"+server.Addr+params).keepBooks()
		// Entries that age out, and damage, call for more commands.
		log := newProbe(t, store, "b", mete.SlidingLog(10, time.Hour))
		for _, shift := range []time.Duration{-90 * time.Minute, -30 * time.Minute} {
			if _, err := log.via(storeAt(t, server.URL+params, shiftedBy(shift))).take(1); err != nil {
				t.Fatal(err)
			}
		}
		log.expect(1, mete.Allowed, 8)
		for _, key := range keysOn(t, server) {
			server.Do("SET", key, "garbage")
		}
		_ = log.fails(1)
		_ = tenOf(t, store, "a").fails(1)
		if refused := server.Do("ACL", "LOG").([]any); len(refused) > 0 {
			t.Errorf("Redis refused %v", refused)
		}
	}
}

func TestWrongPasswordIsNamedAndNotShown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--requirepass", "p/w")
	tenOf(t, storeAt(t, "redis://:p%2Fw@"+server.Addr), "a").expect(1, mete.Allowed, 9)
	err := tenOf(t, storeAt(t, "redis://:hunter2@"+server.Addr), "a").fails(1)
	if !strings.Contains(err.Error(), "WRONGPASS") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func TestCallersClockServesWhereTimeIsForbidden(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do(documentedACL(t, "-time")...)
	url := "redis://mete:PASSWORD@" + server.Addr
	_ = tenOf(t, storeAt(t, url), "a").fails(1)
	tenOf(t, storeAt(t, url+"?clock=caller"), "a").expect(1, mete.Allowed, 9)
}
