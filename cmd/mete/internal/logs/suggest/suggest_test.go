package suggest

import (
	"bytes"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/logs/accesslog"
	"github.com/mete/mete/cmd/mete/internal/logs/replay"
	"github.com/mete/mete/cmd/mete/internal/words"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

var start = time.Date(2026, 3, 1, 7, 13, 0, 0, time.UTC)

func open(t *testing.T, name, log string, headers []string) *accesslog.Stream {
	t.Helper()
	stream, err := accesslog.Open(t.Context(), []accesslog.Log{{Name: name, Reader: strings.NewReader(log)}},
		accesslog.Options{Headers: headers})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { stream.Close() })
	return stream
}

func run(t *testing.T, name, log string, maxMemory int64, parts ...string) (*Suggestion, error) {
	t.Helper()
	key, err := ParseKey(parts, rules.Set{})
	if err != nil {
		t.Fatal(err)
	}
	return Run(t.Context(), open(t, name, log, key.Headers()),
		Options{Key: key, Short: 10 * time.Second, MaxMemory: maxMemory})
}

// suggested returns the file, and its rules as they are loaded.
func suggested(t *testing.T, log string, parts ...string) (string, rules.Set) {
	t.Helper()
	s, err := run(t, "a.log", log, 1<<26, parts...)
	if err != nil {
		t.Fatal(err)
	}
	f, err := rulefile.Parse("rules.yaml", []byte(s.File()))
	if err != nil {
		t.Fatalf("%v\n%s", err, s.File())
	}
	return s.File(), f.Set
}

// prose joins the lines of comments.
func prose(file string) string { return regexp.MustCompile(`\n *# `).ReplaceAllString(file, " ") }

func combined(client string, at time.Time, target string) string {
	return fmt.Sprintf("%s - - [%s] \"GET %s HTTP/1.1\" 200 5 \"-\" \"curl\"\n", client,
		at.Format("02/Jan/2006:15:04:05 -0700"), target)
}

// randomLog has visitors, floods and slow scrapers over three hours: as an access
// log, or as takes with costs and fine times.
func randomLog(random *rand.Rand, keys int, takes bool) (text string, keyOfLine []int) {
	var log strings.Builder
	for key := range keys {
		at, gap := start.Add(time.Duration(random.Int64N(int64(3*time.Hour)))), 2*time.Second
		requests := 1 + random.IntN(3)
		if random.IntN(25) == 0 {
			requests, gap = 5+random.IntN(60),
				[]time.Duration{time.Second / 5, 2 * time.Second, 2 * time.Minute}[random.IntN(3)]
		}
		for range requests {
			keyOfLine = append(keyOfLine, key)
			client := fmt.Sprintf("10.0.%d.%d", key/256, key%256)
			if key%7 == 0 { // one key, at many addresses
				client = fmt.Sprintf("2001:db8:0:%x::%x", key, 1+random.IntN(999))
			}
			at = at.Add(time.Duration(random.Int64N(int64(gap))))
			if takes {
				fmt.Fprintf(&log, `{"time":%q,"attributes":{"ip":%q},"cost":%d}`+"\n", at.Format(time.RFC3339Nano),
					client, random.IntN(5))
			} else {
				log.WriteString(combined(client, at, "/"))
			}
		}
	}
	return log.String(), keyOfLine
}

func replayed(t *testing.T, set rules.Set, log string, o replay.Options) *replay.Summary {
	t.Helper()
	o.MaxMemory = 1 << 24
	summary, err := replay.Run(t.Context(), set, open(t, "a.log", log, nil), o)
	if err != nil {
		t.Fatal(err)
	}
	return summary
}

// enforce replays the rules, none a shadow, and returns what they refuse together.
func enforce(t *testing.T, tier []rules.Rule, log string, keyOfLine []int) toll {
	t.Helper()
	set := rules.Set{Rules: slices.Clone(tier)}
	for i := range set.Rules {
		set.Rules[i].Shadow = false
	}
	var answers bytes.Buffer
	summary, keys := replayed(t, set, log, replay.Options{Decisions: &answers}), map[int]bool{}
	for line := range bytes.Lines(answers.Bytes()) {
		if !bytes.Contains(line, []byte(`"limited"`)) && !bytes.Contains(line, []byte(`"never"`)) {
			continue
		}
		var answer struct {
			Line int `json:"line"`
		}
		if err := json.Unmarshal(line, &answer); err != nil {
			t.Fatal(err)
		}
		keys[keyOfLine[answer.Line-1]] = true
	}
	if summary.Requests != int64(len(keyOfLine)) {
		t.Fatalf("replayed %d of %d requests", summary.Requests, len(keyOfLine))
	}
	return toll{summary.Refused, int64(len(keys))}
}

func TestReplayFindsThePromisedShareAndNoTighterLimit(t *testing.T) {
	for seed, keys := range []int{30, 99, 100, 250, 999, 1000, 2100, 3000} {
		t.Run(fmt.Sprint(keys, " keys"), func(t *testing.T) {
			log, keyOfLine := randomLog(rand.New(rand.NewPCG(uint64(seed), 8)), keys, seed%2 == 1)
			file, set := suggested(t, log, "ip")
			if !strings.Contains(file, " by "+words.Plural(int64(keys), "key")) || len(set.Rules) < 2 || keys >= 1000 &&
				len(set.Rules) != 4 {
				t.Fatalf("for %d keys:\n%s", keys, file)
			}
			strict := set.Rules[len(set.Rules)-2:] // the same rules, if there is one tier
			for oneIn, tier := range map[int][]rules.Rule{1000: set.Rules[:2], 100: strict} {
				allowed, got := int64(keys/oneIn), enforce(t, tier, log, keyOfLine)
				if got.keys > allowed || !strings.Contains(prose(file), "would have refused "+got.String()) {
					t.Errorf("one key in %d may be refused, and the replay refused %v:\n%s", oneIn, got, file)
				}
				for i, r := range tier {
					tighter := slices.Clone(tier)
					tighter[i].Limit = mete.NewLimit(r.Limit.Algorithm(), r.Limit.Count()-1, r.Limit.Period())
					if got := enforce(t, tighter, log, keyOfLine); got.keys <= allowed {
						t.Errorf("%s could be %v, refusing %v", r.Name, tighter[i].Limit, got)
					}
				}
			}
			comments := regexp.MustCompile(`# over it: (.*)`).FindAllStringSubmatch(file, -1)
			for i, r := range replayed(t, set, log, replay.Options{}).Rules {
				got := (toll{r.Refused, r.KeysRefused.Count})
				if got.String() != comments[i][1] || r.Shadow != (i >= 2) {
					t.Errorf("as printed, %s refused %v:\n%s", r.Name, got, file)
				}
			}
		})
	}
}

func TestKeysAreTheEngines(t *testing.T) {
	log := combined("2001:db8::1", start, "/A/?k=1") + combined("2001:db8::2", start, "/x/../%61?k=1") +
		combined("::ffff:192.0.2.1", start, "/a") + combined("192.0.2.1", start, "/b") +
		combined("host.example", start, "/b?k=2")
	for key, want := range map[string]string{
		"ip":                "3 keys",
		"path":              "2 keys",
		"ip,path":           "4 keys",
		"query:k":           "3 keys",
		"header:User-Agent": "1 key,",
	} {
		if file, _ := suggested(t, log, strings.Split(key, ",")...); !strings.Contains(file, "5 requests by "+want) {
			t.Errorf("%s: want %s:\n%s", key, want, file)
		}
	}
}

func TestTakesGiveTheirAttributesAndCosts(t *testing.T) {
	const log = `{"time":1000,"attributes":{"tenant":"a","odd: name\n":"x"},"cost":70}
{"time":1005,"attributes":{"tenant":"a"},"cost":70}
{"time":1005,"attributes":{"tenant":"a"},"cost":900,"peek":true}
{"time":1005,"attributes":{"plan":"pro"},"cost":900}
`
	file, set := suggested(t, log, "tenant")
	if !strings.Contains(file, "limit: 94/10s") ||
		!strings.Contains(prose(file), "1 request without") { // 140 ≤ N + N/2
		t.Error(file)
	}
	if summary := replayed(t, set, log, replay.Options{}); summary.Invalid.Count > 0 {
		t.Errorf("%v\n%s", summary.Invalid, file)
	}
}

func TestCautions(t *testing.T) {
	over := func(keys int, span time.Duration) (log string) {
		var b strings.Builder
		for i := range keys {
			b.WriteString(combined(fmt.Sprint("h", i), start, "/"))
		}
		return b.String() + combined("h0", start.Add(span), "/")
	}
	for _, c := range []struct{ log, says, omits string }{
		{over(99, time.Second), "Too few keys for 99% or", "sustained\n"},
		{over(99, time.Second), "shorter than twice the period of 10s", "/1m"},
		{over(999, time.Minute), "Too few keys for 99.9%", "/1m"},
		{over(999, time.Minute), "too short to suggest a sustained", "/1m"},
		{over(1000, 2*time.Minute), "leaves out only 1 key", "Too few"},
		{over(10_000, 47*time.Hour), "/1h", "ew keys"},
		{over(5, 48*time.Hour), "/24h", "shorter"},
		{over(5, time.Hour) + over(5, time.Hour), "whole seconds", "nreadable"},
		{`{"time":1.5,"attributes":{"ip":"::1"}}` + "\n" + `{"time":2,"attributes":{"ip":"::1"}}`, "2 requests",
			"whole seconds"},
		{`{"time":1.5,"attributes":{"ip":"::1"}}` + "\nnoise\n", "1 unreadable line", "whole seconds"},
	} {
		file, _ := suggested(t, c.log, "ip")
		if !strings.Contains(prose(file), c.says) || strings.Contains(prose(file), c.omits) {
			t.Errorf("want %q and not %q:\n%s", c.says, c.omits, file)
		}
	}
}

func TestFailures(t *testing.T) {
	one := combined("192.0.2.1", start, "/")
	many, _ := randomLog(rand.New(rand.NewPCG(1, 1)), 100, false)
	for _, c := range []struct{ log, key, want string }{
		{one, "host", "no request in the logs has host"},
		{one, "ip,tenant", "has tenant"},
		{one, "header:X-API-Key", "has the header X-API-Key"},
		{one, "query:k", "has the query k"},
		{`{"time":1,"attributes":{"a":"1"}}` + "\n" + `{"time":1,"attributes":{"b":"1"}}`, "a,b", "whole key"},
		{"", "ip", "empty"},
		{"noise\n", "ip", "no readable line"},
		{many, "ip", "raise --max-memory"},
		{strings.Repeat(`{"time":1,"attributes":{"a":"1"},"cost":999999999999999}`+"\n", 2), "a", "too large"},
	} {
		_, err := run(t, "a.log", c.log, 4096, strings.Split(c.key, ",")...)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("--key %s: got %v, want %q", c.key, err, c.want)
		}
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{
		"a\n  - {name: x, limit: 0/s}",
		"a\rb",
		"a\u0085b\u2028c\u2029d\ufeff",
		"\x1b[2J\x00",
		"\xff",
		"null",
		"a: b",
		"%d",
		"1e3",
		"x #y",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		attribute, _ := json.Marshal(text, jsontext.AllowInvalidUTF8(true))
		log := combined("192.0.2.1", start, "/") + "noise " + text + "\n" + `{"time":1772349180,"attributes":{` +
			string(attribute) + `:"1"}}`
		s, err := run(t, text, log, 1<<20, "ip")
		if err != nil {
			t.Fatal(err)
		}
		file := s.File()
		parsed, err := rulefile.Parse("rules.yaml", []byte(file))
		if err != nil || parsed.Set.Rules[0].Name != "burst" || len(parsed.Set.Rules) > 2 ||
			strings.ContainsFunc(file, func(c rune) bool { return c != '\n' && !strconv.IsPrint(c) }) {
			t.Errorf("%v\n%s", err, file)
		}
	})
}
