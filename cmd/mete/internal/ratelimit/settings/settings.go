// Package settings reads envoyproxy/ratelimit's environment variables. The
// table in variables.go says what becomes of each.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// Settings are the variables that mete honours.
type Settings struct {
	HTTP, Debug Endpoint
	GRPC        GRPC
	Health      Health
	Redis       Redis
	Folder      Folder
	XDS         XDS
	Stats       Stats
	Decisions   Decisions

	UseXDS       bool // and not Folder
	MergeDomains bool
	LogLevel     slog.Level
	LogFormat    string

	// Ignored has the variables that are set and do nothing here.
	Ignored []Ignored
}

// Ignored is the variables that do nothing for one reason.
type Ignored struct {
	Names []string
	Why   string
}

// An Endpoint is where a port listens.
type Endpoint struct {
	Host string
	Port uint16
}

// Address returns the endpoint as a listener takes it.
func (e Endpoint) Address() listen.Address {
	var address listen.Address
	text := net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
	_ = address.UnmarshalText([]byte(text)) // the host was checked as it was read
	return address
}

// GRPC is the port that Envoy calls.
type GRPC struct {
	Endpoint
	Socket              string
	MaxAge, MaxAgeGrace time.Duration
	MaxStreams          uint32 // 0 for mete's own bound

	UseTLS              bool
	Cert, Key           string
	ClientCA, ClientSAN string
}

// Health says what fails the health checks.
type Health struct {
	WithoutConfig bool          // healthy while the first config is awaited
	NeedsDomain   bool          // unhealthy under a config with no domain
	NeedsRedis    bool          // unhealthy while Redis is down
	PingInterval  time.Duration // above 0, unready while Redis is down
}

// Folder is where the config files are.
type Folder struct {
	Root, Subdirectory, AppDirectory string
	IgnoreDotFiles, WatchRoot        bool
}

// Path returns the folder that holds the files.
func (f Folder) Path() string { return filepath.Join(f.Root, f.Subdirectory, f.AppDirectory) }

// XDS is the server that sends the config.
type XDS struct {
	URL, NodeID           string
	NodeMetadata, Headers map[string]string
	MaxMessage            uint32 // 0 for the default

	UseTLS              bool
	Cert, Key           string
	ServerCA, ServerSAN string

	ConnectRetry             time.Duration
	FirstBackoff, MaxBackoff time.Duration
	BackoffFactor            float64
	Jitter                   bool
}

// Stats is the port that Prometheus scrapes.
type Stats struct {
	Disabled, Prometheus bool
	Address              listen.Address
	Path                 string
	MapperFile           string
	Milliseconds         bool
	SanitizeDots         bool
	NearLimitRatio       float64
}

// Decisions are the settings that change answers.
type Decisions struct {
	Shadow, Quota   bool
	AllOrNothing    bool
	DynamicMetadata bool

	CalendarMonth, MondayWeeks bool

	ResponseHeaders, RequestHeaders Headers
	PerUnitHeaders                  bool
}

// Headers names the headers that report a limit.
type Headers struct {
	Enabled                 bool
	Limit, Remaining, Reset string
}

// Read reads the variables through lookup, which is like [os.LookupEnv]. Its
// errors name every faulty variable, and quote no value.
func Read(lookup func(name string) (string, bool)) (*Settings, error) {
	s := new(Settings)
	var faults []error
	for _, v := range s.variables() {
		text, isSet := lookup(v.name)
		if !isSet {
			text = v.fallback
		}
		if err := v.read(v.name, text); err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", v.name, err))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return s, s.check()
}

// check finds the faults that lie between variables.
func (s *Settings) check() error {
	switch g := s.GRPC; {
	case g.UseTLS && (g.Cert == "" || g.Key == ""):
		return errors.New("GRPC_SERVER_USE_TLS needs GRPC_SERVER_TLS_CERT and GRPC_SERVER_TLS_KEY")
	case g.UseTLS && g.ClientSAN != "" && g.ClientCA == "":
		return errors.New("GRPC_CLIENT_TLS_SAN checks nothing without GRPC_CLIENT_TLS_CACERT")
	case !g.UseTLS && g.ClientCA+g.ClientSAN != "":
		s.ignore("GRPC_CLIENT_TLS_CACERT", "no client is checked without GRPC_SERVER_USE_TLS=true")
	}
	if s.Stats.Prometheus && !strings.HasPrefix(s.Stats.Path, "/") {
		return errors.New("PROMETHEUS_PATH: want a path such as /metrics")
	}
	return nil
}

func (s *Settings) ignore(name, why string) {
	for i := range s.Ignored {
		if s.Ignored[i].Why == why {
			s.Ignored[i].Names = append(s.Ignored[i].Names, name)
			return
		}
	}
	s.Ignored = append(s.Ignored, Ignored{Names: []string{name}, Why: why})
}
