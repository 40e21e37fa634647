package statefile

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type logText struct {
	sync.Mutex
	text string
}

func (l *logText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	l.text += string(p)
	return len(p), nil
}

func open(t *testing.T, path string) (*File, *logText, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	log := new(logText)
	f, err := Open(ctx, path, must(mete.NewMemory(mete.WithMaxMemory(1<<20))), slog.New(slog.NewTextHandler(log, nil)))
	return f, log, err
}

func allows(t *testing.T, m *mete.Memory, key string) bool {
	return must(must(mete.NewShared(m, "quota", mete.TokenBucket(1, time.Hour))).Take(t.Context(), key, 1)).Allowed()
}

func nextSave() {
	time.Sleep(Interval)
	synctest.Wait()
}

func TestSavesOnlyWhatChanged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "new", "state")
		f, _, err := open(t, path)
		check(t, err)
		allows(t, f.memory, "a")
		nextSave()
		first := must(os.ReadFile(path))
		if allows(t, f.memory, "a") {
			t.Fatal("a second take was allowed")
		}
		nextSave()
		if !bytes.Equal(first, must(os.ReadFile(path))) {
			t.Error("the file was written again with no change")
		}
		allows(t, f.memory, "b")
		nextSave()
		crashed := must(mete.NewMemory())
		check(t, crashed.Restore(bytes.NewReader(must(os.ReadFile(path)))))
		if allows(t, crashed, "a") || allows(t, crashed, "b") {
			t.Error("usage older than the interval was not saved")
		}
		check(t, os.Remove(path))
		check(t, f.Close())
		for name, want := range map[string]os.FileMode{path: 0o600, path + ".lock": 0o600, filepath.Dir(path): 0o700} {
			if got := must(os.Stat(name)).Mode().Perm(); got != want {
				t.Errorf("%s has mode %v", name, got)
			}
		}
	})
}

func TestFailedSavesAreReportedAndKeepTheFile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		f, log, err := open(t, path)
		check(t, err)
		nextSave()
		before := must(os.ReadFile(path))
		check(t, os.MkdirAll(path+".tmp/in-the-way", 0o700))
		allows(t, f.memory, "a")
		nextSave()
		nextSave()
		if !bytes.Equal(before, must(os.ReadFile(path))) {
			t.Error("a failed save changed the file")
		}
		check(t, os.RemoveAll(path+".tmp"))
		nextSave()
		check(t, f.Close())
		if strings.Count(log.text, "not being saved") != 1 || !strings.Contains(log.text, "saved again") {
			t.Errorf("the log is %q", log.text)
		}
	})
}

func TestDamagedFilesAreAllKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		texts := []string{"", "not a snapshot at all", "metestat"}
		for i, text := range texts {
			check(t, os.WriteFile(path, []byte(text), 0o600))
			f, log, err := open(t, path)
			check(t, err)
			check(t, f.Close())
			if !strings.Contains(log.text, fmt.Sprint("state.damaged-", i+1)) {
				t.Errorf("the log is %q", log.text)
			}
		}
		for i, text := range texts {
			if got := must(os.ReadFile(fmt.Sprint(path, ".damaged-", i+1))); string(got) != text {
				t.Errorf("kept %q, want %q", got, text)
			}
		}
	})
}

func TestLaterFormatIsLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "state")
		later := append([]byte("metestat\x00\x00\x00\x03"), make([]byte, 16)...)
		later = binary.BigEndian.AppendUint32(later, crc32.Checksum(later, crc32.MakeTable(crc32.Castagnoli)))
		check(t, os.WriteFile(path, later, 0o600))
		if _, _, err := open(t, path); !errors.Is(err, errors.ErrUnsupported) || !bytes.Equal(must(os.ReadFile(path)), later) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOneUserAtATimeEvenThroughALink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, link := filepath.Join(t.TempDir(), "state"), filepath.Join(t.TempDir(), "link")
		f, _, err := open(t, path)
		check(t, err)
		allows(t, f.memory, "a")
		check(t, f.Close())
		check(t, os.Symlink(path, link))
		f, _, err = open(t, link)
		check(t, err)
		if allows(t, f.memory, "a") {
			t.Error("usage was forgotten")
		}
		if _, _, err := open(t, path); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("a second user got %v", err)
		}
		check(t, f.Close())
		must(os.Readlink(link))
	})
}

func TestDefaultPath(t *testing.T) {
	t.Setenv("HOME", "/home/ann")
	for _, c := range [][3]string{
		{"/var/state", "127.0.0.1:8420", "/var/state/mete/127.0.0.1_8420.state"},
		{"", "[::1]:80", "/home/ann/.local/state/mete/__1_80.state"},
		{"relative", "127.0.0.2:80", "/home/ann/.local/state/mete/127.0.0.2_80.state"},
	} {
		t.Setenv("XDG_STATE_HOME", c[0])
		if got := must(DefaultPath(c[1])); got != c[2] {
			t.Errorf("got %s, want %s", got, c[2])
		}
	}
}
