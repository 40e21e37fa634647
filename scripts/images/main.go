// Command images packs a static Linux build of mete into its container images,
// as archives that docker load reads. It needs no Docker, base image or registry.
//
// Usage: images BINARY FOLDER
package main

import (
	"debug/buildinfo"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: images BINARY FOLDER")
	}
	err := run(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal("images: ", err)
	}
}

func run(binary, folder string) error {
	build, err := readBuild(binary)
	if err != nil {
		return err
	}
	base, err := baseLayer(binary)
	if err != nil {
		return err
	}
	for _, image := range images {
		err := image.write(folder, base, build)
		if err != nil {
			return fmt.Errorf("%s: %w", image.name, err)
		}
	}
	return nil
}

// build is what a binary says of itself.
type build struct{ version, arch string }

func readBuild(binary string) (build, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return build{}, err
	}
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if settings["GOOS"] != "linux" || settings["CGO_ENABLED"] != "0" {
		return build{}, fmt.Errorf("%s must be built with GOOS=linux and CGO_ENABLED=0: the images have no C library", binary)
	}
	return build{version: strings.Trim(info.Main.Version, "()"), arch: settings["GOARCH"]}, nil
}

func (i image) write(folder string, base v1.Layer, b build) error {
	own, err := newLayer(i.files)
	if err != nil {
		return err
	}
	config := &v1.ConfigFile{OS: "linux", Architecture: b.arch, Config: i.config, RootFS: v1.RootFS{Type: "layers"}}
	bare, err := mutate.ConfigFile(empty.Image, config)
	if err != nil {
		return err
	}
	whole, err := mutate.AppendLayers(bare, base, own)
	if err != nil {
		return err
	}
	tag, err := name.NewTag(i.name + ":latest")
	if err != nil {
		return err
	}
	file := fmt.Sprintf("%s_%s_linux_%s.image.tar", i.name, b.version, b.arch)
	return tarball.WriteToFile(filepath.Join(folder, file), tag, whole)
}
