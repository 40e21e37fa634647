package settings

import (
	"cmp"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/mete/mete/cmd/mete/internal/cli"
)

// A layout is how a Redis is deployed.
type layout int

const (
	single layout = iota
	sentinel
	cluster
)

var layouts = map[string]layout{"single": single, "sentinel": sentinel, "cluster": cluster}

// Redis is where usage is kept.
type Redis struct {
	KeyPrefix string

	addresses hidden // which may be URLs with passwords
	layout    layout
	onSocket  bool

	auth, sentinelAuth hidden // password, or user:password
	authFile           string

	useTLS        bool
	ca, cert, key string
	anyName       bool
}

// URL says the same as the variables, in the form that --store takes.
func (r Redis) URL() (cli.Sensitive, error) {
	if *r.auth != "" && r.authFile != "" {
		return "", errors.New("set REDIS_AUTH or REDIS_AUTH_FILE, and not both")
	}
	store, query, err := r.servers()
	if err != nil {
		return "", err
	}
	user := cmp.Or(userOf(*r.auth), store.User)
	store.User = user
	if r.layout == sentinel {
		// The URL's user is the sentinels', and the primary's goes in the query.
		store.User = userOf(*r.sentinelAuth)
		password, _ := user.Password()
		query.Set("username", cmp.Or(user.Username(), "default"))
		setIfGiven(query, "password", password)
	}
	setIfGiven(query, "auth_file", r.authFile)

	if r.useTLS && store.Scheme == "unix" {
		return "", errors.New("REDIS_TLS needs REDIS_SOCKET_TYPE=tcp")
	}
	if r.useTLS {
		store.Scheme = "rediss"
		setIfGiven(query, "tls_ca", r.ca)
		setIfGiven(query, "tls_cert", r.cert)
		setIfGiven(query, "tls_key", r.key)
	}
	if r.useTLS && r.anyName {
		query.Set("tls_verify", "ca")
	}
	store.RawQuery = query.Encode()
	return cli.Sensitive(store.String()), nil
}

// servers reads REDIS_URL: a socket's path, or a list of servers, which under
// Sentinel begins with the primary's name.
func (r Redis) servers() (store *url.URL, query url.Values, err error) {
	query = url.Values{}
	addresses := []string{*r.addresses}
	if r.layout != single {
		addresses = strings.Split(*r.addresses, ",")
	}
	switch {
	case r.layout == cluster:
		query.Set("cluster", "true")
	case r.layout == sentinel && len(addresses) < 2:
		return nil, nil, errors.New("REDIS_URL: want the primary's name and then its sentinels, joined by commas")
	case r.layout == sentinel:
		query.Set("master_name", addresses[0])
		addresses = addresses[1:]
	case r.onSocket && !strings.Contains(addresses[0], "://"):
		return socketURL(addresses[0])
	}
	for _, address := range addresses {
		server, err := serverURL(strings.TrimSpace(address))
		if err != nil {
			return nil, nil, err
		}
		if store == nil {
			store = server
			continue
		}
		query.Add("addr", server.Host)
	}
	setIfGiven(query, "db", store.Query().Get("db"))
	return store, query, nil
}

func socketURL(path string) (*url.URL, url.Values, error) {
	if strings.Contains(path, ":") {
		return nil, nil, errors.New("REDIS_URL looks like a host and port; set REDIS_SOCKET_TYPE=tcp")
	}
	path, err := filepath.Abs(path)
	return &url.URL{Scheme: "unix", Path: path}, url.Values{}, err
}

func serverURL(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	server, err := url.Parse(address)
	if err != nil || server.Host == "" && server.Scheme != "unix" { // err would quote a password
		return nil, errors.New("REDIS_URL: want host:port, or a socket's path with REDIS_SOCKET_TYPE=unix")
	}
	return server, nil
}

// userOf reads password, or user:password. It returns nil for "".
func userOf(auth string) *url.Userinfo {
	if auth == "" {
		return nil
	}
	name, password, hasName := strings.Cut(auth, ":")
	if !hasName {
		return url.UserPassword("", auth)
	}
	return url.UserPassword(name, password)
}

func setIfGiven(query url.Values, name, value string) {
	if value != "" {
		query.Set(name, value)
	}
}
