package redisstore

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
)

// Records are read with plain commands, beside the lanes, in steps so short that no
// decision waits long behind one. A step reads some listings from the indexes,
// then their states, and then the histories of those whose state has moved on.

const (
	usualPage = 1000
	// stepListings is the most that one step asks of an index, and about what it gets in all.
	// A decision waits behind a whole step, so a larger one exports faster and raises their p99.
	stepListings = 64
	// stepIndexes is the most that one step reads, when they are nearly empty.
	stepIndexes = 256

	// The indexes are numbered through the tags of months, weeks and days.
	indexes = 3 * tags
)

// reader goes through the records of one query.
type reader struct {
	store *remote
	query mete.RecordQuery
	book  string // its digest
	now   time.Time
	place cursor
	width int // how many indexes the next step reads
}

// cursor is a place in a book.
type cursor struct {
	index int
	from  string // a bound on its listings, or "" for all
}

// row is a listing, and the name of its state.
type row struct {
	listing
	tag   int
	state string
}

// Records implements [mete.Bookkeeper].
func (s *remote) Records(ctx context.Context, q mete.RecordQuery) (page []mete.Record, next string, err error) {
	if err := mete.CheckRecordQuery(q); err != nil {
		return nil, "", err
	}
	place, err := parseCursor(q.Cursor)
	if err != nil {
		return nil, "", err
	}
	if s.closed.Err() != nil {
		return nil, "", wrap(errClosed)
	}
	r := reader{store: s, query: q, book: bookDigest(q.Book), now: s.decidingTime(), place: place, width: 1}
	size := cmp.Or(q.Max, usualPage)
	for len(page) < size && r.place.index < indexes {
		page, err = r.step(ctx, page, min(size-len(page), stepListings))
		if err != nil {
			return nil, "", wrap(err)
		}
	}
	return page, r.place.String(), nil
}

// decidingTime returns the time by the clock that decisions use, as far as it is known.
func (s *remote) decidingTime() time.Time {
	inRedis := s.lanes.of(0).clock.at(time.Now())
	if s.clock != nil || inRedis == noTime {
		return s.now()
	}
	return time.UnixMicro(inRedis)
}

// step adds at most so many records to the page.
func (r *reader) step(ctx context.Context, page []mete.Record, most int) ([]mete.Record, error) {
	ctx, cancel := context.WithTimeout(ctx, r.store.timeout)
	defer cancel()
	rows, err := r.list(ctx, most)
	if err != nil {
		return nil, err
	}
	found, err := r.store.figuresOf(ctx, rows)
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		f := found[i]
		if f.end == 0 {
			continue
		}
		page = append(page, mete.Record{
			Text: row.text(), Start: time.UnixMicro(row.start()).UTC(), End: time.UnixMicro(row.end()).UTC(),
			Used: f.used, Granted: f.granted,
		})
	}
	return page, nil
}

// list returns at most so many of the next listings that the query wants, and moves on.
func (r *reader) list(ctx context.Context, most int) ([]row, error) {
	numbers := r.nextIndexes()
	pipe := r.store.client.Pipeline()
	replies := make([]*redis.StringSliceCmd, len(numbers))
	for i, number := range numbers {
		replies[i] = pipe.ZRangeArgs(ctx, r.rangeOf(number, most))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}

	var rows []row
	seen := 0
	for i, number := range numbers {
		stem := string(r.store.appendStem(nil, number%tags))
		for _, member := range replies[i].Val() {
			if len(member) < listingBytes {
				return nil, fmt.Errorf("the index %s has a member that mete did not write", r.nameOf(number))
			}
			l := listing(member)
			if r.wants(l) {
				rows = append(rows, row{listing: l, tag: number % tags, state: stem + l.digest()})
			}
			seen++
			if seen == most {
				r.place = cursor{index: number, from: l.successor()}
				r.width = max(i, 1)
				return rows, nil
			}
		}
	}
	r.place = cursor{index: indexes}
	if len(numbers) > 0 {
		r.place.index = numbers[len(numbers)-1] + 1
	}
	if seen < most/2 {
		r.width = min(2*r.width, stepIndexes)
	}
	return rows, nil
}

// nextIndexes returns the numbers of those that the next step reads.
func (r *reader) nextIndexes() []int {
	var numbers []int
	for n := r.place.index; n < indexes && len(numbers) < r.width; n++ {
		if r.query.Text == "" || n%tags == tagOf(r.query.Key) {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func calendarOf(index int) mete.Calendar { return mete.Month - mete.Calendar(index/tags) }

func (r *reader) nameOf(index int) string {
	return string(r.store.appendStem(nil, index%tags)) + indexSuffixes[calendarOf(index)]
}

func (r *reader) wantsOpen() bool { return r.query.From.IsZero() && r.query.To.IsZero() }

// rangeOf returns the part of an index that is still to be read.
func (r *reader) rangeOf(index, most int) redis.ZRangeArgs {
	from, to := r.query.From, r.query.To
	if r.wantsOpen() {
		from, to = r.now.Add(-longest(calendarOf(index))), r.now.Add(time.Microsecond)
	}
	first := startBound(from)
	if index == r.place.index {
		first = max(first, r.place.from)
	}
	return redis.ZRangeArgs{
		Key: r.nameOf(index), ByLex: true, Count: int64(most),
		Start: "[" + r.book + first, Stop: "(" + r.book + startBound(to),
	}
}

func (r *reader) wants(l listing) bool {
	if r.query.Text != "" && l.text() != r.query.Text {
		return false
	}
	endsAfter := r.now
	if !r.wantsOpen() {
		endsAfter = r.now.Add(-mete.RecordLife)
	}
	return l.end() > endsAfter.UnixMicro()
}

// figuresOf returns each row's figures, which are empty if its charge was undone. They only
// ever move from a state to its history, so reading in that order misses none.
func (s *remote) figuresOf(ctx context.Context, rows []row) ([]figures, error) {
	states, err := s.statesOf(ctx, rows)
	if err != nil {
		return nil, err
	}
	found := make([]figures, len(rows))
	filed := make([]*redis.StringSliceCmd, len(rows))
	pipe := s.client.Pipeline()
	for i, row := range rows {
		value, _ := states[i].(string)
		f, recorded := readState(value)
		if recorded && f.end == row.end() {
			found[i] = f
			continue
		}
		end := strconv.FormatInt(row.end(), 10)
		filed[i] = pipe.ZRangeByScore(ctx, row.state+historySuffix, &redis.ZRangeBy{Min: end, Max: end})
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for i, reply := range filed {
		if reply == nil || len(reply.Val()) == 0 {
			continue
		}
		f, sound := readFiled(reply.Val()[0])
		if !sound {
			return nil, fmt.Errorf("the history %s has a member that mete did not write", rows[i].state+historySuffix)
		}
		found[i] = f
	}
	return found, nil
}

// statesOf returns the value of each row's state, or nil. It reads one tag's at a time.
func (s *remote) statesOf(ctx context.Context, rows []row) ([]any, error) {
	pipe := s.client.Pipeline()
	var replies []*redis.SliceCmd
	var names []string
	for i, row := range rows {
		names = append(names, row.state)
		lastOfTag := i == len(rows)-1 || rows[i+1].tag != row.tag
		if lastOfTag {
			replies = append(replies, pipe.MGet(ctx, names...))
			names = names[:0]
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	values := make([]any, 0, len(rows))
	for _, reply := range replies {
		values = append(values, reply.Val()...)
	}
	if len(values) != len(rows) {
		return nil, fmt.Errorf("asked for %d states, and got %d", len(rows), len(values))
	}
	return values, nil
}

// String returns the cursor as a query has it, which is empty at the end.
func (c cursor) String() string {
	if c.index >= indexes {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(append(appendShort(nil, c.index), c.from...))
}

var errCursor = fmt.Errorf("%w: the cursor is not one that this store gave", mete.ErrInvalid)

func parseCursor(text string) (cursor, error) {
	if text == "" {
		return cursor{}, nil
	}
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) != 2 && len(b) != 2+listingBytes-startAt {
		return cursor{}, errCursor
	}
	c := cursor{index: int(binary.LittleEndian.Uint16(b)), from: string(b[2:])}
	if c.index >= indexes {
		return cursor{}, errCursor
	}
	return c, nil
}
