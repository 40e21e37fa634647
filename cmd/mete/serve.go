package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/mete/mete/cmd/mete/internal/cli"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/forwardauth"
	"github.com/mete/mete/cmd/mete/internal/door/listen"
	"github.com/mete/mete/cmd/mete/internal/door/proxy"
	"github.com/mete/mete/cmd/mete/internal/node"
)

type serveCmd struct {
	Listen      listen.Address    `default:"127.0.0.1:8420" help:"The address of the JSON API. Beyond loopback it needs --token or --tls-client-ca."`
	EnvoyListen listen.Address    `placeholder:"HOST:PORT" help:"Serve Envoy's rate limit service here. Beyond loopback it needs --token or --tls-client-ca."`
	ForwardAuth forwardauth.Proxy `placeholder:"nginx|traefik|caddy" help:"Answer this proxy's checks at /v1/auth."`
	nodeFlags
}

func (c *serveCmd) Run(ctx context.Context, s streams) error {
	ports := []node.Port{node.APIPort(c.Listen, c.ForwardAuth)}
	if c.EnvoyListen.IsSet() {
		ports = append(ports, node.EnvoyPort(c.EnvoyListen))
	}
	return node.Run(ctx, c.config(), s.err, ports...)
}

type proxyCmd struct {
	Upstream       proxy.Upstream `required:"" placeholder:"URL" help:"The application, such as http://127.0.0.1:3000. It may have a path."`
	UpstreamHeader []access.Token `sep:"none" placeholder:"'NAME: VALUE'" help:"Send the upstream this header in place of clients' credentials, and pass only verified callers. Repeat it for more."`
	Listen         listen.Address `default:"127.0.0.1:8420" help:"The address that clients call."`
	nodeFlags
}

func (c *proxyCmd) Run(ctx context.Context, s streams) error {
	upstream, err := c.Upstream.WithHeaders(c.UpstreamHeader)
	if err != nil {
		return cli.Usagef("--upstream-header: %w", err)
	}
	return node.Run(ctx, c.config(), s.err, node.ProxyPort(c.Listen, upstream))
}

// nodeFlags are the flags of serve and proxy.
type nodeFlags struct {
	engineFlags
	AllowSource []string      `placeholder:"PREFIX" help:"A folder or URL under which rules from Redis may name lookups and JWT keys. Repeat it for more. Relative paths in those rules start at the first folder."`
	Store       cli.Sensitive `default:"memory" help:"Where usage is kept: memory, or a Redis URL such as redis://localhost:6379."`
	StateFile   string        `placeholder:"FILE" help:"Where usage in memory is saved across restarts, or off. The default is a file for the listen address in the user's state folder."`
	Webhook     cli.Sensitive `placeholder:"URL" help:"Post the events of rules with notify here, signed with METE_WEBHOOK_SECRET."`
	processFlags
}

func (f *nodeFlags) config() node.Config {
	config := f.processFlags.config()
	config.Rules = f.Rules
	config.MaxMemory = int64(f.MaxMemory)
	config.AllowSource = f.AllowSource
	config.Store = f.Store
	config.StateFile = f.StateFile
	config.Webhook = f.Webhook
	config.WebhookSecret = access.NewToken(os.Getenv("METE_WEBHOOK_SECRET"))
	return config
}

// processFlags are the flags of every command that runs until it is stopped.
type processFlags struct {
	AdminListen listen.Address `default:"127.0.0.1:8421" help:"The address of /metrics, the probes and the other admin routes. Beyond loopback it needs --admin-token."`
	Shadow      bool           `help:"Make every rule a shadow: count what it would refuse, and refuse nothing."`

	StorePrefix  string        `default:"mete:" help:"What the names of Redis keys begin with."`
	StoreTimeout time.Duration `default:"250ms" help:"How long a decision waits for Redis."`
	Nodes        int           `default:"1" help:"How many processes share the limits, if Redis is down before it has told this one."`

	Token      access.Token `placeholder:"SECRET" help:"The bearer token that callers of mete serve or ratelimit must send."`
	AdminToken access.Token `placeholder:"SECRET" help:"The bearer token, or the password, of the admin port."`
	TLSCert    string       `name:"tls-cert" placeholder:"FILE" help:"A PEM certificate chain. With it, every port speaks only TLS."`
	TLSKey     string       `name:"tls-key" placeholder:"FILE" help:"The certificate's PEM private key."`

	TLSClientCA  string `name:"tls-client-ca" placeholder:"FILE" help:"PEM authorities, from one of which callers of mete serve must have a certificate. It serves in place of --token."`
	TLSClientSAN string `name:"tls-client-san" placeholder:"NAME" help:"A DNS name, IP address or URI that callers' certificates must have."`

	MaxConnections uint32         `default:"10000" help:"The most connections on each port, if the limit on open files allows. 0 leaves only that limit."`
	DrainDelay     *time.Duration `placeholder:"5s" help:"How long to go on serving after SIGTERM, while /readyz is 503. The default is 5s if a port is beyond loopback, else 0s."`
	DrainTimeout   time.Duration  `default:"20s" help:"How long the requests in progress then have to finish."`

	LogDecisions string `default:"refused" enum:"refused,all,none" help:"Which decisions to log: refused, all or none. Floods are sampled."`
}

func (f *processFlags) Validate() error {
	if f.StoreTimeout <= 0 {
		return errors.New("--store-timeout must be above zero, such as 250ms")
	}
	return checkNodes(int64(f.Nodes))
}

func (f *processFlags) config() node.Config {
	return node.Config{
		Shadow:         f.Shadow,
		DigestSecret:   access.NewToken(os.Getenv("METE_DIGEST_SECRET")),
		LogDecisions:   f.LogDecisions,
		StorePrefix:    f.StorePrefix,
		StoreTimeout:   f.StoreTimeout,
		Nodes:          f.Nodes,
		AdminListen:    f.AdminListen,
		Token:          f.Token,
		AdminToken:     f.AdminToken,
		TLSCert:        f.TLSCert,
		TLSKey:         f.TLSKey,
		TLSClientCA:    f.TLSClientCA,
		TLSClientSAN:   f.TLSClientSAN,
		MaxConnections: f.MaxConnections,
		DrainDelay:     f.DrainDelay,
		DrainTimeout:   f.DrainTimeout,
	}
}
