package xds_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/tree"
	"github.com/mete/mete/cmd/mete/internal/ratelimit/xds"
	"github.com/mete/mete/internal/fleet/redistest"
)

// A follower is a running client, which accepts what makes a valid tree.
type follower struct {
	t       *testing.T
	logPath string

	mu      sync.Mutex
	offered [][]tree.Config
}

func follow(t *testing.T, o xds.Options) *follower {
	f := &follower{t: t, logPath: metetest.File(t, "client.log", "")}
	log, err := os.Create(f.logPath)
	check(t, err)
	o.NodeID = nodeID
	o.Log = slog.New(slog.NewTextHandler(log, nil))
	client, err := xds.New(o)
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() { client.Follow(t.Context(), f.apply) })
	t.Cleanup(func() {
		running.Wait()
		check(t, log.Close())
	})
	return f
}

func (f *follower) apply(configs []tree.Config) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.offered = append(f.offered, configs)
	_, err := tree.Build(configs, false)
	return err
}

func (f *follower) wantOffered(want ...[]tree.Config) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !reflect.DeepEqual(f.offered, want) {
		f.t.Errorf("was offered\n%+v, want\n%+v", f.offered, want)
	}
}

func (f *follower) awaitLog(text string) {
	f.t.Helper()
	redistest.Await(f.t, "a log with "+text, func() bool {
		log, err := os.ReadFile(f.logPath)
		check(f.t, err)
		return strings.Contains(string(log), text)
	})
}

// domain returns a config with no limits, as it is published and as it is received.
func domain(name string) (string, []tree.Config) {
	return fmt.Sprintf(`{"name": "c", "domain": %q}`, name), []tree.Config{{Source: "c", Domain: name}}
}

func filesIn(folder string) *xds.TLS {
	return &xds.TLS{
		CertFile: filepath.Join(folder, "tls.crt"),
		KeyFile:  filepath.Join(folder, "tls.key"),
		CAFile:   filepath.Join(folder, "ca.crt"),
	}
}

func TestEveryFieldArrives(t *testing.T) {
	address := freeAddress(t)
	p := startPlane(t, address, nil)
	p.publish("1", `{"name": "c", "domain": "shop", "descriptors": [
		{"key": "plan", "value": "staff", "rate_limit": {"unlimited": true}, "descriptors": [
			{"key": "user", "shadow_mode": true, "quota_mode": true, "detailed_metric": true, "metadata": {"tier": 2},
			 "rate_limit": {"unit": "WEEK", "requests_per_unit": 7, "name": "n", "replaces": [{"name": "m"}]}}]}]}`)
	f := follow(t, xds.Options{
		Address: address, NodeMetadata: map[string]string{"zone": "a"}, Headers: map[string]string{"X-Tenant": "b"},
	})
	p.awaitACK("1")
	f.wantOffered([]tree.Config{{Source: "c", Domain: "shop", Descriptors: []tree.Node{{
		Key: "plan", Value: "staff", Limit: &tree.Limit{Unlimited: true},
		Children: []tree.Node{{
			Key: "user", Shadow: true, Quota: true, DetailedMetric: true, Metadata: map[string]any{"tier": 2.0},
			Limit: &tree.Limit{Unit: tree.Week, Count: 7, Name: "n", Replaces: []string{"m"}},
		}},
	}}}})

	p.mu.Lock()
	defer p.mu.Unlock()
	node := p.requests[0].GetNode()
	if node.GetMetadata().AsMap()["zone"] != "a" || !reflect.DeepEqual(p.headers["x-tenant"], []string{"b"}) {
		t.Errorf("the node is %v, and the headers %v", node, p.headers)
	}
}

func TestARefusalNamesItsCauseAndTheVersionInForce(t *testing.T) {
	address := freeAddress(t)
	p := startPlane(t, address, nil)
	f := follow(t, xds.Options{Address: address})
	good, goodConfigs := domain("shop")
	bad, badConfigs := domain("")
	p.publish("1", good)
	p.awaitACK("1")

	p.publish("2", bad)
	nack := p.reply("2")
	detail := nack.GetErrorDetail()
	namesCause := strings.HasPrefix(detail.GetMessage(), "c: there is no domain")
	if nack.GetVersionInfo() != "1" || codes.Code(detail.GetCode()) != codes.InvalidArgument || !namesCause {
		t.Errorf("the reply is %v", nack)
	}

	f.awaitLog(`refused; the config stays as it is" version=2 cause="c: there is no domain`)
	redistest.Await(t, "the same version to be sent and refused again", func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(p.requests) > 3 && p.requests[3].GetErrorDetail() != nil
	})
	p.publish("3")
	p.awaitACK("3")
	f.wantOffered(goodConfigs, badConfigs, nil)
}

func TestALateControlPlaneIsFoundAndSoIsARestartedOne(t *testing.T) {
	address := freeAddress(t)
	f := follow(t, xds.Options{Address: address})
	f.awaitLog("connection refused")

	var want [][]tree.Config
	for _, name := range []string{"before", "after"} {
		text, configs := domain(name)
		want = append(want, configs)
		p := startPlane(t, address, nil)
		p.publish("1", text) // each numbers its versions from 1
		p.awaitACK("1")
		p.server.Stop()
	}
	f.wantOffered(want...)
}

func TestRotatedCertificatesAreUsedWithoutARestart(t *testing.T) {
	address := freeAddress(t)
	folder := t.TempDir()
	old := newPKI(t)
	old.write(t, folder)
	p := startPlane(t, address, old.config())
	files := filesIn(folder)
	files.ServerName = "envoy-gateway"
	f := follow(t, xds.Options{Address: address, TLS: files})
	p.publish("1")
	p.awaitACK("1")
	p.server.Stop()

	renewed := newPKI(t)
	p = startPlane(t, address, renewed.config())
	p.publish("2")
	f.awaitLog("unknown authority")
	renewed.write(t, folder)
	p.awaitACK("2")
}

func TestAServerWithAnotherNameIsNotBelieved(t *testing.T) {
	address := freeAddress(t)
	files := t.TempDir()
	certificates := newPKI(t)
	certificates.write(t, files)
	startPlane(t, address, certificates.config()).publish("1")
	secure := filesIn(files)
	secure.ServerName = "another"
	f := follow(t, xds.Options{Address: address, TLS: secure})
	f.awaitLog("valid for envoy-gateway, not another")
	f.wantOffered()
}

func TestUnusableTLSFilesStopTheStart(t *testing.T) {
	notPEM := metetest.File(t, "text", "text")
	for cause, files := range map[string]*xds.TLS{
		"no such file":       filesIn(t.TempDir()),
		"given together":     {CertFile: notPEM},
		"no PEM certificate": {CAFile: notPEM},
	} {
		_, err := xds.New(xds.Options{Address: freeAddress(t), TLS: files})
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func TestAMessageMayBeLargerThanGRPCsDefault(t *testing.T) {
	address := freeAddress(t)
	p := startPlane(t, address, nil)
	p.publish("1", fmt.Sprintf(`{"name": "c", "domain": "shop", "descriptors": [{"key": "k", "metadata": {"note": %q}}]}`,
		strings.Repeat("x", 5<<20)))
	follow(t, xds.Options{Address: address})
	p.awaitACK("1")

	bounded := follow(t, xds.Options{Address: address, MaxMessage: 1 << 20})
	bounded.awaitLog("larger than max")
	bounded.wantOffered()
}
