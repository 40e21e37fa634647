// Package paging searches a long list, cuts it to the part that a reader asked for,
// and says how much there is. Its twin in the dashboard's page is pager.js.
package paging

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strconv"
)

const (
	// First is how many items a reader gets who does not say.
	First = 25
	// Most bounds the items of one answer.
	Most = 100
)

// A Window is the part of a list that is asked for. The zero value is its start.
type Window struct {
	Offset int `json:"offset"`
	N      int `json:"n"` // 0 means First
}

// Parse reads a window from the parameters offset and n, which are optional.
func Parse(query url.Values) (Window, error) {
	offset, err := strconv.Atoi(cmp.Or(query.Get("offset"), "0"))
	if err != nil {
		return Window{}, errOffset
	}
	n, err := strconv.Atoi(cmp.Or(query.Get("n"), "0"))
	if err != nil {
		return Window{}, errN
	}
	w := Window{Offset: offset, N: n}
	return w, w.Check()
}

var (
	errOffset = errors.New("offset is the number of items to skip, from 0")
	errN      = fmt.Errorf("n is the number of items to show, at most %d", Most)
)

// Check is for a window that did not come from [Parse].
func (w Window) Check() error {
	if w.Offset < 0 {
		return errOffset
	}
	if w.N < 0 || w.N > Most {
		return errN
	}
	return nil
}

// End is how many items a list needs to fill the window.
func (w Window) End() int { return min(w.Offset, math.MaxInt-Most) + cmp.Or(w.N, First) }

// A List is part of a longer one, which has Total items.
type List[T any] struct {
	Items  []T `json:"items"`
	Offset int `json:"offset"`
	Total  int `json:"total"`
}

// Cut returns the items in a checked window. If the list has shrunk from under
// the window, it returns the last ones.
func Cut[T any](all []T, w Window) List[T] {
	n := cmp.Or(w.N, First)
	offset := w.Offset
	if offset >= len(all) {
		offset = max(len(all)-n, 0)
	}
	return List[T]{Items: all[offset:min(offset+n, len(all))], Offset: offset, Total: len(all)}
}

// Map converts a list's items, so that only those that are shown need describing.
func Map[T, U any](list List[T], convert func(T) U) List[U] {
	items := make([]U, len(list.Items))
	for i, item := range list.Items {
		items[i] = convert(item)
	}
	return List[U]{Items: items, Offset: list.Offset, Total: list.Total}
}
