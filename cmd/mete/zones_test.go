package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Package time falls back on time/tzdata when the host has no zone files. It
// adds 450 KB to a program, so the library leaves that choice to its users.
func TestOnlyTheBinaryBuildsInTheTimeZones(t *testing.T) {
	for pkg, want := range map[string]bool{".": true, "./internal/node": false, "../../rulefile": false} {
		deps := ok(exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output())
		if got := slices.Contains(strings.Fields(string(deps)), "time/tzdata"); got != want {
			t.Errorf("%s links time/tzdata: got %v, want %v", pkg, got, want)
		}
	}
}
