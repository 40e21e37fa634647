package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
)

// NarrowToOneStore makes sure that the nodes keep a rule's usage in one place,
// so that any of them can speak for all. It drops the nodes that do not answer,
// names them on w, and returns their number.
//
// Addresses cannot tell, since one Redis has many. So each node is asked to
// leave the same random mark in its store, and only one may find it new.
func (f *Fleet) NarrowToOneStore(ctx context.Context, rule string, w io.Writer) (dropped int, err error) {
	if f.Size() == 1 {
		return 0, nil
	}
	query := url.Values{"rule": {rule}, "mark": {rand.Text()}}
	answers := AskAll[wire.Mark](ctx, f, http.MethodPost, "/v1/mark?"+query.Encode(), nil)
	var answered []url.URL
	var marker string // the node that found the mark new
	for i, answer := range answers {
		switch {
		case answer.Err != nil:
			continue
		case answer.Body.Rule != rule:
			answers[i].Err = ErrNotAdmin
			continue
		case !answer.Body.Shared:
			return 0, fmt.Errorf("%s keeps this rule's usage in its own memory, so the nodes have separate budgets; "+
				"name one node at a time with --admin", answer.Node)
		case answer.Body.New && marker != "":
			return 0, fmt.Errorf("%s and %s have different Redis stores or prefixes, and so separate budgets; "+
				"name the nodes of one at a time with --admin", marker, answer.Node)
		case answer.Body.New:
			marker = answer.Node
		}
		answered = append(answered, f.nodes[i])
	}
	dropped = NoteFailures(w, answers)
	if len(answered) == 0 {
		return dropped, errors.New("every node failed, and nothing was done")
	}
	f.nodes = answered
	return dropped, nil
}
