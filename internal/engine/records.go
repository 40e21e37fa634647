package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine/keytext"
	"github.com/mete/mete/internal/engine/policy"
)

// A RecordQuery picks from one rule's records.
type RecordQuery struct {
	Rule string
	// Attributes name one key, as for [Engine.Key]. With none, all keys are picked.
	Attributes map[string]string
	// Period picks those that start in a month, "2027-01", or on a day, "2027-01-15".
	// Left empty, it picks the current ones.
	Period string
	// Cursor is empty, or what the last page returned.
	Cursor string
	// Max is about how many records a page has. Zero leaves it to the store.
	Max int
}

// A Record is one key's usage in one period.
type Record struct {
	// Key has the real values, in the rule's order.
	Key []KeyPart
	// Start and End are in the rule's zone. End is exclusive.
	Start, End    time.Time
	Used, Granted int64
}

// Records returns a page of a rule's records, and the cursor of the next, which is empty
// after the last.
func (e *Engine) Records(ctx context.Context, q RecordQuery) (page []Record, next string, err error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	rule, err := r.ruleNamed(q.Rule)
	if err != nil {
		return nil, "", err
	}
	query := mete.RecordQuery{Book: rule.Name, Cursor: q.Cursor, Max: q.Max}
	query.From, query.To, err = periodsOf(rule, q.Period)
	if err != nil {
		return nil, "", err
	}
	namesKey := len(q.Attributes) > 0 || len(rule.Key) == 0
	if namesKey {
		return r.recordsOfKey(ctx, &q, query)
	}
	return r.readRecords(ctx, rule, query)
}

// recordsOfKey falls back on the limit's own count, so it can tell the current usage of
// a key that has no record.
func (r *Request) recordsOfKey(ctx context.Context, q *RecordQuery, query mete.RecordQuery) ([]Record, string, error) {
	named, err := r.entryOf(ctx, q.Rule, q.Attributes)
	if err != nil {
		return nil, "", err
	}
	rule := named.rule
	isCurrent := q.Period == "" && q.Cursor == ""
	hasLabel := named.Label.Book != ""
	switch {
	case !hasLabel && isCurrent:
		return r.currentRecord(ctx, named, q.Attributes)
	case !hasLabel && rule.Record:
		return nil, "", errNoLabel
	}
	query.Key = named.Key
	query.Text = named.Label.Text
	page, next, err := r.readRecords(ctx, rule, query)
	if err == nil && isCurrent && len(page) == 0 && next == "" {
		return r.currentRecord(ctx, named, q.Attributes)
	}
	return page, next, err
}

const errNoLabel = policy.Invalid("a record is found by its key's real values, and not by a digest or an address")

// Periods returns all the records of one key, the latest first. The attributes name it,
// as for [Engine.Key].
func (e *Engine) Periods(ctx context.Context, rule string, attributes map[string]string) ([]Record, error) {
	r := e.NewRequest(policy.ViaAPI)
	defer r.Release()
	named, err := r.entryOf(ctx, rule, attributes)
	if err != nil {
		return nil, err
	}
	if named.rule.Record && named.Label.Book == "" {
		return nil, errNoLabel
	}
	query := mete.RecordQuery{Book: rule, Key: named.Key, Text: named.Label.Text}
	query.From = r.now.AddDate(-2, 0, 0) // no record is kept so long
	query.To = r.now.AddDate(0, 0, 1)
	var all []Record
	for {
		page, next, err := r.readRecords(ctx, named.rule, query)
		if err != nil {
			return nil, err
		}
		all = append(all, page...)
		if next == "" {
			break
		}
		query.Cursor = next
	}
	slices.SortFunc(all, func(a, b Record) int { return b.Start.Compare(a.Start) })
	return all, nil
}

func (r *Request) readRecords(ctx context.Context, rule *policy.Rule, query mete.RecordQuery) ([]Record, string, error) {
	if !rule.Record {
		return nil, "", notRecorded(rule)
	}
	found, next, err := r.engine.stores.Records(ctx, query)
	if err != nil {
		return nil, "", fmt.Errorf("reading the records of rule %q: %w", rule.Name, err)
	}
	zone := rule.Boundless.Timezone()
	page := make([]Record, len(found))
	for i, f := range found {
		page[i] = Record{
			Key:     r.nameValues(rule, keytext.Split(f.Text)),
			Start:   f.Start.In(zone),
			End:     f.End.In(zone),
			Used:    f.Used,
			Granted: f.Granted,
		}
	}
	return page, next, nil
}

func notRecorded(rule *policy.Rule) error {
	const format = "rule %q does not record usage, so it can tell only one key's current usage; set record: true"
	return policy.Invalidf(format, rule.Name)
}

// nameValues loses nothing of a key that was recorded when the rule's had another
// length: the values that are left over join the last.
func (r *Request) nameValues(rule *policy.Rule, values []string) []KeyPart {
	parts := make([]KeyPart, len(rule.Key))
	for i, attr := range rule.Key {
		parts[i].Name = r.policy.Attributes[attr].Name
		switch {
		case i >= len(values):
		case i == len(parts)-1:
			parts[i].Value = strings.Join(values[i:], " ")
		default:
			parts[i].Value = values[i]
		}
	}
	return parts
}

// currentRecord returns the only page of a key's usage now. Its period is zero unless
// the limit is a fixed window.
func (r *Request) currentRecord(ctx context.Context, e *entry, attributes map[string]string) ([]Record, string, error) {
	if e.unlimited && !e.rule.Record {
		return nil, "", policy.Invalidf("rule %q does not count an unlimited plan without record: true", e.rule.Name)
	}
	e.Label = mete.Label{}
	if err := r.bill.read(ctx); err != nil {
		return nil, "", err
	}
	e = &r.bill.entries[0] // a tally may have moved it
	record := Record{Key: r.nameValues(e.rule, nil), Used: e.Decision.Used, Granted: e.Decision.Granted}
	for i := range record.Key {
		record.Key[i].Value = attributes[record.Key[i].Name]
	}
	if e.Limit.Algorithm() == mete.AlgFixedWindow {
		record.Start, record.End = windowAt(&e.Limit, r.now)
	}
	return []Record{record}, "", nil
}
