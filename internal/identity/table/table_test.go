package table

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mete/mete/internal/identity"
)

const (
	header = "api_key,tenant,quota\n"
	secret = "sk_live_51HxQ7dLm2ZpR8vT0aBcDeFgHiJkLmNoP"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configOf(path string) Config {
	check := func(field int, text string) error {
		if field == 1 && !strings.HasSuffix(text, "/day") {
			return errors.New("bad limit")
		}
		return nil
	}
	return Config{
		Path: path, By: "api_key", Fields: []string{"tenant", "quota"}, Check: check, Log: slog.New(slog.DiscardHandler),
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func open(t testing.TB, config Config) identity.Source {
	t.Helper()
	s, err := Open(config)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func openText(t testing.TB, name, text string) identity.Source {
	t.Helper()
	return open(t, configOf(write(t, filepath.Join(t.TempDir(), name), text)))
}

// expect checks the row of a key. With no cells, the key must be unknown.
func expect(t testing.TB, s identity.Source, key string, want ...string) {
	t.Helper()
	row, known, err := s.Find(context.Background(), key, netip.Addr{}, nil)
	if err != nil || known != (want != nil) || !slices.Equal(row, want) {
		t.Fatalf("%q has %q (known %t, error %v), want %q", key, row, known, err, want)
	}
}

func sum(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

func TestEveryFormOfAFileReadsTheSame(t *testing.T) {
	const rows = "a,Café Ltd,5/day\n007,b,\n"
	for name, text := range map[string]string{
		"clean.csv":          header + rows,
		"bom.csv":            "\uFEFF\"api_key\",tenant,quota\n" + rows,
		"crlf.csv":           strings.ReplaceAll(header+rows, "\n", "\r\n"),
		"no last feed.csv":   strings.TrimSpace(header + rows),
		"semicolons.csv":     "api_key;tenant;quota;a,b\na;Café Ltd;5/day;1,5\n007;b;;\n",
		"tabs.tsv":           "api_key\tquota\ttenant\na\t5/day\tCafé Ltd\n007\t\tb\n",
		"sep line.csv":       "sep=;\n" + strings.ReplaceAll(header+rows, ",", ";"),
		"header case.csv":    "API Key, Tenant ,QUOTA\n" + rows,
		"blank rows.csv":     "\n,,\n" + header + " , ,\n\n" + rows + ",,\n",
		"title.csv":          "Accounts,,\n,,\n" + header + rows,
		"empty columns.csv":  ",api_key,tenant,quota,,\n,a,Café Ltd,5/day\n,007,b,,,,\n",
		"padded.csv":         header + " a , \"Café Ltd\",5/day \n007,b, \n",
		"no-break space.csv": header + "a\u00a0,Café\u00a0Ltd,5/day\n007,b,\n",
		"notes.csv":          "api_key,tenant,quota,notes\na,Café Ltd,5/day,\"x\n\"\"y\"\"\"\n007,b,,#N/A\n",
		"hashed.csv": "api_key_sha256,tenant,quota\n" +
			sum("a") + ",Café Ltd,5/day\n" + strings.ToUpper(sum("007")) + ",b,\n",
		"clean.jsonl": `{"api_key":"a","tenant":"Caf\u00e9 Ltd","quota":"5/day","more":{"tenant":[1]}}` + "\r\n\n" +
			`{"quota":null,"tenant":"b","api_key":"007"}`,
		"hashed.NDJSON": "\uFEFF" + `{"api_key_sha256":"` + sum("a") + `","tenant":"Café Ltd","quota":"5/day"}` + "\n" +
			`{"api_key_sha256":"` + sum("007") + `","tenant":"b"}`,
	} {
		t.Run(name, func(t *testing.T) {
			s := openText(t, name, text)
			expect(t, s, "a", "Café Ltd", "5/day")
			expect(t, s, "007", "b", "")
			for _, unknown := range []string{"A", "7", "", "api_key", sum("a")} {
				expect(t, s, unknown)
			}
			if got := s.Stats(); got.Rows != 2 || got.Hits != 2 || got.Misses != 5 {
				t.Errorf("stats are %+v", got)
			}
		})
	}
}

func TestCellsThatOnlyResembleDamageAreKept(t *testing.T) {
	for _, text := range []string{"10.100.200.250", "2.0", "1234567890123456789", "12e45", "+1 555 123 456", "#1"} {
		expect(t, openText(t, "a.csv", header+text+","+text+",\n"), text, text, "")
	}
	s := openText(t, "a.jsonl", `{"api_key":12345678901234567890,"tenant":true}`)
	expect(t, s, "12345678901234567890", "true", "")
}

func TestBadFilesAreRefusedWithTheLineAndNoSecret(t *testing.T) {
	const good = secret + ",a,\n"
	const object = `{"api_key":"` + secret + `"}` + "\n"
	for _, c := range []struct{ name, text, want string }{
		{"a.csv", "", ": the file is empty"},
		{"a.csv", good, ":1: no header names a column api_key or api_key_sha256"},
		{"a.csv", object, ":1: no header names"},
		{"a.csv", good + header, ":2: the header has rows above it"},
		{"a.csv", "api_key,tenant," + secret, ":1: the header has no column quota"},
		{"a.csv", "api_key,tenant,quota,Tenant", ":1: columns 2 and 4 are both named tenant"},
		{"a.csv", "api_key_sha256," + header, ":1: the file has both"},
		{"a.csv", "api_key_sha256,tenant,quota\n" + good, ":2: api_key_sha256 is not a SHA-256"},
		{"a.csv", header + good + "\nb,b,\n" + good, ":5: api_key repeats that of line 2"},
		{"a.csv", header + good + header, ":3: the header is repeated"},
		{"a.csv", header + "a,5/dya,5/dya", `:2: quota: bad limit`},
		{"a.csv", header + "a,b," + secret, ":2: quota: bad limit"},
		{"a.csv", header + ",b,", ":2: the row has no api_key"},
		{"a.csv", header + secret + ",b", ":2: the row has only 2 of the header's 3 cells"},
		{"a.csv", header + "a,Acme, Inc,5/day", ":2: the row has 4 cells and the header 3"},
		{"a.csv", header + `"` + good + good, `:2: extraneous or missing "`},
		{"a.csv", header + `"` + strings.Repeat(good, 2000), ":2: a quote is not closed within 64 KiB"},
		{"a.csv", header + strings.Repeat(secret, 9000), ":2: the line is longer than 64 KiB"},
		{"a.csv", header + "1.23E+15,b,", ":2: api_key is in scientific notation"},
		{"a.csv", header + `a,"1,23457E+15",`, ":2: tenant is in scientific notation"},
		{"a.csv", header + "987654.0,b,", ":2: api_key is formatted as a number"},
		{"a.csv", header + `a,"10,001",`, ":2: tenant is formatted as a number"},
		{"a.csv", header + "a,10.001,", ":2: tenant is formatted as a number"},
		{"a.csv", header + "a,10\u00a0001,", ":2: tenant is formatted as a number"},
		{"a.csv", header + "a,#REF!,", ":2: tenant holds a spreadsheet's error"},
		{"a.csv", header + good + "Total,,", ":3: api_key is a word such as NULL"},
		{"a.csv", header + "a,b\x00,", ":2: tenant has a line break, a tab or another control"},
		{"a.csv", header + "\"a\nb\",b,", ":2: api_key has a line break"},
		{"a.csv", header + "a,Caf\xe9,", ":2: the text is not UTF-8"},
		{"a.csv", "\xff\xfea\x00p\x00", ":1: the text is not UTF-8"},
		{"a.csv", "api_key,tenant,quota\ra,b,\r", ":1: lines end in a bare carriage return"},
		{"a.jsonl", "\n", ": the file is empty"},
		{"a.jsonl", object + "\n" + object, ":3: api_key repeats that of line 1"},
		{"a.jsonl", object + object[:30], ":2: the line is not one valid JSON object"},
		{"a.jsonl", `{"api_key":"a"}` + object, ":1: the line is not one valid JSON object"},
		{"a.jsonl", `{"api_key":"a","api_key":"b"}`, ":1: the line is not one valid JSON object"},
		{"a.json", "[\n" + object + "]", ":1: the line begins an array"},
		{"a.jsonl", `{"tenant":"a"}`, ":1: the row has no api_key"},
		{"a.jsonl", `{"api_key":"a","tenant":[]}`, ":1: tenant is an object or an array"},
		{"a.jsonl", `{"api_key":"a","quota":5}`, `:1: quota: bad limit`},
		{"a.jsonl", object + `{"api_key_sha256":"` + sum("a") + `"}`, ":2: the file has both"},
	} {
		path := write(t, filepath.Join(t.TempDir(), c.name), c.text)
		_, err := Open(configOf(path))
		if err == nil || !strings.HasPrefix(err.Error(), path+c.want) || strings.Contains(err.Error(), secret[:10]) {
			t.Errorf("%.80q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestAFieldThatNoLineHasIsLogged(t *testing.T) {
	var log bytes.Buffer
	config := configOf(write(t, filepath.Join(t.TempDir(), "a.jsonl"), `{"api_key":"a","Tenant":"b","quota":null}`))
	config.Log = slog.New(slog.NewTextHandler(&log, nil))
	open(t, config)
	if got := log.String(); !strings.Contains(got, "field=tenant") || strings.Contains(got, "field=quota") {
		t.Errorf("the log is %q", got)
	}
}

func TestWhatIsNotAFileOfASensibleSizeIsRefusedUnread(t *testing.T) {
	folder := t.TempDir()
	huge := write(t, filepath.Join(folder, "a.csv"), header)
	must(t, os.Truncate(huge, maxFileBytes+1))
	if _, err := Open(configOf(huge)); !errors.Is(err, errTooLarge) {
		t.Errorf("a huge file: %v", err)
	}
	if _, err := Open(configOf(folder)); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder: %v", err)
	}
	if _, err := Open(configOf(huge + ".missing")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestRowsAreCountedBeforeAnyIsParsed(t *testing.T) {
	full := header + ",,\n" + strings.Repeat("a\n", maxRows)
	_, err := survey(strings.NewReader(full), true)
	must(t, err)
	_, err = read(t.Context(), configOf("a.csv"), strings.NewReader(full+"a"), int64(len(full)+1))
	if !errors.Is(err, errTooManyRows) {
		t.Errorf("one row too many: %v", err)
	}
}

func TestEveryRowOfManyChunksIsFound(t *testing.T) {
	const rows = 30_000
	tenant := func(i int) string { return fmt.Sprint("t", strings.Repeat("x", i%300), i) }
	var text strings.Builder
	text.WriteString(header)
	for i := range rows {
		fmt.Fprintf(&text, "k%d,%s,%d/day\n", i, tenant(i), i)
	}
	s := openText(t, "a.csv", text.String())
	for i := range rows {
		expect(t, s, fmt.Sprint("k", i), tenant(i), fmt.Sprint(i, "/day"))
		expect(t, s, fmt.Sprint("k", i+rows))
	}
}

func TestAHitAllocatesNothing(t *testing.T) {
	for _, text := range []string{header + secret + ",a,", "api_key_sha256,tenant,quota\n" + sum(secret) + ",a,"} {
		s := openText(t, "a.csv", text)
		expect(t, s, secret, "a", "")
		room := make([]string, 2)
		find := func() { _, _, _ = s.Find(t.Context(), secret, netip.Addr{}, room) }
		if allocations := testing.AllocsPerRun(100, find); allocations != 0 {
			t.Errorf("a hit allocates %v times", allocations)
		}
	}
}

// FuzzRead holds that no text panics, and that a file which loads has no row twice or lost.
func FuzzRead(f *testing.F) {
	f.Add(header+"a,b,5/day\n\"c\",,\n", true)
	f.Add("\uFEFFTitle\nAPI Key;tenant;quota\r\na;\"b;c\";\r\n", true)
	f.Add("api_key_sha256\ttenant\tquota\n"+sum("a")+"\tb\t\n", true)
	f.Add(`{"api_key":"a","tenant":1,"x":[{}]}`+"\n"+`{"api_key":2,"quota":null}`, false)
	f.Fuzz(func(t *testing.T, text string, isCSV bool) {
		config := configOf("a.jsonl")
		if isCSV {
			config.Path = "a.csv"
		}
		x, err := read(t.Context(), config, strings.NewReader(text), int64(len(text)))
		if errors.Is(err, errChanged) {
			t.Fatal("the survey counted too few rows")
		}
		if err != nil {
			return
		}
		found := 0
		for _, s := range x.slots {
			if s.tag == 0 {
				continue
			}
			key, rest := record(x.chunks[s.place/chunkSize][s.place%chunkSize:]).text()
			if got, _ := x.find(key); got != rest || len(got.appendCells(nil, 2)) != 2 {
				t.Fatalf("the row of %q is lost", key)
			}
			found++
		}
		if found != x.rows {
			t.Fatalf("%d rows of %d are found", found, x.rows)
		}
	})
}

// FuzzCells holds that what a CSV writer wrote is refused, or read as it was meant.
func FuzzCells(f *testing.F) {
	f.Add("a", "Acme, \"Inc\"", uint8(0))
	f.Add("a;b", " c\u00a0d", uint8(1))
	f.Fuzz(func(t *testing.T, key, tenant string, separator uint8) {
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.Comma = rune(",;\t"[separator%3])
		must(t, w.WriteAll([][]string{{"api_key", "tenant", "quota"}, {key, tenant, "5/day"}}))
		x, err := read(t.Context(), configOf("a.csv"), bytes.NewReader(text.Bytes()), int64(text.Len()))
		if err != nil {
			return
		}
		want := []string{strings.ReplaceAll(strings.TrimSpace(tenant), noBreakSpace, " "), "5/day"}
		got, known := x.recordOf(strings.TrimSpace(key))
		if !known || !slices.Equal(got.appendCells(nil, 2), want) {
			t.Fatalf("%q is misread", &text)
		}
	})
}

func TestTheManualsFilesLoad(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/lookup-files.md")
	must(t, err)
	for _, format := range []string{"csv", "jsonl"} {
		_, rest, _ := strings.Cut(string(manual), "```"+format+"\n")
		text, _, _ := strings.Cut(rest, "```")
		s := open(t, Config{
			Path: write(t, filepath.Join(t.TempDir(), "a."+format), text),
			By:   "api_key", Fields: []string{"tenant", "plan", "quota"},
		})
		expect(t, s, "k-acme-1", "acme", "pro", "50000/month")
		expect(t, s, "k-globex-1", "globex", "free", "")
	}
}
