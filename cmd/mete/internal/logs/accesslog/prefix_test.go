package accesslog

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// inDocker wraps text as Docker's json-file driver does.
func inDocker(stream, text string) string {
	quoted, _ := json.Marshal(text)
	return `{"log":` + string(quoted) + `,"stream":"` + stream + `","time":"` + strings.TrimSpace(atEnd) + `"}` + "\n"
}

func behind(prefix string) func(string) string {
	return func(line string) string { return prefix + line + "\n" }
}

var wrappers = map[string]func(line string) string{
	"Compose":            behind("web-1  | "),
	"Compose in colour":  behind("\x1b[36mweb_1 |\x1b[0m "),
	"Compose with times": behind("web-1  | " + atEnd),
	"kubelet":            behind(atEnd + "stdout F "),
	"kubectl":            behind("[pod/web-5d-x/app] "),
	"times":              behind(atEnd),
	"kubectl with times": behind("[pod/web-5d-x/app] " + atEnd),
	"syslog":             behind("Jan  5 08:00:07 lb haproxy[14389]: "),
	"syslog, no host":    behind("<134>Jan 15 08:00:07 nginx: "),
	"rsyslog":            behind("2027-01-15T09:00:07.262000+01:00 lb haproxy[14389]: "),
	"RFC 5424":           behind("<134>1 2027-01-15T09:00:07.262000+01:00 lb haproxy 14389 - - "),
	"Docker":             func(line string) string { return inDocker("stdout", line+"\r\n") },
	"Docker in pieces": func(line string) string {
		at := strings.IndexAny(line, " :") + 1
		return inDocker("stdout", line[:at]) + inDocker("stderr", "\n") + inDocker("stdout", line[at:]+"\n")
	},
	"kubelet in pieces": func(line string) string {
		at := strings.IndexAny(line, " :")
		return atEnd + "stdout P " + line[:at] + "\n" + atEnd + "stderr F\n" +
			atEnd + "stdout P " + line[at:at+1] + "\r\n" + atEnd + "stdout F " + line[at+1:] + "\n"
	},
}

var eachFormat = []string{
	combined, "a.test:80 " + common, "::1, " + common, "a.test 2001:db8:: - - " + stamp + ` "GET /" 200 1`,
	edit(common, "192.0.2.1", "unix:"),
	envoy, alb, caddy, traefik, nginx, take, istio, istioJSON, gateway, cloudflare, atEnd + haproxy, iis, cloudFront,
}

func wrapped(text string, wrap func(string) string) (out string) {
	for line := range strings.SplitSeq(text, "\n") {
		out += wrap(line)
	}
	return out
}

func TestEveryFormatIsReadInEveryWrapper(t *testing.T) {
	for name, wrap := range wrappers {
		for _, text := range eachFormat {
			want, _ := readText(t, text)
			got, s := readText(t, wrapped(text, wrap))
			if len(got) != 1 || !slices.Equal(got, want) || s.Unreadable().Count > 0 {
				t.Errorf("%s: %.60s:\ngot  %q, %v\nwant %q", name, text, got, s.Unreadable(), want)
			}
		}
	}
}

func TestAnUnknownPrefixIsNeverTheClient(t *testing.T) {
	prefixes := []string{
		"web ", "web app ", "ns web app ", "web - ", "web - - ", "a web - ", "web  > ", "[web] ", "web: ", "web|",
		"access.log:", "access.log-", "12:", "web\t", `"`, "1800000007 stdout F ", "10.0.0.9 - ",
	}
	for _, prefix := range prefixes {
		for _, text := range []string{common, combined, envoy, istio, haproxy, alb, nginx, iis} {
			got, s := readText(t, wrapped(text, behind(prefix)))
			refused := len(got) == 0 && s.Err() != nil
			if !refused && (len(got) != 1 || !strings.Contains(got[0], "|192.0.2.1|")) {
				t.Errorf("%q before %.40s: got %q", prefix, text, got)
			}
		}
	}
}

func TestPiecesThatMakeNoLineAreCounted(t *testing.T) {
	piece := atEnd + "stdout P " + strings.Repeat("x", 16<<10) + "\n"
	whole := atEnd + "stdout F " + common + "\n"
	for text, want := range map[string]string{
		whole + atEnd + "stdout P " + common:      "line 2: the log ends inside",
		strings.Repeat(piece, 99) + whole + whole: "line 100: longer than",
	} {
		got, s := readText(t, text)
		bad := s.Unreadable()
		if !slices.Equal(got, []string{plain}) || bad.Count != 1 || !strings.Contains(bad.First[0], want) {
			t.Errorf("got %q and %v, want %q", got, bad, want)
		}
	}
}

func TestWrappersAndTextFormatsAllocateNothing(t *testing.T) {
	for _, name := range []string{"Compose with times", "kubelet", "kubectl", "rsyslog", "Docker"} {
		for _, text := range []string{combined, envoy, istio, edit(haproxy, "192.0.2.1", "::1"), iis, cloudFront} {
			p, _ := newParser(Options{Headers: testHeaders})
			var last []byte
			for line := range strings.Lines(wrapped(text, wrappers[name])) {
				last = []byte(strings.TrimSuffix(line, "\n"))
				_ = p.parse(last) // the directives
			}
			var err error
			allocations := testing.AllocsPerRun(100, func() { err = p.parse(last) })
			if allocations > 0 || err != nil {
				t.Errorf("%s: %.40s: %v allocations, %v", name, text, allocations, err)
			}
		}
	}
}

// Chunks are parsed apart, so a log must read the same wherever it is cut into them.
func FuzzChunksDoNotChangeALog(f *testing.F) {
	for _, wrap := range wrappers {
		f.Add(wrapped(strings.Join([]string{iis, istio, cloudFront, haproxy, gateway, cloudflare}, "\n"), wrap))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.HasPrefix(text, gzipMark) {
			return
		}
		want, whole := readText(t, text)
		got, cut := read(t, Options{}, Log{Name: "log", Reader: iotest.OneByteReader(strings.NewReader(text))})
		if !slices.Equal(got, want) || !reflect.DeepEqual(cut.Unreadable(), whole.Unreadable()) {
			t.Errorf("got  %q, %v\nwant %q, %v", got, cut.Unreadable(), want, whole.Unreadable())
		}
	})
}

func FuzzWrappedLines(f *testing.F) {
	for _, wrap := range wrappers {
		for _, line := range []string{istio, haproxy, gateway, cloudflare} {
			f.Add(strings.TrimSuffix(wrap(line), "\n"))
		}
	}
	fuzzLines(f, containing("web"))
}
