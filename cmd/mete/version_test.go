package main

import (
	"runtime"
	"testing"
)

func TestVersionOfAnUnstampedBuild(t *testing.T) {
	want := "mete (devel) " + runtime.Version() + " " + runtime.GOOS + "/" + runtime.GOARCH + "\n"
	if code, stdout, _ := runMete(t, "", "version"); code != 0 || stdout != want {
		t.Errorf("got %d %q, want %q", code, stdout, want)
	}
}
