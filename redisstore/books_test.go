package redisstore_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
)

const oneDay = 24 * time.Hour

// accounts is one book of daily usage, in Redis itself. Its clock starts at a noon.
type accounts struct {
	*testing.T
	mete.Bookkeeper
	clock *dial
	limit mete.Limit
}

func accountsAt(t *testing.T, url string) accounts {
	a := accounts{T: t, clock: new(dial), limit: mete.CalendarWindow(100, mete.Day)}
	a.goToDay(0)
	a.Bookkeeper = storeAt(t, url, a.clock.option()).WithoutHeartbeat().Remote().(mete.Bookkeeper)
	return a
}

func (a accounts) goToDay(day int) { a.clock.set(oneDay/2 + time.Duration(day)*oneDay) }

func keyOf(tenant string) mete.Key     { return mete.NewKey("daily").With(tenant) }
func labelOf(tenant string) mete.Label { return mete.Label{Book: "daily", Text: tenant} }

func (a accounts) charge(tenant string, cost int64, label mete.Label) mete.Decision {
	a.Helper()
	var d [1]mete.Decision
	a.check(a.Take(a.Context(), []mete.Charge{{Key: keyOf(tenant), Limit: a.limit, Cost: cost, Label: label}}, d[:]))
	return d[0]
}

func (a accounts) use(tenant string, cost int64) mete.Decision {
	a.Helper()
	return a.charge(tenant, cost, labelOf(tenant))
}

func (a accounts) correct(tenant string, change, receipt int64, label mete.Label) {
	a.Helper()
	amendment := mete.Amendment{Key: keyOf(tenant), Limit: a.limit, Change: change, Receipt: receipt, Label: label}
	a.check(a.Amend(a.Context(), []mete.Amendment{amendment}, make([]mete.Decision, 1)))
}

func (a accounts) grant(tenant string, units int64, id string) (mete.Decision, bool, error) {
	return a.Grant(a.Context(), mete.Grant{Key: keyOf(tenant), Limit: a.limit, Units: units, ID: id, Label: labelOf(tenant)})
}

func (a accounts) check(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

// expectDay compares a day's records, each as "text used+granted", read in pages of seven.
func (a accounts) expectDay(day int, want ...string) {
	a.Helper()
	start := dialStart.AddDate(0, 0, day)
	q := mete.RecordQuery{Book: "daily", From: start, To: start.Add(oneDay), Max: 7}
	var got []string
	for more := true; more; more = q.Cursor != "" {
		page, next, err := a.Records(a.Context(), q)
		a.check(err)
		for _, r := range page {
			got = append(got, fmt.Sprintf("%s %d+%d", r.Text, r.Used, r.Granted))
		}
		q.Cursor = next
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		a.Errorf("day %d has %q, want %q", day, got, want)
	}
}

// keepBooks uses every command that records and grants need.
func (a accounts) keepBooks() {
	first := a.use("acme", 30)
	a.check(a.Reset(a.Context(), keyOf("acme"), a.limit))
	a.use("acme", 5)
	_, _, err := a.grant("acme", 50, "order")
	a.check(err)
	a.use("zeta", 7)
	a.expectDay(0, "acme 35+50", "zeta 7+0")

	a.goToDay(1)
	a.correct("acme", -1, first.Receipt, mete.Label{}) // in its state
	a.charge("acme", 9, mete.Label{})                  // with recording off
	a.correct("acme", -2, first.Receipt, mete.Label{}) // in its history
	a.correct("zeta", 3, first.Receipt, mete.Label{})  // more is charged now
	a.correct("late", 4, first.Receipt, labelOf("late"))
	a.expectDay(0, "acme 32+50", "late 4+0", "zeta 7+0")
	a.expectDay(1, "zeta 3+0")

	a.goToDay(403)
	a.use("acme", 1)
	a.expectDay(0)
}

func TestBooksAreKeptInEveryTopology(t *testing.T) {
	t.Parallel()
	t.Run("Sentinel", func(t *testing.T) { accountsAt(t, redistest.StartSentinel(t).URL).keepBooks() })
	t.Run("Cluster", func(t *testing.T) { accountsAt(t, redistest.StartCluster(t).URL).keepBooks() })
}

func TestRecordsLastAndOldOnesLeaveNoText(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := accountsAt(t, server.URL)
	a.use("acme", 1)
	a.use("acme", 1)
	keys := server.Client().Keys(t.Context(), "mete:1:"+indexOn(t, server)[7:12]+"*").Val()
	for _, key := range keys {
		ttl := server.Client().PTTL(t.Context(), key).Val()
		if ttl < mete.RecordLife+oneDay/3 || ttl > mete.RecordLife+33*oneDay {
			t.Errorf("%s lasts %v", key, ttl)
		}
	}

	a.goToDay(400)
	a.use("acme", 1)
	a.expectDay(0, "acme 2+0")
	a.goToDay(401)
	a.use("acme", 1)
	if listed := server.Client().ZCard(t.Context(), indexOn(t, server)).Val(); listed != 2 {
		t.Errorf("%d periods are listed, want 2", listed)
	}
}

func indexOn(t *testing.T, server *redistest.Server) string {
	t.Helper()
	indexes := server.Client().Keys(t.Context(), "*}days").Val()
	if len(indexes) != 1 {
		t.Fatalf("the indexes are %q", indexes)
	}
	return indexes[0]
}

func TestOnlyAPeriodsFirstChargeWritesToTheBooks(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := accountsAt(t, server.URL)
	a.use("acme", 1)
	server.Do("CONFIG", "RESETSTAT")
	a.use("acme", 1)
	stats := server.Client().Info(t.Context(), "commandstats").Val()
	if strings.Contains(stats, "cmdstat_z") || !strings.Contains(stats, "cmdstat_evalsha:calls=1,") {
		t.Error(stats)
	}
}

func TestPagesHaveEachRecordOnce(t *testing.T) {
	t.Parallel()
	a := accountsAt(t, redistest.Start(t).URL)
	var want []string
	for i := range 600 { // enough to share hash tags
		tenant := fmt.Sprintf("%03d", i)
		a.use(tenant, 1)
		want = append(want, tenant+" 1+0")
	}
	a.goToDay(1)
	for i := range 300 {
		a.use(fmt.Sprintf("%03d", i), 2)
	}
	a.expectDay(0, want...)
}

func TestFullRedisRefusesNoRequestForWantOfARecord(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := accountsAt(t, server.URL)
	a.charge("acme", 1, mete.Label{})
	a.use("zeta", 1)
	fill(server)
	if d := a.use("acme", 2); !d.Allowed() || !d.Unrecorded {
		t.Errorf("with no record, got %+v", d)
	}
	if d := a.use("zeta", 2); !d.Allowed() || d.Unrecorded {
		t.Errorf("with a record, got %+v", d)
	}
	a.expectDay(0, "zeta 3+0")

	server.Do("CONFIG", "SET", "maxmemory", 0)
	a.use("acme", 4)
	a.expectDay(0, "acme 7+0", "zeta 3+0")
}

func TestGrantWhoseReplyIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	proxy := redistest.StartProxy(t, redistest.Start(t).Addr)
	a := accountsAt(t, "redis://"+proxy.Addr)
	a.use("acme", 1)
	proxy.DropReply()
	if _, _, err := a.grant("acme", 50, "order"); err == nil {
		t.Fatal("the reply was not lost")
	}
	d, repeated, err := a.grant("acme", 50, "order")
	if err != nil || !repeated || d.Granted != 50 || d.Remaining != 149 {
		t.Errorf("got %+v, %v, %v", d, repeated, err)
	}
}

func TestOverwrittenBooksFailNoCharge(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a := accountsAt(t, server.URL)
	first := a.use("acme", 1)
	server.Do("SET", indexOn(t, server), "garbage")
	server.Do("SET", server.Client().Keys(t.Context(), "*:h").Val()[0], "garbage")
	a.goToDay(1)
	a.correct("acme", -1, first.Receipt-oneDay.Microseconds(), mete.Label{})
	a.use("acme", 2)
	a.expectDay(1, "acme 2+0")
}

func FuzzCursor(f *testing.F) {
	for _, seed := range []string{"", "AAA", "__8", "!", strings.Repeat("A", 43)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once, err := redisstore.RewriteCursor(text)
		if err != nil {
			if !errors.Is(err, mete.ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		if twice, err := redisstore.RewriteCursor(once); twice != once || err != nil {
			t.Fatalf("%q became %q, %v", once, twice, err)
		}
	})
}
