package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// baseLayer has what both images need.
func baseLayer(binary string) (v1.Layer, error) {
	program, err := os.ReadFile(binary)
	if err != nil {
		return nil, err
	}
	return newLayer([]entry{
		folder("/etc"), folder("/etc/ssl"), folder("/etc/ssl/certs"),
		file("/etc/ssl/certs/ca-certificates.crt", 0o644, rootCertificates()),
		sharedFolder("/tmp"),
		folder("/usr"), folder("/usr/local"), folder("/usr/local/bin"),
		file(binaryPath, 0o755, program),
	})
}

// rootCertificates returns Mozilla's roots, and never the build machine's, which may
// include private ones. PEM cannot say that a root is only partly trusted, so those are left out.
func rootCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

// An entry has no time, so the same binary always gives the same image.
type entry struct {
	header  tar.Header
	content []byte
}

func file(path string, mode int64, content []byte) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: path, Mode: mode, Size: int64(len(content))}, content}
}

func link(path, target string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: path, Mode: 0o777, Linkname: target}}
}

func folder(path string) entry {
	return entry{header: tar.Header{Typeflag: tar.TypeDir, Name: path, Mode: 0o755}}
}

func usersFolder(path string) entry {
	e := folder(path)
	e.header.Uid = userID
	e.header.Gid = userID
	return e
}

func sharedFolder(path string) entry {
	e := folder(path)
	e.header.Mode = 0o1777
	return e
}

func newLayer(entries []entry) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		e.header.Name = strings.TrimPrefix(e.header.Name, "/")
		err := w.WriteHeader(&e.header)
		if err != nil {
			return nil, err
		}
		_, err = w.Write(e.content)
		if err != nil {
			return nil, err
		}
	}
	err := w.Close()
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
