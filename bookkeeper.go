package mete

import (
	"context"
	"fmt"
	"time"

	"github.com/mete/mete/internal/count/algo"
	"github.com/mete/mete/internal/count/sheet"
)

// A Bookkeeper is a [Store] that also keeps grants, and records of usage.
type Bookkeeper interface {
	Store

	// Grant adds units to the key's current fixed window, whatever its count is or
	// becomes. If the window has had a grant with that ID, nothing changes, and
	// repeated is true. The decision is [Allowed], with the window's figures.
	// A [Store.Reset] keeps the window's grants.
	Grant(ctx context.Context, grant Grant) (d Decision, repeated bool, err error)

	// Records returns a page of records, in no particular order, and the cursor of
	// the next page, which is empty after the last. A page may be empty before that.
	// A record that exists throughout the paging is returned once.
	Records(ctx context.Context, query RecordQuery) (page []Record, next string, err error)
}

// RecordLife is how long a [Record] is kept after its period ends.
const RecordLife = sheet.Life * time.Microsecond

// A Label says where a key's usage is recorded. The zero Label records nothing.
type Label struct {
	// Book names a set of records, such as one rule's. A key is in one book.
	Book string
	// Text is what the key is called in the book. It is the only text of a key
	// that a store keeps.
	Text string
}

// A Record is one key's usage in one period of a calendar window.
type Record struct {
	// Text is that of the key's [Label].
	Text string
	// Start and End bound the period. End is exclusive.
	Start, End time.Time
	// Used is the limit's own count, and whatever resets forgave.
	Used int64
	// Granted is the sum of the period's grants.
	Granted int64
}

// A Grant adds units to one key's current fixed window.
type Grant struct {
	Key   Key
	Limit Limit
	Units int64
	// ID makes a repeat harmless. Grants without one all count.
	ID string
	// Label and Room are as in [Charge].
	Label Label
	Room  Room
}

// A RecordQuery picks records from a book.
type RecordQuery struct {
	Book string
	// From and To pick the periods that start in [From, To). If both are zero,
	// they pick the periods that are open now.
	From, To time.Time
	// Cursor is empty, or what the query's last page returned.
	Cursor string
	// Max is about how many records a page has. Zero leaves it to the store.
	Max int
	// Text, if set, picks the records of one key. Key is that of its charges.
	Key  Key
	Text string
}

// CheckGrant returns the error that a [Bookkeeper] owes to a bad grant.
func CheckGrant(g Grant) error {
	if err := g.Limit.err(); err != nil {
		return err
	}
	switch {
	case g.Limit.spec.Kind != algo.FixedWindow:
		return invalid("a grant is only for a fixed or calendar window")
	case g.Units < 1 || g.Units > MaxUnits:
		return invalid(fmt.Sprintf("a grant must be 1 or more, and below 10^15, not %d", g.Units))
	case g.Label.Book != "" && g.Limit.spec.Calendar == 0:
		return errLabelWithoutCalendar
	}
	return nil
}

const errLabelWithoutCalendar = invalid("usage is recorded only for a calendar day, week or month")

// CheckRecordQuery returns the error that a [Bookkeeper] owes to a bad query.
func CheckRecordQuery(q RecordQuery) error {
	switch {
	case q.Book == "":
		return invalid("a query needs a book")
	case q.Max < 0:
		return invalid("a page cannot have fewer than 0 records")
	case q.To.Before(q.From):
		return invalid("a query's To cannot be before its From")
	}
	return nil
}
