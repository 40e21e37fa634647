package manual

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/e2e/internal/doctest"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const (
	nginxGuide = "docs/from-nginx.md"

	interval = 500 * time.Millisecond // of the guide's 2r/s
	refused  = time.Duration(-1)      // in place of a delay
	waveSize = 6
)

// The second wave comes half way between two turns, so a little lateness changes nothing.
var waves = []time.Duration{0, 5 * interval / 2}

// A timeline has each wave's delays, sorted.
type timeline [2][waveSize]time.Duration

func TestNginxAgreesWithTheGuidesExample(t *testing.T) {
	t.Parallel()
	compareWithNginx(t, doctest.Own(t, nginxGuide)[0].Text, doctest.Read(t, nginxGuide).Blocks[1].Text, 0)
}

func TestNginxAgreesWithTheGuidesTable(t *testing.T) {
	t.Parallel()
	rows := regexp.MustCompile("(?m)^\\| `(limit_req zone=one[^`]*?(?:delay=(\\d+))?;)` \\| `(.+?)`").FindAllStringSubmatch(doctest.Read(t, nginxGuide).Source, -1)
	if len(rows) != 4 {
		t.Fatalf("the table has %d rows", len(rows))
	}
	for _, row := range rows {
		t.Run(row[1], func(t *testing.T) {
			t.Parallel()
			undelayed, _ := strconv.Atoi(row[2]) // 0 without delay=
			compareWithNginx(t, "limit_req_zone $binary_remote_addr zone=one:1m rate=2r/s;\n"+row[1],
				"rules: [{name: one, key: [ip], limit: 2/s, "+row[3]+"}]", time.Duration(undelayed)*interval)
		})
	}
}

// compareWithNginx expects the same refusals of both, and nginx's delays to be shorter by sooner.
func compareWithNginx(t *testing.T, directives, ruleFile string, sooner time.Duration) {
	start := time.Now()
	now := start
	engine := must(rules.New(must(rulefile.Parse("rules.yaml", []byte(ruleFile))).Set, must(mete.NewMemory(mete.WithClock(func() time.Time { return now })))))
	var want timeline
	for w, at := range waves {
		now = start.Add(at)
		for i := range waveSize {
			request := engine.NewRequest(rules.ViaAPI)
			if err := request.Set("ip", "192.0.2.1"); err != nil {
				t.Fatal(err)
			}
			want[w][i] = refused
			if result := must(engine.Take(t.Context(), request)); result.Allowed() {
				want[w][i] = max(result.Delay-sooner, 0)
			}
		}
		slices.Sort(want[w][:])
	}
	onSomeTry(t, func(string) error {
		if got := play(t, startNginx(t, directives)); got != want {
			return fmt.Errorf("nginx gives %v, and the guide %v", got, want)
		}
		return nil
	})
}

func play(t *testing.T, url string) (got timeline) {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	var requests sync.WaitGroup
	start := time.Now()
	for w, at := range waves {
		time.Sleep(time.Until(start.Add(at)))
		for i := range waveSize {
			requests.Go(func() {
				response, err := client.Get(url)
				if err != nil {
					t.Error(err)
					return
				}
				defer response.Body.Close()
				switch response.StatusCode {
				case http.StatusOK:
					got[w][i] = (time.Since(start) - at).Round(interval / 2)
				case http.StatusServiceUnavailable:
					got[w][i] = refused
				default:
					t.Errorf("nginx answers %s", response.Status)
				}
			})
		}
	}
	requests.Wait()
	for w := range got {
		slices.Sort(got[w][:])
	}
	return got
}

// startNginx serves a picture under the directives, and returns its URL.
func startNginx(t *testing.T, directives string) string {
	dir, address := t.TempDir(), "127.0.0.1:"+redistest.FreePort(t)
	config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; events {}
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	%s
	server { listen %s; location / { empty_gif; } }
}`, directives, address)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	nginx := exec.CommandContext(t.Context(), "nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	if err := nginx.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Wait() })
	redistest.Await(t, "nginx to listen", func() bool {
		_, err := os.Stat(filepath.Join(dir, "nginx.pid"))
		return err == nil
	})
	return "http://" + address
}
