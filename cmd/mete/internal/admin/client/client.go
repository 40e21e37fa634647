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
	"net/url"
	"sync"

	"github.com/mete/mete/internal/text/hint"
)

const maxAnswerBytes = 64 << 20

// ErrNotAdmin is for an answer that is JSON, but not what an admin port gives.
var ErrNotAdmin = errors.New("the answer is not an admin port's; check the port")

// An outageError is a failure of a node or its store, and not of the call.
type outageError struct{ error }

// IsOutage reports whether a call that failed with err may succeed if it is
// sent again. It may also have taken effect.
func IsOutage(err error) bool {
	_, ok := errors.AsType[outageError](err)
	return ok
}

// An Answer is what one node said, or why it did not.
type Answer[T any] struct {
	Node string
	Body T
	Err  error
}

// Get asks every node at once.
func Get[T any](ctx context.Context, config Config, path string) ([]Answer[T], error) {
	return askOnce[T](ctx, config, http.MethodGet, path, nil)
}

// Post sends JSON to every node at once.
func Post[T any](ctx context.Context, config Config, path string, body []byte) ([]Answer[T], error) {
	return askOnce[T](ctx, config, http.MethodPost, path, body)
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

func askOnce[T any](ctx context.Context, config Config, method, path string, body []byte) ([]Answer[T], error) {
	fleet, err := Open(config)
	if err != nil {
		return nil, err
	}
	defer fleet.Close()
	return AskAll[T](ctx, fleet, method, path, body), nil
}

// A Fleet keeps its connections, for a command that makes several calls.
type Fleet struct {
	config Config
	nodes  []url.URL
	client *http.Client
}

// Open checks the addresses. It calls no node.
func Open(config Config) (*Fleet, error) {
	nodes, err := config.nodes()
	if err != nil {
		return nil, err
	}
	client, err := config.httpClient()
	if err != nil {
		return nil, err
	}
	return &Fleet{config: config, nodes: nodes, client: client}, nil
}

// Close closes the connections.
func (f *Fleet) Close() { f.client.CloseIdleConnections() }

// Size returns the number of nodes.
func (f *Fleet) Size() int { return len(f.nodes) }

// AskAll asks every node at once.
func AskAll[T any](ctx context.Context, fleet *Fleet, method, path string, body []byte) []Answer[T] {
	answers := make([]Answer[T], fleet.Size())
	var calls sync.WaitGroup
	for i := range answers {
		calls.Go(func() { answers[i] = Ask[T](ctx, fleet, i, method, path, body) })
	}
	calls.Wait()
	return answers
}

// Ask asks the node at an index.
func Ask[T any](ctx context.Context, fleet *Fleet, index int, method, path string, body []byte) Answer[T] {
	node := fleet.nodes[index]
	answer := Answer[T]{Node: node.Host}
	request, err := fleet.config.newRequest(ctx, method, node.String()+path, body)
	if err == nil {
		err = send(fleet.client, request, &answer.Body)
	}
	answer.Err = err
	return answer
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
		return outageError{fmt.Errorf("no answer: %w", cause)}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return outageError{fmt.Errorf("the answer broke off: %w", err)}
	}

	switch response.StatusCode {
	case http.StatusOK:
		if err := json.Unmarshal(body, answer); err == nil {
			return nil
		}
	case http.StatusUnauthorized:
		return errors.New("the admin token is missing or wrong; set --admin-token or METE_ADMIN_TOKEN")
	default:
		var problem struct {
			Detail string `json:"detail"`
		}
		err := json.Unmarshal(body, &problem)
		isProblem := err == nil && problem.Detail != ""
		if isProblem && response.StatusCode == http.StatusServiceUnavailable {
			return outageError{errors.New(problem.Detail)}
		}
		if isProblem {
			return errors.New(problem.Detail)
		}
	}
	return fmt.Errorf("status %d, and not an admin port's answer; check the port, and whether it needs https://",
		response.StatusCode)
}
