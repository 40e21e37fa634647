package token

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"time"

	"github.com/mete/mete/internal/identity"
)

const (
	maxJWKSBytes = 1 << 20
	maxRedirects = 5
	fetchTimeout = 8 * time.Second
)

// checkURL refuses a URL whose answer could be changed on its way. No error quotes a URL, which may hold a password.
func checkURL(location string) error {
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" {
		return errors.New("it is not a URL with a host; a file is given by its path")
	}
	addr, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address
	loopback := addr.IsLoopback() || u.Hostname() == "localhost"
	safe := u.Scheme == "https" || u.Scheme == "http" && loopback
	if !safe {
		return errors.New("the URL must be https, or http on loopback")
	}
	return nil
}

func checkRedirect(next *http.Request, via []*http.Request, bounds identity.Bounds) error {
	if next.URL.Scheme != "https" {
		return errors.New("it redirects to a URL that is not https")
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("it redirects more than %d times", maxRedirects)
	}
	if err := bounds.CheckURL(next.URL.String()); err != nil {
		return fmt.Errorf("it redirects to a URL that is not allowed: %w", err)
	}
	next.Header.Del("Referer") // the first URL's query is not for another host
	return nil
}

func fetch(location string, transport http.RoundTripper, bounds identity.Bounds) ([]byte, error) {
	request, err := http.NewRequest(http.MethodGet, location, nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	request.Header.Set("Accept", "application/jwk-set+json, application/json")
	request.Close = true // the next fetch is minutes away
	client := http.Client{Transport: transport, Timeout: fetchTimeout}
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error { return checkRedirect(next, via, bounds) }
	response, err := client.Do(request)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("it did not answer within %v", fetchTimeout)
	}
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered with status %d", response.StatusCode)
	}
	return readBounded(response.Body)
}

func withoutURL(err error) error {
	wrapper, wrapped := errors.AsType[*url.Error](err)
	if wrapped {
		return wrapper.Err
	}
	return err
}

func readFile(path string, bounds identity.Bounds) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() { // opening a pipe could wait for ever
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := bounds.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return readBounded(file)
}

func readBounded(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxJWKSBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxJWKSBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxJWKSBytes>>20)
	}
	return text, nil
}
