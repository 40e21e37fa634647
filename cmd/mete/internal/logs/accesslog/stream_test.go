package accesslog

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func textLog(text string) Log { return Log{Name: "log", Reader: strings.NewReader(text)} }

func open(t testing.TB, options Options, logs ...Log) *Stream {
	t.Helper()
	s, err := Open(t.Context(), logs, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

func read(t testing.TB, options Options, logs ...Log) (described []string, s *Stream) {
	t.Helper()
	options.Headers = testHeaders
	s = open(t, options, logs...)
	for r := range s.All() {
		described = append(described, describe(r))
	}
	return described, s
}

func readText(t testing.TB, text string) ([]string, *Stream) {
	return read(t, Options{}, textLog(text))
}

func zipped(text string) string {
	var b strings.Builder
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

// logAt has a line for each second, whose target is its line number.
func logAt(seconds []int) string {
	var b []byte
	for i, s := range seconds {
		b = time.Unix(1800000000+int64(s), 0).UTC().AppendFormat(append(b, "::1 - - ["...), stampLayout)
		b = fmt.Appendf(b, "] \"GET /%d HTTP/1.1\" 200 1\n", i+1)
	}
	return string(b)
}

func seconds(n int, at func(i int) int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

// countInOrder fails unless the requests ascend by time, log and line.
func countInOrder(t *testing.T, s *Stream) (n int) {
	t.Helper()
	var last Request
	for r := range s.All() {
		if cmp.Or(cmp.Compare(r.UnixMicro, last.UnixMicro), r.Log-last.Log, r.Line-last.Line) <= 0 ||
			r.Target != fmt.Sprint("/", r.Line) {
			t.Fatalf("%+v follows %+v", *r, last)
		}
		if s.heldSize > s.options.Window+readSize {
			t.Fatalf("%d bytes are held", s.heldSize)
		}
		last, n = *r, n+1
	}
	if s.Err() != nil {
		t.Fatal(s.Err())
	}
	return n
}

func TestAShuffledLogIsSortedFully(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const n = 300_000
	got := countInOrder(t, open(t, Options{}, textLog(logAt(seconds(n, func(int) int { return random.IntN(n / 10) })))))
	if got != n {
		t.Errorf("got %d of %d", got, n)
	}
}

func TestLinesFromTheFutureDoNotFillTheWindow(t *testing.T) {
	const n = 50_000
	log := logAt(seconds(n, func(i int) int {
		if i%200 == 0 {
			return 10 * n
		}
		return i/10 - i%7
	}))
	if got := countInOrder(t, open(t, Options{Window: 256 << 10}, textLog(log))); got != n {
		t.Errorf("got %d of %d", got, n)
	}
}

func TestLateLinesAreCounted(t *testing.T) {
	times := seconds(20_000, func(i int) int { return i })
	for i := range 12 {
		times[15_000+i] = 100 - i
	}
	s := open(t, Options{Window: 128 << 10}, textLog(logAt(times)))
	n, late := countInOrder(t, s), s.Late()
	if n != 20_000-12 || late.Count != 12 || len(late.First) != 10 ||
		!strings.HasPrefix(late.First[0], "log, line 15001: ") {
		t.Errorf("got %d and %v", n, late)
	}
}

func TestManyFilesInAnyOrderFitASmallWindow(t *testing.T) {
	const files, each, nodes = 120, 600, 3
	var logs []Log
	dir := t.TempDir()
	for _, f := range rand.New(rand.NewPCG(3, 4)).Perm(files) {
		path := filepath.Join(dir, fmt.Sprint(f))
		log := logAt(seconds(each, func(i int) int { return f/nodes*each/2 + i/2 }))
		if err := os.WriteFile(path, []byte(zipped(log)), 0o600); err != nil {
			t.Fatal(err)
		}
		logs = append(logs, Log{Name: path})
	}
	if got := countInOrder(t, open(t, Options{Window: 512 << 10}, logs...)); got != files*each {
		t.Errorf("got %d of %d", got, files*each)
	}
}

func TestSavedFormsReadAlike(t *testing.T) {
	clean := strings.Join([]string{common, take, nginx, envoy, alb, ""}, "\n")
	want, _ := readText(t, clean)
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, log := range map[string]string{
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":            "\uFEFF" + clean,
		"joined files":   strings.ReplaceAll(clean, "\n", "\n\uFEFF"),
		"UTF-16":         utf16,
		"no last ending": strings.TrimSpace(clean),
		"gzip":           zipped(utf16),
		"joined gzip":    zipped(clean[:99]) + zipped(clean[99:]),
	} {
		got, s := read(t, Options{}, Log{Reader: iotest.OneByteReader(strings.NewReader(log))})
		if len(got) != 5 || !slices.Equal(got, want) || s.Unreadable().Count > 0 || s.Err() != nil {
			t.Errorf("%s: got %q, %v, %v", name, got, s.Unreadable(), s.Err())
		}
	}
}

func TestATruncatedGzipKeepsWhatWasRead(t *testing.T) {
	whole := zipped(logAt(seconds(20_000, func(i int) int { return i })))
	s := open(t, Options{}, textLog(whole[:len(whole)/2]))
	n := countInOrder(t, s)
	notes := s.Notes()
	if n < 9000 || s.Unreadable().Count > 0 || len(notes) != 1 ||
		!strings.Contains(notes[0], fmt.Sprintf("its first %d lines", n)) {
		t.Errorf("got %d, %v and %q", n, s.Unreadable(), notes)
	}
}

func TestALogThatCannotBeReadIsAnError(t *testing.T) {
	damaged := []byte(zipped(common + "\n"))
	damaged[len(damaged)-6]++
	for want, reader := range map[string]io.Reader{
		"b has no readable line; line 2: not in": strings.NewReader("\nhello\n"),
		"b has no readable line; the compressed": strings.NewReader(zipped(common)[:5]),
		"b: gzip: invalid checksum":              bytes.NewReader(damaged),
		"b: broken": io.MultiReader(strings.NewReader(common+"\n"),
			iotest.ErrReader(errors.New("broken"))),
	} {
		_, s := read(t, Options{}, textLog(common), textLog(""), Log{"b", reader})
		if s.Err() == nil || !strings.HasPrefix(s.Err().Error(), want) {
			t.Errorf("got %v, want %s", s.Err(), want)
		}
	}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "missing")} {
		if _, err := Open(t.Context(), []Log{{Name: path}}, Options{}); err == nil {
			t.Errorf("%s was opened", path)
		}
	}
}

func TestTheContextEndsASilentPipe(t *testing.T) {
	in, out := io.Pipe()
	defer out.Close()
	ctx, cancel := context.WithCancel(t.Context())
	s, _ := Open(ctx, []Log{{Reader: in}}, Options{})
	go func() {
		_, _ = io.WriteString(out, common+"\n"+common+"\n")
		_, _ = io.WriteString(out, "192.") // returns once the lines above are handed over
		cancel()
	}()
	if n := len(slices.Collect(s.All())); n != 2 || !errors.Is(s.Err(), context.Canceled) {
		t.Errorf("got %d and %v", n, s.Err())
	}
}

func BenchmarkStream(b *testing.B) {
	for name, line := range map[string]string{
		"combined": combined,
		"envoy":    envoy,
		"alb":      alb,
		"caddy":    caddy,
		"take":     take,
	} {
		b.Run(name, func(b *testing.B) {
			block := strings.Repeat(line+"\n", 1000)
			parts := make([]io.Reader, b.N/1000+1)
			for i := range parts {
				parts[i] = strings.NewReader(block)
			}
			for range open(b, Options{}, Log{Reader: io.MultiReader(parts...)}).All() {
			}
		})
	}
}
