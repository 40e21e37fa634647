package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mete/mete/internal/text/hint"
)

const maxAdminAnswer = 64 << 20

// operatorFlags name the admin ports that a command calls.
type operatorFlags struct {
	Admin      []string      `default:"127.0.0.1:8421" placeholder:"ADDRESS" help:"Each node's admin port, as HOST:PORT or https://HOST:PORT; repeat it, or use commas. The default is 127.0.0.1:8421."`
	AdminToken string        `placeholder:"SECRET" help:"The nodes' admin token."`
	TLSCA      string        `name:"tls-ca" placeholder:"FILE" help:"PEM certificates to trust in place of the system's. With it, HOST:PORT means HTTPS."`
	Timeout    time.Duration `default:"5s" help:"How long to wait for the nodes."`
}

// A nodeAnswer is what one node said, or why it did not.
type nodeAnswer[T any] struct {
	node string
	body T
	err  error
}

// askNodes calls every node at once: with a POST if there is a body.
func askNodes[T any](ctx context.Context, f *operatorFlags, path string, body []byte) ([]nodeAnswer[T], error) {
	nodes, err := f.nodes()
	if err != nil {
		return nil, err
	}
	client, err := f.client()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()
	answers := make([]nodeAnswer[T], len(nodes))
	var wg sync.WaitGroup
	for i, node := range nodes {
		a := &answers[i]
		a.node = node.Host
		wg.Go(func() { a.err = f.call(ctx, client, node.String()+path, body, &a.body) })
	}
	wg.Wait()
	return answers, nil
}

// nodes leaves out repeats, which would be counted twice.
func (f *operatorFlags) nodes() (nodes []url.URL, err error) {
	for _, address := range f.Admin {
		if address = strings.TrimSpace(address); !strings.Contains(address, "://") && f.TLSCA != "" {
			address = "https://" + address
		} else if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		u, err := url.Parse(strings.TrimSuffix(address, "/"))
		if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) {
			return nil, usagef("--admin takes HOST:PORT or https://HOST:PORT, with no user or path; the token goes in --admin-token")
		}
		if !slices.Contains(nodes, *u) {
			nodes = append(nodes, *u)
		}
	}
	if len(nodes) == 0 {
		return nil, usagef("--admin names no node; give one, such as 127.0.0.1:8421")
	}
	return nodes, nil
}

// client uses no proxy and follows no redirect, so secrets go only where they are sent.
func (f *operatorFlags) client() (*http.Client, error) {
	config := &tls.Config{}
	if f.TLSCA != "" {
		text, err := readPEM("--tls-ca", f.TLSCA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, errors.New("--tls-ca must be a file of PEM certificates")
		}
	}
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config},
		Timeout:       f.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

func (f *operatorFlags) call(ctx context.Context, client *http.Client, target string, body []byte, answer any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if body != nil {
		request.Method = http.MethodPost
		request.Header.Set("Content-Type", "application/json")
	}
	if token := strings.TrimSpace(strings.TrimPrefix(f.AdminToken, "\uFEFF")); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("no answer: %w", cmp.Or(errors.Unwrap(err), err))
	}
	defer response.Body.Close()
	text := io.LimitReader(response.Body, maxAdminAnswer)
	var problem struct {
		Detail string `json:"detail"`
	}
	switch {
	case response.StatusCode == http.StatusOK && json.UnmarshalRead(text, answer) == nil:
		return nil
	case response.StatusCode == http.StatusUnauthorized:
		return errors.New("the admin token is missing or wrong; set --admin-token or METE_ADMIN_TOKEN")
	case json.UnmarshalRead(text, &problem) == nil && problem.Detail != "":
		return errors.New(problem.Detail)
	}
	return fmt.Errorf("status %d, and not an admin port's answer; check the port, and whether it needs https://", response.StatusCode)
}

// noteFailures names each node that failed, and returns their number.
func noteFailures[T any](w io.Writer, answers []nodeAnswer[T]) (failed int) {
	for _, a := range answers {
		if a.err != nil {
			failed++
			_, _ = fmt.Fprintln(w, hint.Printable(a.node+": "+a.err.Error()))
		}
	}
	return failed
}
