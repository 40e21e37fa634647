//go:build linux

package kube

import (
	"crypto/rand"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
	"github.com/mete/mete/internal/fleet/redistest"
)

// operator is the module that has the definition of ServiceMonitor. Nothing imports it.
const operator = "github.com/prometheus-operator/prometheus-operator@v0.96.0"

// A cluster is an API server with no nodes or controllers.
type cluster struct {
	*process
	caller
	kubeconfig string
}

func startCluster(t *testing.T) cluster {
	t.Helper()
	etcd, peer := "http://"+freeAddress(t), "http://"+freeAddress(t)
	start(t, exec.Command(kubeProgram("etcd"), "--data-dir", t.TempDir(),
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	files := tlsSecret()
	chain, key := metetest.File(t, "tls.crt", files["tls.crt"]), metetest.File(t, "tls.key", files["tls.key"])
	port, token := redistest.FreePort(t), rand.Text()
	c := cluster{caller: caller{client: tlsClient(files), url: "https://127.0.0.1:" + port, token: token}}
	c.process = start(t, exec.Command(kubeProgram("kube-apiserver"), "--etcd-servers", etcd,
		"--bind-address", "127.0.0.1", "--secure-port", port,
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none",
		"--tls-cert-file", chain, "--tls-private-key-file", key,
		"--token-auth-file", metetest.File(t, "tokens.csv", token+",test,test,system:masters\n"),
		"--service-account-issuer", c.url, "--service-account-key-file", key, "--service-account-signing-key-file", key,
		"--service-cluster-ip-range", "192.0.2.0/24",
		"--disable-admission-plugins", "ServiceAccount", // no controller makes the default account
	))
	c.await("readiness", func() bool { return c.get("/readyz").status == http.StatusOK })
	c.kubeconfig = metetest.File(t, "kubeconfig", fmt.Sprintf(`
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
`, c.url, chain, token))
	return c
}

func (c cluster) defineServiceMonitors(t *testing.T) {
	download := exec.Command("go", "-C", t.TempDir(), "mod", "download", "-json", operator)
	var module struct{ Dir string }
	check(t, json.Unmarshal(output(t, download), &module))
	path := filepath.Join(module.Dir, "example/prometheus-operator-crd/monitoring.coreos.com_servicemonitors.yaml")
	var definition map[string]any
	check(t, yaml.Unmarshal(must(os.ReadFile(path)), &definition))
	text := string(must(json.Marshal(definition)))
	c.post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", text).want(t, http.StatusCreated)
	c.await("ServiceMonitor", func() bool {
		isListed := strings.Contains(c.get("/apis").body, "monitoring.coreos.com")
		return isListed && strings.Contains(c.get("/apis/monitoring.coreos.com/v1").body, "servicemonitors")
	})
}

// podTemplate returns what the server holds for the release's pods.
func (c cluster) podTemplate(t *testing.T) (metadata, spec jsontext.Value) {
	var deployment struct {
		Spec struct {
			Template struct{ Metadata, Spec jsontext.Value }
		}
	}
	text := c.get("/apis/apps/v1/namespaces/limits/deployments/mete").want(t, http.StatusOK).body
	check(t, json.Unmarshal([]byte(text), &deployment, json.MatchCaseInsensitiveNames(true)))
	return deployment.Spec.Template.Metadata, deployment.Spec.Template.Spec
}

func TestAnAPIServerAcceptsTheChart(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.defineServiceMonitors(t)
	restricted := `{"metadata": {"name": "limits", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`
	c.post("/api/v1/namespaces", restricted).want(t, http.StatusCreated)
	upgrade := func(values string) {
		output(t, helm(t, values, "--kubeconfig", c.kubeconfig, "-n", "limits", "upgrade", "--install", "mete"))
	}

	for _, values := range []string{"state: {storageClass: fast}", everyOption, "state: {storageClass: fast}"} {
		upgrade(values)
		_, spec := c.podTemplate(t)
		pod := fmt.Sprintf(`{"metadata": {"name": "mete"}, "spec": %s}`, spec)
		c.post("/api/v1/namespaces/limits/pods?dryRun=All", pod).want(t, http.StatusCreated)
	}

	before := fmt.Sprint(c.podTemplate(t))
	upgrade(`{state: {storageClass: fast}, rules: "rules: [{name: newer, limit: 1/s}]"}`)
	if after := fmt.Sprint(c.podTemplate(t)); after != before {
		t.Errorf("new rules would replace the pods:\n%s\n%s", before, after)
	}
	if got := c.get("/api/v1/namespaces/limits/configmaps/mete").body; !strings.Contains(got, "newer") {
		t.Errorf("the ConfigMap is %s", got)
	}
}
