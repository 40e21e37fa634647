package accesslog

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete/internal/fleet/redistest"
)

// testServer starts a server, sends it a request, and checks that each of its
// logs gives what want has for it. In config and command, @dir and @addr are replaced.
func testServer(t *testing.T, config, command string, want map[string]string) {
	testServerIn(t, time.UTC, config, command, want)
}

// testServerIn is testServer with a zone for times that name none. The log "stdout" is the server's output.
func testServerIn(t *testing.T, zone *time.Location, config, command string, want map[string]string) {
	t.Parallel()
	dir, addr := t.TempDir(), "127.0.0.1:"+redistest.FreePort(t)
	fill := strings.NewReplacer("@dir", dir, "@addr", addr).Replace
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(fill(config)), 0o600); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(fill(command))
	server := exec.Command(args[0], args[1:]...)
	server.Env = append(os.Environ(), "XDG_CONFIG_HOME="+dir, "XDG_DATA_HOME="+dir)
	output, err := os.Create(filepath.Join(dir, "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	server.Stdout = output
	server.Stderr = t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	}()

	request, _ := http.NewRequest(http.MethodPut, "http://"+addr+`/a%20b?c="d"`, nil)
	request.Host = "a.test"
	request.Header = http.Header{"User-Agent": {`u "é"`}, "X-Forwarded-For": {"::2, ::3"}, "Cookie": {"k=v"}}
	sent := time.Now()
	for name, want := range want {
		eventually(t, func() bool {
			// Traefik answers before it is ready to log.
			if response, err := http.DefaultClient.Do(request); err != nil || response.Body.Close() != nil {
				return false
			}
			if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
				return false
			}
			s := open(t, Options{Headers: testHeaders, Zone: zone}, Log{Name: filepath.Join(dir, name)})
			for r := range s.All() {
				at := time.UnixMicro(r.UnixMicro)
				if at.Before(sent.Add(-2*time.Second)) || at.After(time.Now()) ||
					r.Duration > time.Since(sent)+time.Second {
					t.Errorf("%s: sent at %v, but logged at %v for %v", name, sent, at, r.Duration)
				}
				r.UnixMicro, r.Duration = micros, 0
				if got := describe(r); got != "0s|"+want || s.Unreadable().Count > 0 {
					t.Errorf("%s:\ngot  %s, %v\nwant 0s|%s", name, got, s.Unreadable(), want)
				}
				return true
			}
			return false
		})
	}
}

func eventually(t *testing.T, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out")
		}
	}
}

const sentRequest = `PUT /a%20b?c="d"`

func TestWhatNginxWrites(t *testing.T) {
	const json = `'{"msec":"$msec","remote_addr":"$remote_addr","request":"$request","status":$status,` +
		`"request_time":$request_time,"host":"$host","http_cookie":"$http_cookie"}'`
	testServer(t, `daemon off; master_process off; pid pid; events {}
http {
	client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
	log_format main '$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent" "$http_x_forwarded_for"';
	log_format json escape=json `+json+`;
	log_format raw `+json+`;
	access_log combined.log; access_log main.log main; access_log json.log json; access_log raw.log raw;
	server { listen @addr; return 404; }
}`, "nginx -p @dir -e stderr -c @dir/config", map[string]string{
		"combined.log": "127.0.0.1|" + sentRequest + `|404|whole|U=u "é"`,
		"main.log":     "127.0.0.1|" + sentRequest + `|404|whole|U=u "é"|X=::2, ::3`,
		"json.log":     "127.0.0.1|" + sentRequest + "|host=a.test|404|took=0s|C=k=v",
		"raw.log":      "127.0.0.1|" + sentRequest + "|host=a.test|404|took=0s|C=k=v",
	})
}

func TestWhatCaddyWrites(t *testing.T) {
	testServer(t, `{"admin":{"disabled":true},
"logging":{"logs":{"default":{"level":"DEBUG","writer":{"output":"file","filename":"@dir/all.log"}}}},
"apps":{"http":{"servers":{"s":{"listen":["@addr"],"logs":{},"routes":[{"handle":[{"handler":"error","status_code":502}]}]}}}}}`,
		"caddy run --config @dir/config", map[string]string{
			"all.log": "127.0.0.1|" + sentRequest + `|host=a.test|502|took=0s|U=u "é"|X=::2, ::3`,
		})
}

// HAProxy's clock is far from UTC. The forms of syslog that name no zone get it from the options.
func TestWhatHAProxyWrites(t *testing.T) {
	kathmandu := time.FixedZone("", (5*60+45)*60)
	for format, zone := range map[string]*time.Location{
		"raw": kathmandu, "short": kathmandu, "local": kathmandu, "rfc3164": kathmandu,
		"rfc5424": time.UTC, "iso": time.UTC, "timed": time.UTC,
	} {
		t.Run(format, func(t *testing.T) {
			testServerIn(t, zone, `defaults
	mode http
	timeout client 1m
frontend in
	bind @addr
	log stdout format `+format+` local0
	option httplog
	capture request header User-Agent len 20
	http-request return status 404
`, "env TZ=NPT-5:45 haproxy -db -f @dir/config", map[string]string{
				"stdout": "127.0.0.1|" + sentRequest + "|404|took=0s",
			})
		})
	}
}
