//go:build linux

package scripts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// fakes stand in for Debian's tools. A service is a file in enabled/ and in running/.
var fakes = map[string]string{
	"go":         `echo sh`,
	"id":         `echo 0`,
	"dpkg-query": `[ -e "installed/$4" ] && printf installed`,
	"apt-get": `[ "$1" = install ] || exit 0
		for package; do
			case $package in
			nginx-light) service=nginx ;;
			redis-server | caddy | haproxy | prometheus) service=$package ;;
			*) continue ;;
			esac
			touch "lib/systemd/system/$service.service" "enabled/$service"
			[ "$service" = caddy ] || touch "etc/init.d/$service" "enabled/$service.sysv"
			usr/sbin/policy-rc.d "$service" start
			[ $? = 101 ] || touch "running/$service" "started/$service"
		done
		[ ! -e broken ]`,
	"systemctl":   `case $1 in disable) rm -f "enabled/${2%.service}" ;; stop) rm -f "running/${2%.service}" ;; esac`,
	"update-rc.d": `[ "$2" = disable ] && rm "enabled/$1.sysv"`,
	"service":     `[ "$2" = stop ] && rm -f "running/$1"`,
	"micromamba": `mkdir -p "$5/bin"
		if [ "$9" = nodejs=26 ]; then
			printf '#!/bin/sh\necho v26.0.0\n' >"$5/bin/node"
			exec chmod +x "$5/bin/node"
		fi
		for program in helm kube-apiserver etcd kubectl docker-compose; do
			touch "$5/bin/$program"
			chmod +x "$5/bin/$program"
		done`,
}

func TestInstallingLeavesNoNewServiceEnabledOrRunning(t *testing.T) {
	const policy = "usr/sbin/policy-rc.d"
	for name, c := range map[string]struct {
		before, after []string
		fails         bool
	}{
		"a bare machine": {},
		"apt-get fails":  {before: []string{"broken"}, fails: true},
		"the owner's nginx": {
			before: []string{"bin/nginx", "installed/nginx-common", "lib/systemd/system/nginx.service", "enabled/nginx", "running/nginx"},
			after:  []string{"enabled/nginx", "running/nginx"},
		},
		"the owner's policy lets services start": {
			before: []string{policy},
			after: []string{
				"started/caddy", "started/haproxy", "started/nginx", "started/prometheus", "started/redis-server", policy,
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := newMachine(t)
			for _, path := range c.before {
				writeProgram(t, path, "")
			}
			out, err := install(root)
			var left []string
			for _, folder := range []string{"enabled", "running", "started", "usr/sbin"} {
				paths, err := filepath.Glob(folder + "/*")
				check(t, err)
				left = append(left, paths...)
			}
			if (err != nil) != c.fails || !slices.Equal(left, c.after) {
				t.Errorf("got %v and %v, want %v\n%s", err, left, c.after, out)
			}
			_, err = os.Stat("lib/systemd/system/caddy.service")
			check(t, err)
		})
	}
}

func TestTheKubernetesProgramsAreInstalledOnce(t *testing.T) {
	root := newMachine(t)
	out, err := install(root)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	_, err = os.Stat("clone/bin/kube-env/bin/helm")
	check(t, err)

	check(t, os.Remove("bin/micromamba"))
	out, err = install(root)
	if err != nil {
		t.Errorf("a second run needed micromamba: %v\n%s", err, out)
	}

	check(t, os.Remove("clone/bin/kube-env/bin/etcd"))
	out, err = install(root)
	if err == nil || !strings.Contains(string(out), "micromamba") {
		t.Errorf("with no way to get etcd, got %v\n%s", err, out)
	}
}

func TestNodeIsInstalledIfMissingOrOld(t *testing.T) {
	for version, want := range map[string]bool{"": true, "v8.17.0": true, "v24.1.0": true, "v26.0.0": false, "v27.2.0": false} {
		t.Run(version, func(t *testing.T) {
			root := newMachine(t)
			if version != "" {
				writeProgram(t, "bin/node", "echo "+version)
			}
			out, err := install(root)
			check(t, err)
			_, err = os.Stat("clone/bin/node-env/bin/node")
			if installed := err == nil; installed != want {
				t.Errorf("installed: %v\n%s", installed, out)
			}
		})
	}
}

const scriptInMachine = "clone/scripts/install-test-deps"

func install(root string) ([]byte, error) {
	cmd := exec.Command(scriptInMachine)
	cmd.Env = []string{"PATH=" + filepath.Join(root, "bin"), "DPKG_ROOT=" + root}
	return cmd.CombinedOutput()
}

// newMachine changes to a new root, whose bin/ has the fakes and nothing that installs.
func newMachine(t *testing.T) (root string) {
	script, err := filepath.Abs("install-test-deps")
	check(t, err)
	root = t.TempDir()
	t.Chdir(root)
	check(t, os.MkdirAll(filepath.Dir(scriptInMachine), 0o700))
	check(t, os.Symlink(script, scriptInMachine))
	for _, folder := range []string{
		"bin", "usr/sbin", "etc/init.d", "lib/systemd/system", "run/systemd/system", "installed", "enabled", "running", "started",
	} {
		check(t, os.MkdirAll(folder, 0o700))
	}
	for _, tool := range []string{"sh", "cut", "env", "tee", "chmod", "rm", "touch", "mkdir"} {
		path, err := exec.LookPath(tool)
		check(t, err)
		check(t, os.Symlink(path, "bin/"+tool))
	}
	for name, text := range fakes {
		writeProgram(t, "bin/"+name, text)
	}
	return root
}

func writeProgram(t *testing.T, path, text string) {
	check(t, os.WriteFile(path, []byte("#!/bin/sh\n"+text+"\n"), 0o700))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
