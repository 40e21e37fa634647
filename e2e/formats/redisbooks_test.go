package formats

import (
	"encoding/json/v2"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

func TestRecordsAndGrantsInRedisOpen(t *testing.T) {
	const name = "../2/redis-books.json"
	ctx := t.Context()
	key, limit := mete.NewKey("monthly").With("acme"), mete.CalendarWindow(100, mete.Month)
	label := mete.Label{Book: "monthly", Text: "acme"}
	grant := mete.Grant{Key: key, Limit: limit, Units: 50, ID: "order-1", Label: label}
	december := time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
	january, february := december.AddDate(0, 1, 0), december.AddDate(0, 2, 0)
	answer := make([]mete.Decision, 1)

	if wanted(name) {
		server, c := redistest.Start(t), clockAt(december)
		store := openRedis(t, server, c)
		charges := []mete.Charge{{Key: key, Limit: limit, Cost: 30, Label: label}}
		check(t, store.Take(ctx, charges, answer))
		c.Store(&saved)
		check(t, store.Take(ctx, charges, answer))
		check(t, store.Reset(ctx, key, limit))
		check(t, store.Take(ctx, charges, answer))
		_, _, err := store.Grant(ctx, grant)
		check(t, err)
		check(t, store.Close())
		writeJSON(t, name, dump(t, server))
	}
	var keys contents
	check(t, json.Unmarshal(read(t, name), &keys))
	store := openRedis(t, keys.load(t), clockAt(opened))

	d, repeated, err := store.Grant(ctx, grant)
	if err != nil || !repeated || d.Used != 30 || d.Remaining != 120 {
		t.Errorf("the grant's repeat got %+v, %v, %v", d, repeated, err)
	}
	check(t, store.Amend(ctx, []mete.Amendment{{Key: key, Limit: limit, Change: -1, Receipt: january.UnixMicro()}}, answer))
	got, _, err := store.Records(ctx, mete.RecordQuery{Book: "monthly", From: december, To: february})
	check(t, err)
	want := []mete.Record{
		{Text: "acme", Start: december, End: january, Used: 29},
		{Text: "acme", Start: january, End: february, Used: 60, Granted: 50},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
