package webhook

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	postTimeout = 15 * time.Second
	minKeySize  = 16
	// maxAnswer is how much of an answer is read, so that its connection can be used again.
	maxAnswer = 64 << 10
)

// A receiver is where events go. Any part of its URL but the host may be a secret, so no
// error repeats that.
type receiver struct {
	url    string
	key    []byte
	client *http.Client
}

func newReceiver(address, secret string) (*receiver, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--webhook must be a URL such as https://example.com/hooks/mete")
	}
	const howToMake = `make one with: echo "whsec_$(openssl rand -base64 32)"`
	if secret == "" {
		return nil, errors.New("--webhook needs METE_WEBHOOK_SECRET; " + howToMake)
	}
	encoded, hasPrefix := strings.CutPrefix(secret, "whsec_")
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !hasPrefix || err != nil || len(key) < minKeySize {
		return nil, fmt.Errorf("METE_WEBHOOK_SECRET must be whsec_ and at least %d bytes in base64; %s", minKeySize, howToMake)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = maxPosts
	client := &http.Client{
		Transport: transport,
		Timeout:   postTimeout,
		// A redirect would take signed events elsewhere, or turn them into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &receiver{url: address, key: key, client: client}, nil
}

// post makes one attempt. Each is signed afresh, since receivers refuse an old timestamp.
func (r *receiver) post(ctx context.Context, id string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "mete")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	request.Header.Set("Webhook-Signature", r.sign(id, timestamp, body))

	response, err := r.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, maxAnswer) // only the status matters
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered %d", response.StatusCode)
	}
	return nil
}

func (r *receiver) sign(id, timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, r.key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}
