package table

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	oldText = header + "a,old,\n"
	newText = header + "a,new,\n"
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAChangedFileAppliesWithinASecond(t *testing.T) {
	// The layout is that of a Kubernetes volume: a.csv -> data/a.csv, and data -> v1.
	for name, change := range map[string]func(t *testing.T){
		"rewritten in place": func(t *testing.T) { write(t, "a.csv", newText) },
		"renamed over":       func(t *testing.T) { must(t, os.Rename("v2/a.csv", "a.csv")) },
		"deleted and created": func(t *testing.T) {
			must(t, os.Remove("a.csv"))
			pass(time.Second)
			write(t, "a.csv", newText)
		},
		"a link is swapped": func(t *testing.T) {
			must(t, os.Symlink("v2", "next"))
			must(t, os.Rename("next", "data"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			synctest.Test(t, func(t *testing.T) {
				for folder, text := range map[string]string{"v1": oldText, "v2": newText} {
					must(t, os.Mkdir(folder, 0o700))
					must(t, os.Chtimes(write(t, folder+"/a.csv", text), time.Now(), time.Now()))
				}
				must(t, os.Symlink("v1", "data"))
				must(t, os.Symlink("data/a.csv", "a.csv"))
				s := open(t, configOf("a.csv"))
				expect(t, s, "a", "old", "")
				change(t)
				pass(time.Second)
				expect(t, s, "a", "new", "")
			})
		})
	}
}

func TestAHalfWrittenFileIsNotApplied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "a.csv"), oldText)
		s := open(t, configOf(path))
		text := ""
		for _, more := range []string{"", header, "b,b,\n", "c,c", ",\n", "a,new,\n"} {
			text += more
			write(t, path, text)
			pass(settleFor - pollEvery/2)
			expect(t, s, "a", "old", "")
		}
		pass(time.Second)
		expect(t, s, "a", "new", "")
		if got := s.Stats(); got.Errors != 0 || got.Rows != 3 {
			t.Errorf("stats are %+v", got)
		}
	})
}

func TestNoRequestWaitsForAReloadAndOneThatIsOvertakenIsDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := configOf(write(t, filepath.Join(t.TempDir(), "a.csv"), oldText))
		reading := make(chan struct{})
		resume := make(chan struct{})
		config.Check = func(_ int, text string) error {
			if text == "half" {
				close(reading)
				<-resume
			}
			return nil
		}
		s := open(t, config)
		write(t, config.Path, header+"a,half,\n")
		<-reading
		expect(t, s, "a", "old", "")
		write(t, config.Path, newText)
		close(resume)
		synctest.Wait()
		expect(t, s, "a", "old", "")
		pass(time.Second)
		expect(t, s, "a", "new", "")
		must(t, s.Stats().Err)
	})
}

func TestTheOldTableHoldsOnAnyError(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, path string){
		"repeated key": func(t *testing.T, path string) { write(t, path, newText+"a,again,\n") },
		"bad limit":    func(t *testing.T, path string) { write(t, path, newText+"b,b,5/dya\n") },
		"empty":        func(t *testing.T, path string) { write(t, path, "") },
		"too large":    func(t *testing.T, path string) { must(t, os.Truncate(path, maxFileBytes+1)) },
		"missing":      func(t *testing.T, path string) { must(t, os.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var log bytes.Buffer
				config := configOf(write(t, filepath.Join(t.TempDir(), "a.csv"), oldText))
				config.Log = slog.New(slog.NewTextHandler(&log, nil))
				s := open(t, config)
				pass(time.Second)
				spoiled := time.Now()
				spoil(t, config.Path)
				pass(time.Minute)
				expect(t, s, "a", "old", "")
				if got := s.Stats(); got.Err == nil || got.Errors == 0 || !got.Checked.Equal(spoiled) {
					t.Errorf("stats are %+v", got)
				}
				if strings.Count(log.String(), "lookup file not loaded") != 1 {
					t.Errorf("the log is %q", &log)
				}

				write(t, config.Path, newText)
				pass(time.Second)
				expect(t, s, "a", "new", "")
				if got := s.Stats(); got.Err != nil || time.Since(got.Checked) > pollEvery {
					t.Errorf("once mended, stats are %+v", got)
				}
			})
		})
	}
}

func TestAClosedTableAnswersAndFollowsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := write(t, filepath.Join(t.TempDir(), "a.csv"), oldText)
		s := open(t, configOf(path))
		s.Close()
		write(t, path, newText)
		pass(time.Minute)
		expect(t, s, "a", "old", "")
	})
}

// synctest fails a test that leaves a goroutine behind.
func TestATableThatNobodyHoldsStopsPolling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := Open(configOf(write(t, filepath.Join(t.TempDir(), "a.csv"), oldText)))
		must(t, err)
		pass(time.Second)
		runtime.GC()
		pass(time.Second)
	})
}
