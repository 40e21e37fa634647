// Package redisurl makes the Redis client that a URL describes.
package redisurl

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/mete/mete/internal/fleet/failover"
)

// Connect returns a client that has dialled nothing yet, and whether the URL
// asks for the caller's clock.
func Connect(rawURL string) (client redis.UniversalClient, callersClock bool, err error) {
	e, err := parseURL(rawURL)
	if err == nil && e.secure {
		err = e.loadTLS()
	}
	if err == nil && e.params.Has("auth_file") {
		_, _, err = e.readAuthFile(context.Background())
	}
	if err != nil {
		return nil, false, fmt.Errorf("bad Redis URL: %w", err)
	}
	return e.client(), e.params.Get("clock") == "caller", nil
}

// endpoint is what a URL says.
type endpoint struct {
	network string
	addrs   []string
	host    string // of the first address
	user    *url.Userinfo
	db      int
	cluster bool
	secure  bool
	tls     *tls.Config
	params  url.Values
}

var parameters = []string{
	"addr", "cluster", "master_name", "db", "username", "password", "auth_file", "clock",
	"tls_ca", "tls_cert", "tls_key", "tls_server_name", "tls_verify",
}

const escapeHint = "in a password, write / ? # % & as %2F %3F %23 %25 %26"

// parseURL quotes no part of the URL in its errors: a password that was not
// escaped can end up in any of them.
func parseURL(rawURL string) (*endpoint, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || u.Fragment != "" {
		return nil, errors.New("want redis://user:password@host:port/db; " + escapeHint)
	}
	e := &endpoint{network: "tcp", host: u.Hostname(), user: u.User}
	e.params, err = url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("want name=value parameters joined by &; " + escapeHint)
	}
	db := strings.Trim(u.Path, "/")
	switch u.Scheme {
	case "redis", "rediss", "valkey", "valkeys":
		e.secure = u.Scheme == "rediss" || u.Scheme == "valkeys"
		err = e.addHosts(u.Host)
	case "unix":
		if u.Host != "" || db == "" || e.params.Has("addr") || e.params.Has("cluster") || e.params.Has("master_name") {
			return nil, errors.New("want unix:///path/to/socket, for a single server")
		}
		e.network = "unix"
		e.addrs = []string{u.Path}
		db = ""
	default:
		return nil, errors.New("it must start with redis://, rediss:// or unix://")
	}
	if err := cmp.Or(e.checkParams(), err); err != nil {
		return nil, err
	}

	if db != "" && e.params.Has("db") {
		return nil, errors.New("the database is given twice")
	}
	e.db, err = strconv.Atoi(cmp.Or(db, e.params.Get("db"), "0"))
	if err != nil || e.db < 0 {
		return nil, errors.New("the database must be a number, as in redis://host/0; " + escapeHint)
	}
	sentinel := e.params.Has("master_name")
	clusterByDefault := len(e.addrs) > 1 && !sentinel
	e.cluster, err = strconv.ParseBool(cmp.Or(e.params.Get("cluster"), strconv.FormatBool(clusterByDefault)))
	if err != nil {
		return nil, errors.New("cluster must be true or false")
	}
	switch {
	case e.cluster && sentinel:
		return nil, errors.New("master_name is for Sentinel, and cannot go with cluster=true")
	case e.cluster && e.db != 0:
		return nil, errors.New("a Cluster has only database 0")
	case !e.cluster && !sentinel && len(e.addrs) > 1:
		return nil, errors.New("addr needs a Cluster or master_name")
	}
	return e, nil
}

func (e *endpoint) addHosts(first string) error {
	port := "6379"
	if e.params.Has("master_name") {
		port = "26379"
	}
	for _, host := range append([]string{first}, e.params["addr"]...) {
		u, err := url.Parse("//" + host)
		if err != nil || u.Host != host || u.Hostname() == "" || strings.Contains(host, ",") {
			return errors.New("want one host or host:port after //, and one in each addr parameter")
		}
		port := cmp.Or(u.Port(), port)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return errors.New("a port must be from 1 to 65535")
		}
		e.addrs = append(e.addrs, net.JoinHostPort(u.Hostname(), port))
	}
	return nil
}

func (e *endpoint) checkParams() error {
	for name, values := range e.params {
		switch {
		case !slices.Contains(parameters, name):
			return fmt.Errorf("unknown parameter (known: %s); %s", strings.Join(parameters, ", "), escapeHint)
		case len(values) > 1 && name != "addr":
			return fmt.Errorf("%s is given twice", name)
		case values[0] == "":
			return fmt.Errorf("%s is empty", name)
		case strings.HasPrefix(name, "tls_") && !e.secure:
			return fmt.Errorf("%s needs rediss://", name)
		case name == "clock" && values[0] != "caller" && values[0] != "redis":
			return errors.New("clock must be redis or caller")
		case name == "tls_verify" && values[0] != "full" && values[0] != "ca":
			return errors.New("tls_verify must be full or ca")
		}
	}
	if e.params.Has("tls_cert") != e.params.Has("tls_key") {
		return errors.New("tls_cert and tls_key go together")
	}
	return nil
}

func (e *endpoint) loadTLS() error {
	e.tls = &tls.Config{ServerName: e.params.Get("tls_server_name")}
	if file := e.params.Get("tls_ca"); file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("tls_ca: %w", err)
		}
		e.tls.RootCAs = x509.NewCertPool()
		hasCertificate := e.tls.RootCAs.AppendCertsFromPEM(pem)
		if !hasCertificate {
			return fmt.Errorf("tls_ca: %s holds no PEM certificate", file)
		}
	}
	if file := e.params.Get("tls_cert"); file != "" {
		pair, err := tls.LoadX509KeyPair(file, e.params.Get("tls_key"))
		if err != nil {
			return fmt.Errorf("tls_cert and tls_key: %w", err)
		}
		e.tls.Certificates = []tls.Certificate{pair}
	}
	if e.params.Get("tls_verify") == "ca" {
		acceptAnyName(e.tls)
	}
	return nil
}

func (e *endpoint) client() redis.UniversalClient {
	password, _ := e.user.Password()
	o := &redis.UniversalOptions{
		Addrs:            e.addrs,
		DB:               e.db,
		MasterName:       e.params.Get("master_name"),
		Username:         e.user.Username(),
		Password:         password,
		SentinelUsername: e.user.Username(),
		SentinelPassword: password,
		TLSConfig:        e.tls,
		Dialer:           e.dial,

		// A limiter's caller is waiting, and would rather hear of a failure.
		ContextTimeoutEnabled: true,
		MaxRetries:            -1,
		DialerRetries:         1,
		DialTimeout:           2 * time.Second,

		// No CLIENT commands, which ACL users and managed servers refuse.
		Protocol:                 2,
		DisableIdentity:          true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if e.params.Has("username") || e.params.Has("password") {
		o.Username, o.Password = e.params.Get("username"), e.params.Get("password")
	}
	if e.params.Has("auth_file") {
		o.CredentialsProviderContext = e.readAuthFile
	}
	if !e.cluster {
		return redis.NewUniversalClient(o)
	}
	cluster := o.Cluster()
	cluster.DisableRoutingPolicies = true
	// A dead primary sends no MOVED, so only a reload finds its successor.
	cluster.ClusterStateReloadInterval = time.Second
	return redis.NewClusterClient(cluster)
}

// dial reports a failure at the connection's first write. Told at once,
// go-redis prints each one on standard error, and after a few stops dialling
// for a second at a time, which would prolong every outage.
func (e *endpoint) dial(ctx context.Context, _, addr string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if e.secure {
		config := e.tls.Clone()
		// Cluster and Sentinel announce IP addresses, which certificates seldom list.
		host, _, _ := net.SplitHostPort(addr)
		if net.ParseIP(host) != nil && net.ParseIP(e.host) == nil {
			config.ServerName = cmp.Or(config.ServerName, e.host)
		}
		dial = (&tls.Dialer{Config: config}).DialContext
	}
	conn, err := dial(ctx, e.network, addr)
	if err != nil {
		unused, _ := net.Pipe()
		return failedConn{unused, dialError{err}}, nil
	}
	if secure, ok := conn.(*tls.Conn); ok {
		return checkedConn{secure}, nil
	}
	return conn, nil
}

// checkedConn shows go-redis the socket under TLS. Only then does its pool drop a
// connection that the server closed while it was idle, instead of failing a call
// on it. Unread bytes count as closed too; with RESP2 the pool never waits for more.
type checkedConn struct{ *tls.Conn }

func (c checkedConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(*net.TCPConn).SyscallConn()
}

type failedConn struct {
	net.Conn
	err error
}

func (c failedConn) Read([]byte) (int, error)  { return 0, c.err }
func (c failedConn) Write([]byte) (int, error) { return 0, c.err }

// A dialError is certain to have changed nothing.
type dialError struct{ error }

func (e dialError) Unwrap() []error { return []error{e.error, failover.ErrNotRun} }
