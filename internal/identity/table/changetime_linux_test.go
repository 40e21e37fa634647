package table

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestARewriteThatKeepsTheSizeAndTimeIsSeen(t *testing.T) {
	path := write(t, filepath.Join(t.TempDir(), "a.csv"), oldText)
	before := versionOf(path)
	time.Sleep(20 * time.Millisecond) // the kernel's clock for files is coarse
	must(t, os.Chtimes(write(t, path, newText), time.Time{}, before.info.ModTime()))
	if before.same(versionOf(path)) {
		t.Error("the file seems unchanged")
	}
}
