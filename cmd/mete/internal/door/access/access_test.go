package access

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

func token(text string) (t Token) {
	_ = t.UnmarshalText([]byte(text))
	return t
}

func TestTokensAsFilesHoldThem(t *testing.T) {
	for _, text := range []string{"s3cret", "s3cret\n", "s3cret\r\n", "\uFEFF s3cret "} {
		got := token(text)
		if !got.Matches("s3cret") || got.Matches("s3cre") || got.Matches("s3cret2") || got.Matches("") || !got.IsSendable() {
			t.Errorf("%q is not the token s3cret", text)
		}
		if printed := fmt.Sprintf("%v %+v %#v", got, got, got); strings.Contains(printed, "s3cret") {
			t.Errorf("printed as %s", printed)
		}
	}
	for _, text := range []string{"", "\n", " "} {
		if got := token(text); got.IsSet() || got.Matches("") || got.Matches(text) || got.MatchesBearer("Bearer ") {
			t.Errorf("%q is a token", text)
		}
	}
}

func request(line string, headers ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequest(method, "http://"+target, nil)
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		r.Header.Add(name, value)
	}
	return r
}

func TestGuards(t *testing.T) {
	const (
		post   = "POST localhost:1/x"
		bearer = "Authorization: Bearer s3cret"
		basic  = "Authorization: Basic YW5uOnMzY3JldA==" // ann:s3cret
		cross  = "Sec-Fetch-Site: cross-site"
		tab    = "Sec-Fetch-Dest: document"
	)
	for _, c := range []struct {
		token             string
		r                 *http.Request
		program, operator int
	}{
		{"", request(post, "Content-Type: application/x-www-form-urlencoded"), 200, 200},
		{"", request(post, bearer), 200, 200},
		{"", request(post, "Sec-Fetch-Mode: cors"), 200, 200}, // Node's fetch
		{"", request(post, "Sec-Fetch-Site: same-origin", "Origin: http://localhost:1"), 200, 200},
		{"", request(post, "Origin: http://localhost:1"), 200, 200},
		{"", request("GET localhost:1/x", "Sec-Fetch-Site: none"), 200, 200},
		{"", request(post, cross), 403, 403},
		{"", request(post, "Sec-Fetch-Site: same-site"), 403, 403},
		{"", request(post, "Origin: http://localhost:2"), 403, 403},
		{"", request(post, "Origin: null"), 403, 403},
		{"", request("GET localhost:1/x", cross), 403, 403},
		{"", request("GET localhost:1/", cross, tab), 403, 200},
		{"", request("GET localhost:1/x", cross, tab), 403, 403},
		{"", request("POST localhost:1/", cross, tab), 403, 403},
		{"", request("GET localhost:1/", cross, "Sec-Fetch-Dest: iframe"), 403, 403},
		{"", request("GET rebound.test:1/", cross, tab), 403, 403},
		{"", request("POST rebound.test:1/x", "Origin: http://rebound.test:1"), 403, 403},

		{"s3cret", request(post), 401, 401},
		{"s3cret", request("POST mete.test/x", bearer), 200, 200},
		{"s3cret", request(post, "Authorization: bearer  s3cret"), 200, 200},
		{"s3cret", request(post, "Authorization: Bearer S3CRET"), 401, 401},
		{"s3cret", request(post, "Authorization: s3cret"), 401, 401},
		{"s3cret", request(post, basic), 401, 200},
		{"s3cret", request(post, "Authorization: Basic czNjcmV0Og=="), 401, 401}, // as the user name
		{"s3cret", request(post, basic, cross), 401, 403},
		{"s3cret", request("POST mete.test/x", basic, "Origin: http://other.test"), 401, 403},
		{"s3cret", request("GET localhost:1/", cross, tab), 401, 401},
	} {
		for _, guard := range []struct {
			admit     func(http.ResponseWriter, *http.Request) bool
			want      int
			challenge string
		}{{token(c.token).AdmitProgram, c.program, "Bearer"}, {token(c.token).AdmitOperator, c.operator, "Basic"}} {
			w := httptest.NewRecorder()
			if admitted := guard.admit(w, c.r); w.Code != guard.want || admitted != (w.Code == 200) ||
				strings.HasPrefix(w.Header().Get("WWW-Authenticate"), guard.challenge) != (w.Code == 401) {
				t.Errorf("token %q, %s %s %v: got %d %v, want %d", c.token, c.r.Method, c.r.URL, c.r.Header, w.Code, w.Header(), guard.want)
			}
		}
	}
}

var hosts = map[string]bool{
	"": true, "localhost": true, "LOCALHOST.:80": true, "mete.localhost:80": true,
	"127.0.0.1:80": true, "192.0.2.1": true, "[::1]": true, "[::1]:80": true,
	"notlocalhost": false, "localhost.test:80": false, "127.0.0.1.test": false, "mete:80": false,
}

func TestLocalHosts(t *testing.T) {
	for host, want := range hosts {
		if LocalHost(host) != want {
			t.Errorf("%q: want %v", host, want)
		}
	}
}

func FuzzOnlyLocalhostIsALocalName(f *testing.F) {
	for host := range hosts {
		f.Add(host)
	}
	f.Fuzz(func(t *testing.T, host string) {
		name, _, err := net.SplitHostPort(host + ":80")
		if err != nil || name == "" || !LocalHost(host+":80") {
			return
		}
		labels := strings.Split(strings.TrimSuffix(name, "."), ".")
		if _, err := netip.ParseAddr(name); err != nil && strings.ToLower(labels[len(labels)-1]) != "localhost" && name == host {
			t.Errorf("%q is local", host)
		}
	})
}

func BenchmarkAdmitProgram(b *testing.B) {
	for name, guard := range map[string]Token{"open": {}, "token": token("s3cret")} {
		b.Run(name, func(b *testing.B) {
			w, r := httptest.NewRecorder(), request("POST 127.0.0.1:8420/v1/take", "Authorization: Bearer s3cret", "Accept: */*")
			b.ReportAllocs()
			for b.Loop() {
				guard.AdmitProgram(w, r)
			}
		})
	}
}
