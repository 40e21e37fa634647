package fleetsim

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete/rules"
)

// A ledger is what a customer's accountant would keep: sums of what callers were told.
// It shares no code with the stores.
type ledger struct {
	*testing.T
	entries map[line]*entry
	due     map[crossing]bool // the events that must have come

	mu     sync.Mutex
	events map[crossing]int
}

// A line is one row of an export.
type line struct {
	rule, tenant string
	end          time.Time
}

func (l line) String() string { return fmt.Sprint(l.rule, " ", l.tenant, " until ", l.end) }

func lineNow(rule, tenant string) line {
	return line{rule: rule, tenant: tenant, end: time.Now().UTC().Truncate(day).Add(day)}
}

type figures struct{ used, granted int64 }

type entry struct {
	figures
	grantIDs map[string]bool
	// total is the plan and grants at the last charge, or 0 if either has changed since.
	total      int64
	wasReset   bool
	wasRefused bool
	// outageEstimates count as settled while they are open; see docs/reference/notify.md.
	outageEstimates int64
}

// A crossing is what has one event.
type crossing struct {
	line
	percent int
	total   int64
}

func newLedger(t *testing.T) *ledger {
	return &ledger{T: t, entries: map[line]*entry{}, due: map[crossing]bool{}, events: map[crossing]int{}}
}

func (l *ledger) entry(of line) *entry {
	if l.entries[of] == nil {
		l.entries[of] = &entry{grantIDs: map[string]bool{}}
	}
	return l.entries[of]
}

func (l *ledger) charge(to line, cost, plan int64) {
	a := l.entry(to)
	a.used += cost
	a.total = 0
	if plan != unlimited {
		a.total = plan + a.granted
	}
}

// correct takes in a settlement, which knows only the plan of its ticket.
func (l *ledger) correct(to line, change, plan int64) {
	a := l.entry(to)
	a.used += change
	if change > 0 && a.total != plan+a.granted {
		a.total = 0
	}
}

func (l *ledger) refused(of line, plan int64) {
	a := l.entry(of)
	a.wasRefused = true
	if a.total != plan+a.granted {
		a.total = 0
	}
}

func (l *ledger) reset(of line) { l.entry(of).wasReset = true }

func (l *ledger) grant(to line, id string, units int64, repeated bool) {
	a := l.entry(to)
	if repeated != a.grantIDs[id] {
		l.Errorf("%v: grant %s was taken for a repeat: %t", to, id, repeated)
	}
	if !a.grantIDs[id] {
		a.grantIDs[id] = true
		a.granted += units
		a.total = 0
	}
}

func (l *ledger) compare(export map[line]figures) {
	for of := range export {
		l.entry(of)
	}
	for of, a := range l.entries {
		if export[of] != a.figures {
			l.Errorf("%v: exported %+v, want %+v (reset: %t)", of, export[of], a.figures, a.wasReset)
		}
	}
}

func (l *ledger) hear(e rules.Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	of := line{rule: e.Rule, tenant: e.Attributes["tenant"], end: e.PeriodEnd.UTC()}
	l.events[crossing{line: of, percent: e.Threshold, total: e.Limit}]++
}

func reaches(used int64, percent int, total int64) bool { return 100*used >= int64(percent)*total }

// expectEvents is for a time when all usage is settled. After a reset the ledger cannot
// tell what the limit has counted, since leases and refunds may be from before it.
func (l *ledger) expectEvents() {
	for of, a := range l.entries {
		isCurrent := time.Now().Before(of.end)
		for _, percent := range []int{50, 80, 100} {
			if isCurrent && a.total > 0 && !a.wasReset && reaches(a.used, percent, a.total) {
				l.due[crossing{line: of, percent: percent, total: a.total}] = true
			}
		}
	}
}

// excuseEvents is for nodes that stop in an outage: what they have not announced waits
// for each key's next request.
func (l *ledger) excuseEvents() {
	for _, a := range l.entries {
		a.total = 0
	}
}

func (l *ledger) checkEvents() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.events) == 0 {
		l.Error("the workload reached no threshold")
	}
	for c := range l.due {
		if l.events[c] == 0 {
			l.Errorf("%v: no event for %d%% of %d", c.line, c.percent, c.total)
		}
	}
	for c, count := range l.events {
		a := l.entry(c.line)
		byRefusal := c.percent == 100 && a.wasRefused
		if count > 1 || !byRefusal && !reaches(a.used+a.outageEstimates, c.percent, c.total) {
			l.Errorf("%v: %d events for %d%% of %d, with %d used", c.line, count, c.percent, c.total, a.used)
		}
	}
}
