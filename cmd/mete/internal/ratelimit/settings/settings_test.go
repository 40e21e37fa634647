package settings

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/mete/mete/internal/fleet/redisurl"
)

// read reads NAME=VALUE pairs as the whole environment.
func read(environment ...string) (*Settings, error) {
	return Read(func(name string) (string, bool) {
		for _, pair := range environment {
			if value, found := strings.CutPrefix(pair, name+"="); found {
				return value, true
			}
		}
		return "", false
	})
}

func mustRead(t *testing.T, environment ...string) *Settings {
	t.Helper()
	s, err := read(environment...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestDefaultsAreThoseOfTheServiceReplaced(t *testing.T) {
	s := mustRead(t)
	store, err := s.Redis.URL()
	got := fmt.Sprintln(s.HTTP.Address(), s.GRPC.Address(), s.Debug.Address(), s.Stats.Address, s.Folder.Path(),
		s.GRPC.MaxAge, s.LogLevel, s.Decisions.MondayWeeks, s.UseXDS, store, err)
	const want = "0.0.0.0:8080 0.0.0.0:8081 0.0.0.0:6070 :9090 /srv/runtime_data/current/config " +
		"24h0m0s WARN false false unix:///var/run/nutcracker/ratelimit.sock <nil>\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestValuesAreReadInTheirUsualSpellings(t *testing.T) {
	s := mustRead(t, "HOST=::", "PORT=81", "LOG_LEVEL=DEBUG", "SHADOW_MODE=True", "CONFIG_TYPE=GRPC_XDS_SOTW",
		"RUNTIME_ROOT=/data", "RUNTIME_SUBDIRECTORY=limits", "RUNTIME_APPDIRECTORY=",
		"WEEK_RATE_LIMIT_RESET_DAY=Monday", "CONFIG_GRPC_XDS_NODE_METADATA=a=b=c,d",
		"CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS=x:1,y:2")
	got := fmt.Sprintln(s.HTTP.Address(), s.LogLevel, s.Decisions.Shadow, s.UseXDS, s.Folder.Path(),
		s.Decisions.MondayWeeks, s.XDS.NodeMetadata, s.XDS.Headers)
	want := fmt.Sprintln("[::]:81", slog.LevelDebug, true, true, "/data/limits", true, "map[a:b=c] map[x:1 y:2]")
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestWhatCannotBeHonouredStopsTheStartByName(t *testing.T) {
	for _, environment := range [][]string{
		{"BACKEND_TYPE=memcache"},
		{"REDIS_AWS_IAM_AUTH=true"},
		{"REDIS_GCP_IAM_AUTH=1"},
		{"USE_CALENDAR_YEAR_RATE_LIMIT=true"},
		{"WEEK_RATE_LIMIT_RESET_DAY=Sunday"},
		{"PORT=65536"},
		{"HOST=[s3cret"},
		{"SHADOW_MODE=s3cret"},
		{"REDIS_TYPE=s3cret"},
		{"GRPC_MAX_CONNECTION_AGE=-1s"},
		{"NEAR_LIMIT_RATIO=NaN"},
		{"CONFIG_GRPC_XDS_CLIENT_ADDITIONAL_HEADERS=s3cret"},
		{"REDIS_TLS_CLIENT_KEY=-----BEGIN s3cret"},
		{"GRPC_SERVER_USE_TLS=true"},
		{"GRPC_CLIENT_TLS_SAN=a", "GRPC_SERVER_USE_TLS=true", "GRPC_SERVER_TLS_CERT=c", "GRPC_SERVER_TLS_KEY=k"},
		{"PROMETHEUS_PATH=metrics", "USE_PROMETHEUS=true"},
		{"REDIS_URL=user:s3cret@host:6379"},
		{"REDIS_URL=redis://:s3cret/@host", "REDIS_SOCKET_TYPE=tcp"},
		{"REDIS_URL=limits", "REDIS_TYPE=sentinel"},
		{"REDIS_AUTH=s3cret", "REDIS_AUTH_FILE=/auth"},
		{"REDIS_TLS=true"},
	} {
		s, err := read(environment...)
		if err == nil {
			_, err = s.Redis.URL()
		}
		name, _, _ := strings.Cut(environment[0], "=")
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%v gave %v", environment, err)
		}
	}
}

func TestOnlyWhatAsksForSomethingIsWarnedOf(t *testing.T) {
	s := mustRead(t, "USE_STATSD=false", "TRACING_ENABLED=false", "REDIS_PIPELINE_LIMIT=0", "REDIS_AWS_IAM_AUTH=false")
	if len(s.Ignored) > 0 {
		t.Errorf("warned of %v", s.Ignored)
	}
	var names []string
	for _, ignored := range mustRead(t, "STATSD_HOST=a", "TRACING_ENABLED=true", "REDIS_PERSECOND=true").Ignored {
		names = append(names, strings.Join(ignored.Names, "+"))
	}
	if want := []string{"USE_STATSD+STATSD_HOST", "TRACING_ENABLED", "REDIS_PERSECOND"}; !slices.Equal(names, want) {
		t.Errorf("warned of %v, want %v", names, want)
	}
}

func TestRedisVariablesBecomeAStoreURL(t *testing.T) {
	const tcp = "REDIS_SOCKET_TYPE=tcp"
	for want, environment := range map[string][]string{
		"unix://:s3cret@/run/r.sock":  {"REDIS_URL=/run/r.sock", "REDIS_AUTH=s3cret"},
		"redis://me:s3cret%2F%3A@a:1": {tcp, "REDIS_URL=a:1", "REDIS_AUTH=me:s3cret/:"},
		"redis://:s3cret@a:1/2":       {"REDIS_URL=redis://:s3cret@a:1/2"},
		"redis://a:1?auth_file=f":     {tcp, "REDIS_URL=a:1", "REDIS_AUTH_FILE=f"},
		"redis://a:1?cluster=true":    {"REDIS_URL=a:1", "REDIS_TYPE=CLUSTER"},
		"redis://:x@a:1?addr=b%3A2&master_name=m&password=s3cret&username=default": {
			"REDIS_URL=m,a:1,b:2", "REDIS_TYPE=sentinel", "REDIS_AUTH=s3cret", "REDIS_SENTINEL_AUTH=x",
		},
		"rediss://a:1?tls_ca=ca&tls_cert=c&tls_key=k&tls_verify=ca": {
			tcp, "REDIS_URL=a:1", "REDIS_TLS=true", "REDIS_TLS_CACERT=ca", "REDIS_TLS_CLIENT_CERT=c",
			"REDIS_TLS_CLIENT_KEY=k", "REDIS_TLS_SKIP_HOSTNAME_VERIFICATION=true",
		},
	} {
		s := mustRead(t, environment...)
		store, err := s.Redis.URL()
		if err != nil || store.Reveal() != want {
			t.Errorf("%v gave %s, %v; want %s", environment, store.Reveal(), err, want)
		}
		if printed := fmt.Sprintf("%+v %v", s, store); strings.Contains(printed, "s3cret") {
			t.Errorf("a password shows in %s", printed)
		}
	}
}

func FuzzRedisVariablesKeepThePasswordHidden(f *testing.F) {
	f.Add("m,a:1,redis://b:2/3", "sentinel", "me:")
	f.Add("/run/r.sock", "single", "/?#@")
	f.Fuzz(func(t *testing.T, addresses, layout, auth string) {
		const password = "s3cret-of-the-test"
		s, err := read("REDIS_URL="+addresses, "REDIS_TYPE="+layout, "REDIS_AUTH="+auth+password)
		if err != nil {
			return
		}
		store, err := s.Redis.URL()
		if err != nil {
			return
		}
		client, _, err := redisurl.Connect(store.Reveal()) // which dials nothing
		if err == nil {
			err = client.Close()
		}
		if shown := fmt.Sprint(store, err); strings.Contains(shown, password) && !strings.Contains(addresses, password) {
			t.Errorf("the password shows in %s", shown)
		}
	})
}

func TestManualNamesEveryVariable(t *testing.T) {
	manual, err := os.ReadFile("../../../../../docs/reference/ratelimit.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range new(Settings).variables() {
		if !strings.Contains(string(manual), "`"+v.name+"`") {
			t.Errorf("docs/reference/ratelimit.md lacks %s", v.name)
		}
	}
}
