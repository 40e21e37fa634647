//go:build linux

package kube

import (
	"encoding/json/v2"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/mete/mete/cmd/mete/e2e/internal/metetest"
)

// buildImages does what make dist does, for this machine's architecture.
var buildImages = sync.OnceValue(func() error {
	binary := filepath.Join(dist, "binary")
	build := exec.Command("go", "-C", metetest.Root(""), "build", "-ldflags", "-s -w", "-o", binary, "./cmd/mete")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{build, pack(binary, dist)} {
		out, err := cmd.CombinedOutput()
		if err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd.Args, err, out)
		}
	}
	return nil
})

func pack(binary, folder string) *exec.Cmd {
	return exec.Command("go", "-C", metetest.Root("scripts/images"), "run", ".", binary, folder)
}

// A container is an unpacked image. It shares the machine's network.
type container struct {
	t    *testing.T
	root string
	tags []string

	OS, Architecture string
	Config           struct {
		User                 string
		Entrypoint, Cmd, Env []string
	}
}

func newContainer(t *testing.T, image string) *container {
	t.Helper()
	check(t, buildImages())
	return unpack(t, dist, image)
}

func unpack(t *testing.T, folder, image string) *container {
	t.Helper()
	archives := must(filepath.Glob(filepath.Join(folder, image+"_*.image.tar")))
	if len(archives) != 1 {
		t.Fatalf("the archives of %s are %v", image, archives)
	}
	parts := t.TempDir()
	output(t, exec.Command("tar", "-C", parts, "-xf", archives[0]))
	var manifests []struct {
		Config           string
		RepoTags, Layers []string
	}
	readJSON(t, filepath.Join(parts, "manifest.json"), &manifests)

	c := &container{t: t, root: t.TempDir(), tags: manifests[0].RepoTags}
	check(t, os.Chmod(c.root, 0o755))
	readJSON(t, filepath.Join(parts, manifests[0].Config), c)
	for _, layer := range manifests[0].Layers {
		output(t, exec.Command("tar", "-C", c.root, "--numeric-owner", "-xpf", filepath.Join(parts, layer)))
	}
	return c
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	check(t, json.Unmarshal(must(os.ReadFile(path)), into, json.MatchCaseInsensitiveNames(true)))
}

// mount lays out or updates a folder as the kubelet does a ConfigMap or a Secret:
// each file is a link through ..data, which is swapped.
func (c *container) mount(path string, files map[string]string) {
	folder := filepath.Join(c.root, path)
	check(c.t, os.MkdirAll(folder, 0o755))
	version := must(os.MkdirTemp(folder, "..version"))
	check(c.t, os.Chmod(version, 0o755))
	for name, text := range files {
		check(c.t, os.WriteFile(filepath.Join(version, name), []byte(text), 0o644))
	}
	check(c.t, os.Symlink(filepath.Base(version), filepath.Join(folder, "..data_tmp")))
	check(c.t, os.Rename(filepath.Join(folder, "..data_tmp"), filepath.Join(folder, "..data")))
	for name := range files {
		err := os.Symlink("..data/"+name, filepath.Join(folder, name))
		if !os.IsExist(err) {
			check(c.t, err)
		}
	}
}

// command runs in the image's root folder, as its user, with its variables and then env.
func (c *container) command(args []string, env ...string) *exec.Cmd {
	var uid, gid int
	must(fmt.Sscanf(c.Config.User, "%d:%d", &uid, &gid))
	isolation := &syscall.SysProcAttr{Chroot: c.root}
	if os.Getuid() == 0 {
		isolation.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	} else {
		isolation.Cloneflags = syscall.CLONE_NEWUSER
		isolation.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getuid(), Size: 1}}
		isolation.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: os.Getgid(), Size: 1}}
	}
	return &exec.Cmd{Path: args[0], Args: args, Dir: "/", Env: slices.Concat(c.Config.Env, env), SysProcAttr: isolation}
}

func (c *container) defaultCommand() []string {
	return slices.Concat(c.Config.Entrypoint, c.Config.Cmd)
}

// moveToLoopback gives each of mete's listeners a free loopback address, by the port that it had.
func moveToLoopback(t *testing.T, cmd *exec.Cmd) (addresses map[string]string) {
	addresses = map[string]string{}
	for i, variable := range cmd.Env {
		name, port, isListener := strings.Cut(variable, "_LISTEN=:")
		if isListener {
			addresses[port] = freeAddress(t)
			cmd.Env[i] = name + "_LISTEN=" + addresses[port]
		}
	}
	return addresses
}
