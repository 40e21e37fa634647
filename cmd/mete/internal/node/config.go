package node

import (
	"time"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
)

// Values of flags that have a meaning of their own.
const (
	storedRules  = "store"  // --rules
	memoryStore  = "memory" // --store
	stateFileOff = "off"    // --state-file
)

// Config holds a node's settings. Each has the name of its flag, whose help
// says more.
type Config struct {
	Rules        string                         // a file, or "store"
	OpenSource   func(Host) (RuleSource, error) // in place of Rules; called before any port serves
	AllowSource  []string
	Shadow       bool
	MaxMemory    int64
	DigestSecret access.Token // if unset, AdminToken serves
	LogDecisions string       // "refused", "all" or "none"
	Log          LogStyle

	Webhook       cli.Sensitive // a URL, or empty for none
	WebhookSecret access.Token

	Store        cli.Sensitive // "memory", or a Redis URL
	StorePrefix  string
	StoreTimeout time.Duration
	Nodes        int
	StateFile    string // a file, "off", or empty for the default

	AdminListen    listen.Address
	Token          access.Token
	AdminToken     access.Token
	TLSCert        string
	TLSKey         string
	TLSClientCA    string
	TLSClientSAN   string
	MaxConnections uint32 // 0 leaves only the limit on open files

	DrainDelay   *time.Duration // nil for the default, which depends on the ports
	DrainTimeout time.Duration
}

// check finds the faults that need no file or connection to see.
func (c *Config) check(ports []Port) error {
	if err := c.checkTokens(ports); err != nil {
		return err
	}
	if c.DrainTimeout < 0 || c.drainDelay(ports) < 0 {
		return cli.Usagef("--drain-delay and --drain-timeout cannot be negative")
	}
	if len(c.AllowSource) > 0 && c.Rules != storedRules {
		return cli.Usagef("--allow-source binds only the rules in Redis; remove it, or use --rules store")
	}
	if (c.TLSCert == "") != (c.TLSKey == "") {
		return cli.Usagef("give both --tls-cert and --tls-key; they may name the same file")
	}
	return c.checkClientCA(ports)
}
