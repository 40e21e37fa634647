package service

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
)

const (
	// timeout covers a call's wait for its turn, and the whole of the answer.
	timeout        = 2 * time.Second
	maxInFlight    = 128
	maxAnswerBytes = 64 << 10
)

var errTimeout = fmt.Errorf("no answer in %v", timeout)

// An endpoint speaks to the service.
type endpoint struct {
	url, by, token string
	host           string // all that errors show of the URL, whose path or query may be secret
	fields         []string
	// transport is used without an http.Client, so no redirect is followed.
	transport *http.Transport
	inFlight  chan struct{}
}

func newEndpoint(c Config) (*endpoint, error) {
	u, err := url.Parse(c.URL)
	switch {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "":
		return nil, errors.New("a lookup's url must be like http://host/path or https://host/path")
	case u.User != nil:
		return nil, errors.New("a lookup's url cannot hold a user or password; give it a bearer token")
	case c.By == "":
		return nil, errors.New("a lookup needs by, the attribute that it looks up")
	case strings.ContainsFunc(c.Token, unicode.IsControl):
		return nil, errors.New("a lookup's token has a line break or another control character")
	}
	return &endpoint{
		url:    c.URL,
		by:     c.By,
		token:  c.Token,
		host:   u.Host,
		fields: slices.Clone(c.Fields),
		transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            (&net.Dialer{Timeout: timeout}).DialContext,
			TLSHandshakeTimeout:    timeout,
			ForceAttemptHTTP2:      true,
			MaxIdleConnsPerHost:    maxInFlight,
			IdleConnTimeout:        time.Minute,
			MaxResponseHeaderBytes: maxAnswerBytes,
			// An HTTP/2 connection that died in silence would otherwise take every call.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * timeout, PingTimeout: timeout},
		},
		inFlight: make(chan struct{}, maxInFlight),
	}, nil
}

func (e *endpoint) hangUp() { e.transport.CloseIdleConnections() }

// ask makes one call. Its error quotes neither the value nor the answer's body.
func (e *endpoint) ask(value string) (answer, error) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, errTimeout)
	defer cancel()
	a, err := e.post(ctx, value)
	if err != nil {
		return answer{}, fmt.Errorf("the lookup service at %s: %w", e.host, err)
	}
	return a, nil
}

func (e *endpoint) post(ctx context.Context, value string) (answer, error) {
	req, err := e.request(ctx, value)
	if err != nil {
		return answer{}, err
	}
	select {
	case e.inFlight <- struct{}{}:
		defer func() { <-e.inFlight }()
	case <-ctx.Done():
		return answer{}, errTimeout
	}
	res, err := e.transport.RoundTrip(req)
	if err != nil {
		return answer{}, err
	}
	defer func() { _ = res.Body.Close() }()
	// Any status's body is read, so that the connection can be used again.
	body, err := io.ReadAll(io.LimitReader(res.Body, maxAnswerBytes+1))
	switch {
	case res.StatusCode == http.StatusNotFound:
		return answer{}, nil
	case res.StatusCode/100 == 3:
		return answer{}, fmt.Errorf("it answered %d, and redirects are not followed", res.StatusCode)
	case res.StatusCode != http.StatusOK:
		return answer{}, fmt.Errorf("it answered %d, not 200 or 404", res.StatusCode)
	case err != nil:
		return answer{}, fmt.Errorf("reading its answer: %w", err)
	case len(body) > maxAnswerBytes:
		return answer{}, fmt.Errorf("its answer is over %d KiB", maxAnswerBytes>>10)
	}
	row, err := parseRow(body, e.fields)
	return answer{row: row, known: err == nil}, err
}

func (e *endpoint) request(ctx context.Context, value string) (*http.Request, error) {
	body, err := json.Marshal(map[string]string{e.by: value})
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", "mete")
	// This is not sent. It lets net/http resend a POST if an idle connection was closed.
	req.Header["Idempotency-Key"] = nil
	if e.token != "" {
		req.Header.Set("Authorization", "Bearer "+e.token)
	}
	return req, nil
}

// parseRow keeps a number as it is written, so that a long ID loses no digit.
// Members that are not among the fields may be of any type.
func parseRow(body []byte, fields []string) ([]string, error) {
	var members map[string]jsontext.Value
	// The decoder's own errors quote the text, which may be secret.
	if err := json.Unmarshal(body, &members); err != nil || members == nil {
		return nil, errors.New("its answer is not one JSON object, in UTF-8 and with no name repeated")
	}
	row := make([]string, len(fields))
	for i, field := range fields {
		member, present := members[field]
		switch {
		case !present || member.Kind() == jsontext.KindNull:
		case member.Kind() == jsontext.KindNumber:
			row[i] = string(member)
		default:
			if err := json.Unmarshal(member, &row[i]); err != nil {
				return nil, fmt.Errorf("%q in its answer is not a string, a number or null", field)
			}
		}
	}
	return row, nil
}
