package main

import (
	"encoding/xml"
	"os"
	"strings"
	"testing"
)

func TestTheGuideShowsWhatTheLimitersDo(t *testing.T) {
	guide := string(must(os.ReadFile("../../../../docs/reference/algorithms.md")))
	guide += string(must(os.ReadFile("../../../../docs/shared-database.md")))
	guide = strings.ReplaceAll(guide, "](../", "](") // so that every link starts in docs/
	for name, draw := range pictures {
		p := draw()
		if saved, _ := os.ReadFile("../../../../docs/pictures/" + name); string(saved) != p.String() {
			t.Errorf("docs/pictures/%s is out of date: run go generate ./cmd/mete/internal/pictures", name)
		}
		if err := xml.Unmarshal([]byte(p.String()), new(struct{})); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if image := "![" + p.alt + "](pictures/" + name + ")"; !strings.Contains(guide, image) {
			t.Errorf("neither docs/reference/algorithms.md nor docs/shared-database.md has %s", image)
		}
	}
}
