package redisurl

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
)

var goodURLs = map[string]string{
	"redis://cache":                          "single [cache:6379] db 0 as :",
	" REDIS://cache:7000/3/\r\n":             "single [cache:7000] db 3 as :",
	"valkey://:p%2Fw@[::1]?db=2":             "single [[::1]:6379] db 2 as :p/w",
	"redis://app:p@w@cache?clock=redis":      "single [cache:6379] db 0 as app:p@w",
	"rediss://cache?username=app&password=w": "single [cache:6379] db 0 as app:w with TLS",
	"unix://app:w@/run/redis.sock?db=1":      "single [/run/redis.sock] db 1 as app:w",
	"redis://a?cluster=true":                 "cluster [a:6379] db 0 as :",
	"valkeys://app:w@a:1/0?addr=b:2&addr=c":  "cluster [a:1 b:2 c:6379] db 0 as app:w with TLS",
	"redis://:w@a/4?addr=b:2&master_name=m":  "sentinel [a:26379 b:2] db 4 as :w",
	"redis://s:x@a?master_name=m&password=w": "sentinel [a:26379] db 0 as :w",
}

func TestURLForms(t *testing.T) {
	for rawURL, want := range goodURLs {
		client, callersClock, err := Connect(rawURL)
		if err != nil || callersClock {
			t.Fatalf("%q: caller's clock %v, %v", rawURL, callersClock, err)
		}
		e, _ := parseURL(rawURL)
		var got string
		switch c := client.(type) {
		case *redis.ClusterClient:
			got = fmt.Sprintf("cluster %v db 0 as %s:%s", c.Options().Addrs, c.Options().Username, c.Options().Password)
		case *redis.Client:
			o, kind := c.Options(), "sentinel"
			if o.Addr == e.addrs[0] {
				kind = "single"
			}
			got = fmt.Sprintf("%s %v db %d as %s:%s", kind, e.addrs, o.DB, o.Username, o.Password)
		}
		if e.secure {
			got += " with TLS"
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", rawURL, got, want)
		}
		_ = client.Close()
	}
}

var badURLs = map[string]string{
	"":                                     "must start with redis://",
	"localhost:6379":                       "must start with redis://",
	"http://:hunter2@cache":                "must start with redis://",
	"redis://":                             "want one host",
	"redis://a,b":                          "want one host",
	"redis://a?addr=redis://:hunter2@b":    "want one host",
	"redis://a:70000":                      "port must be",
	"redis://:hunter2%@cache":              "%25",
	"redis://app:hunter2/x@cache":          "%2F",
	"redis://app:12/hunter2@cache":         "%2F",
	"redis://app:12?hunter2@cache":         "%3F",
	"redis://app:12#hunter2@cache":         "%23",
	"redis://a?password=x&hunter2":         "%26",
	"redis://a?password=hunter2%":          "%25",
	"redis://a/-1":                         "must be a number",
	"redis://a/1?db=2":                     "given twice",
	"redis://a?clock=redis&clock=caller":   "clock is given twice",
	"redis://a?clock=mine":                 "redis or caller",
	"redis://a?max_retries=3":              "unknown parameter",
	"redis://a?master_name=":               "master_name is empty",
	"redis://a?cluster=maybe":              "true or false",
	"redis://a/1?cluster=true":             "only database 0",
	"redis://a?cluster=false&addr=b":       "addr needs",
	"redis://a?cluster=true&master_name=m": "cannot go with",
	"redis://a?tls_ca=ca.pem":              "needs rediss://",
	"rediss://a?tls_cert=c.pem":            "go together",
	"rediss://:hunter2@a?tls_ca=none.pem":  "none.pem: no such file",
	"rediss://a?tls_ca=url.go":             "no PEM certificate",
	"rediss://a?tls_cert=c&tls_key=k":      "tls_cert and tls_key: open c",
	"unix://run/redis.sock":                "unix:///path",
	"unix:///redis.sock?cluster=true":      "single server",
}

func TestBadURLsNameTheCauseAndNoPassword(t *testing.T) {
	for rawURL, want := range badURLs {
		_, _, err := Connect(rawURL)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q and no password", rawURL, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, urls := range []map[string]string{goodURLs, badURLs} {
		for rawURL := range urls {
			f.Add(rawURL)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, rawURL := range []string{text, "redis://app:" + text + "hunter2@cache", "redis://cache?password=" + text + "hunter2"} {
			e, err := parseURL(rawURL)
			if err != nil && strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%q: the error shows the password: %v", rawURL, err)
			}
			if err == nil && (len(e.addrs) == 0 || e.db < 0) {
				t.Errorf("%q: accepted as %+v", rawURL, e)
			}
		}
		e, err := parseURL("redis://" + url.UserPassword("app", text).String() + "@cache")
		if err != nil {
			t.Fatalf("escaped password %q: %v", text, err)
		}
		if got, _ := e.user.Password(); got != text {
			t.Errorf("password %q was read as %q", text, got)
		}
	})
}
