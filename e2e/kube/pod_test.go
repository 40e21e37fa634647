//go:build linux

package kube

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mete/mete/internal/fleet/redistest"
)

type podSpec struct {
	Grace      int `yaml:"terminationGracePeriodSeconds"`
	Containers []struct {
		Args []string
		Env  []struct {
			Name, Value string
			From        struct {
				Secret *secretKey `yaml:"secretKeyRef"`
			} `yaml:"valueFrom"`
		}
		Ports []struct {
			Name   string
			Number int `yaml:"containerPort"`
		}
		Startup   probe `yaml:"startupProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
		Mounts    []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
	}
	Volumes []struct {
		Name      string
		ConfigMap *struct{} `yaml:"configMap"`
		Secret    struct {
			Name string `yaml:"secretName"`
		}
	}
}

type secretKey struct{ Name, Key string }

type probe struct {
	Get struct{ Path, Port, Scheme string } `yaml:"httpGet"`
}

// secrets are the files of each Secret, by its name.
type secrets map[string]map[string]string

// A pod is mete's image, run as the chart's Deployment says.
type pod struct {
	*process
	container *container
	spec      podSpec
	secrets   secrets
	addresses map[string]string // by the port's name
	client    *http.Client
}

// startPod does the kubelet's part, and returns once the pod is ready.
func startPod(t *testing.T, objects map[string]object, s secrets, client *http.Client) *pod {
	t.Helper()
	p := &pod{container: newContainer(t, "mete"), secrets: s, client: client, addresses: map[string]string{}}
	p.spec = objects["Deployment"].Spec.Template.Spec
	p.mountVolumes(objects["ConfigMap"])

	main := p.spec.Containers[0]
	cmd := p.container.command(slices.Concat(p.container.Config.Entrypoint, main.Args))
	cmd.Env = nil // the image's own would hide a variable that the chart lacks
	for _, variable := range main.Env {
		value := variable.Value
		if key := variable.From.Secret; key != nil {
			value = s.value(t, *key)
		}
		cmd.Env = append(cmd.Env, variable.Name+"="+value)
	}
	byNumber := moveToLoopback(t, cmd)
	for _, port := range main.Ports {
		p.addresses[port.Name] = byNumber[strconv.Itoa(port.Number)]
	}
	p.process = start(t, cmd)
	for _, each := range []probe{main.Startup, main.Liveness, main.Readiness} {
		p.await(each.Get.Path, func() bool { return p.probe(each).status == http.StatusOK })
	}
	return p
}

func (s secrets) value(t *testing.T, key secretKey) string {
	value, exists := s[key.Name][key.Key]
	if !exists {
		t.Fatalf("no Secret has %+v", key)
	}
	return value
}

func (p *pod) mountVolumes(configMap object) {
	paths := map[string]string{}
	for _, mount := range p.spec.Containers[0].Mounts {
		paths[mount.Name] = mount.Path
	}
	for _, volume := range p.spec.Volumes {
		switch {
		case volume.ConfigMap != nil:
			p.container.mount(paths[volume.Name], configMap.Data)
		case volume.Secret.Name != "":
			p.container.mount(paths[volume.Name], p.secrets[volume.Secret.Name])
		}
	}
}

func (p *pod) probe(each probe) answer {
	return p.caller(strings.ToLower(each.Get.Scheme), each.Get.Port, "").get(each.Get.Path)
}

func (p *pod) caller(scheme, port, token string) caller {
	return caller{client: p.client, url: scheme + "://" + p.addresses[port], token: token}
}

func secretWithRedis(t *testing.T) map[string]string {
	return map[string]string{"token": "caller", "admin-token": "admin", "redis-url": "redis://" + redistest.Start(t).Addr}
}

func TestTheDefaultPodLimitsAndFollowsItsConfigMap(t *testing.T) {
	t.Parallel()
	tokens := secrets{"mete": {"token": "caller", "admin-token": "admin"}}
	p := startPod(t, render(t, "drain: {delaySeconds: 0}"), tokens, http.DefaultClient)
	p.caller("http", "api", "").take().want(t, http.StatusUnauthorized)
	api := p.caller("http", "api", "caller")
	api.take().want(t, http.StatusOK)
	api.take().want(t, http.StatusTooManyRequests)

	p.mountVolumes(render(t, `rules: "rules: [{name: more, limit: 9/365d}]"`)["ConfigMap"])
	p.await("the new rules", func() bool { return api.take().status == http.StatusOK })
	p.stop()
}

func TestPodsShareLimitsAndDrainWithEveryOption(t *testing.T) {
	t.Parallel()
	objects := render(t, everyOption)
	files := tlsSecret()
	client := tlsClient(files)
	s := secrets{"other": secretWithRedis(t), "certificate": files}
	first, second := startPod(t, objects, s, client), startPod(t, objects, s, client)
	if got := first.caller("https", "api", "caller").take(); got.status == http.StatusOK {
		t.Error("a caller with no certificate was served")
	}
	withCertificate := tlsClient(files, keyPair(files))
	caller{client: withCertificate, url: "https://" + first.addresses["api"]}.take().want(t, http.StatusOK)

	targets := map[string]string{}
	for _, port := range objects["Service"].Spec.Ports {
		targets[port.Name] = port.TargetPort
		if first.addresses[port.TargetPort] == "" {
			t.Errorf("mete does not listen behind the Service's port %s", port.Name)
		}
	}
	scrape := objects["ServiceMonitor"].Spec.Endpoints[0]
	prometheus := first.caller("https", targets[scrape.Port], s.value(t, scrape.Authorization.Credentials))
	prometheus.get(scrape.Path).want(t, http.StatusOK)

	main := second.spec.Containers[0]
	check(t, second.cmd.Process.Signal(syscall.SIGTERM))
	second.await("the drain", func() bool { return second.probe(main.Readiness).status == http.StatusServiceUnavailable })
	second.probe(main.Liveness).want(t, http.StatusOK)
	caller{client: withCertificate, url: "https://" + second.addresses["api"]}.take().want(t, http.StatusTooManyRequests)
}
