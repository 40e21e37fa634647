package clean

import (
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func FuzzTargetAgreesWithNetURL(f *testing.F) {
	f.Add("/A/%2e%2e/b/?k=1;x&k=%zz&%6b=a+b&k=2")
	f.Add("/%")
	for _, target := range []string{"/", "/a/b.c", "/a/", "/a//b", "/a/.", "/a/../b", "/a/B", "/a/É"} {
		f.Add(target)
	}
	f.Fuzz(func(t *testing.T, target string) {
		got := Target(target)
		if got != Path(got) || got != strings.ToLower(path.Clean(got)) {
			t.Errorf("%q is not clean", got)
		}
		u, err := url.ParseRequestURI(target)
		if err != nil || target[0] != '/' || strings.Contains(target, "#") || len(target) > 5000 {
			return
		}
		if want := Path(u.Path); got != want {
			t.Errorf("path %q, want %q", got, want)
		}
	})
}

func FuzzAddressAgreesWithNetip(f *testing.F) {
	for _, s := range []string{"192.0.2.1:80", "[fe80::1%eth0]:80", "::ffff:1.2.3.4", "1::2:3", "[", ":"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got, _ := ParseAddress(s)
		want, err := netip.ParseAddr(s)
		if withPort, portErr := netip.ParseAddrPort(s); err != nil {
			want, err = withPort.Addr(), portErr
		}
		if err == nil && !strings.ContainsAny(want.Zone(), "[]") && got != plain(want.WithZone("")) {
			t.Errorf("%q is %v, want %v", s, got, want)
		}
	})
}

func FuzzReadingsHoldTheCleanPath(f *testing.F) {
	for _, sent := range []string{"/", "/a/..%2f..%2fb", "/a;x=1/..;/b/", `/a\b//c`, "/%2e%2E/a%3Bb", "/A%20b/", "/a#b"} {
		f.Add(sent)
	}
	f.Fuzz(func(t *testing.T, sent string) {
		readings, err := Readings(sent)
		if err != nil {
			return
		}
		own := Path(Unescape(sent))
		if !slices.Contains(readings, own) {
			t.Errorf("%q is not among %q", own, readings)
		}
		if (IsPlain(sent) || HasOneReading(rooted(sent))) && len(readings) > 1 {
			t.Errorf("%q is taken to have one reading, and has %q", sent, readings)
		}
	})
}

func FuzzParameterHasAllThatNetURLFinds(f *testing.F) {
	f.Add("k=1;x&k=%zz&%6b=a+b&k=2")
	f.Fuzz(func(t *testing.T, query string) {
		got := AppendParameter(nil, query, "k")
		for _, want := range (&url.URL{RawQuery: query}).Query()["k"] {
			if !slices.Contains(got, want) {
				t.Errorf("%q lacks %q", got, want)
			}
		}
	})
}

func FuzzCookieAgreesWithNetHTTP(f *testing.F) {
	for _, line := range []string{"a=1; k=%6B", `k="v"`, "k=1; k=2", `k="\153"`} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		got := Cookie([]string{line}, "k")
		for _, c := range (&http.Request{Header: http.Header{"Cookie": {line}}}).CookiesNamed("k") {
			if want := Unescape(c.Value); got != "" && strings.TrimSpace(got) != strings.TrimSpace(want) && !strings.Contains(want, `"`) {
				t.Errorf("%q, where a handler sees %q", got, want)
			}
		}
	})
}
