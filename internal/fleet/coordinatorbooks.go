package fleet

import (
	"context"
	"fmt"

	"github.com/mete/mete"
)

var errNoBooks = fmt.Errorf("%w: the store keeps no grants or records, as it is no mete.Bookkeeper", mete.ErrInvalid)

// KeepsBooks reports whether the store is a [mete.Bookkeeper].
func (c *Coordinator) KeepsBooks() bool {
	_, ok := c.store.(mete.Bookkeeper)
	return ok
}

// Grant is [mete.Bookkeeper.Grant], wherever the key is counted.
func (c *Coordinator) Grant(ctx context.Context, g mete.Grant, onNode bool) (d mete.Decision, repeated bool, err error) {
	store := c.store
	if onNode {
		store = c.memory
	}
	books, ok := store.(mete.Bookkeeper)
	if !ok {
		return d, false, errNoBooks
	}
	return books.Grant(ctx, g)
}

// Records is [mete.Bookkeeper.Records].
func (c *Coordinator) Records(ctx context.Context, q mete.RecordQuery) (page []mete.Record, next string, err error) {
	books, ok := c.store.(mete.Bookkeeper)
	if !ok {
		return nil, "", errNoBooks
	}
	return books.Records(ctx, q)
}
