// Package client calls the admin ports of a fleet's nodes.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/mete/mete/internal/text/hint"
)

const maxAnswerBytes = 64 << 20

// ErrNotAdmin is for an answer that is JSON, but not what an admin port gives.
var ErrNotAdmin = errors.New("the answer is not an admin port's; check the port")

// An Answer is what one node said, or why it did not.
type Answer[T any] struct {
	Node string
	Body T
	Err  error
}

// Get asks every node at once.
func Get[T any](ctx context.Context, config Config, path string) ([]Answer[T], error) {
	return askAll[T](ctx, config, http.MethodGet, path, nil)
}

// Post sends JSON to every node at once.
func Post[T any](ctx context.Context, config Config, path string, body []byte) ([]Answer[T], error) {
	return askAll[T](ctx, config, http.MethodPost, path, body)
}

// NoteFailures names each node that failed, and returns their number.
func NoteFailures[T any](w io.Writer, answers []Answer[T]) (failed int) {
	for _, answer := range answers {
		if answer.Err != nil {
			failed++
			fmt.Fprintln(w, hint.Printable(answer.Node+": "+answer.Err.Error()))
		}
	}
	return failed
}

func askAll[T any](ctx context.Context, config Config, method, path string, body []byte) ([]Answer[T], error) {
	nodes, err := config.nodes()
	if err != nil {
		return nil, err
	}
	client, err := config.httpClient()
	if err != nil {
		return nil, err
	}
	defer client.CloseIdleConnections()

	answers := make([]Answer[T], len(nodes))
	var calls sync.WaitGroup
	for i, node := range nodes {
		answer := &answers[i]
		answer.Node = node.Host
		calls.Go(func() {
			request, err := config.newRequest(ctx, method, node.String()+path, body)
			if err == nil {
				err = send(client, request, &answer.Body)
			}
			answer.Err = err
		})
	}
	calls.Wait()
	return answers, nil
}

func (c Config) newRequest(ctx context.Context, method, target string, body []byte) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Token.IsSet() {
		request.Header.Set("Authorization", "Bearer "+c.Token.Reveal())
	}
	return request, nil
}

// send makes one call, and decodes its answer.
func send(client *http.Client, request *http.Request, answer any) error {
	response, err := client.Do(request)
	if err != nil {
		cause := cmp.Or(errors.Unwrap(err), err) // without the URL, which the caller names
		return fmt.Errorf("no answer: %w", cause)
	}
	defer response.Body.Close()
	body := io.LimitReader(response.Body, maxAnswerBytes)

	switch response.StatusCode {
	case http.StatusOK:
		if err := json.UnmarshalRead(body, answer); err == nil {
			return nil
		}
	case http.StatusUnauthorized:
		return errors.New("the admin token is missing or wrong; set --admin-token or METE_ADMIN_TOKEN")
	default:
		var problem struct {
			Detail string `json:"detail"`
		}
		err := json.UnmarshalRead(body, &problem)
		if err == nil && problem.Detail != "" {
			return errors.New(problem.Detail)
		}
	}
	return fmt.Errorf("status %d, and not an admin port's answer; check the port, and whether it needs https://",
		response.StatusCode)
}
