package fleetsim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const usageRules = `
attributes:
  tenant: {from: caller}
  kind: {from: caller}
  plan: {from: caller}
rules:
  - {name: calls, match: {kind: [call, both]}, lease: true, %[1]s}
  - {name: jobs, match: {kind: [job, both]}, %[1]s}
  - {name: spend, match: {kind: report}, postpaid: true, %[1]s}
`

const quota = "key: [tenant], limit: 1000/day, from: {limit: plan}, record: true, notify: [50%, 80%, 100%]"

var (
	recordedRules = []string{"calls", "jobs", "spend"}
	tenants       = []string{"acme", "bolt", "=café, \"ltd\""}
	plans         = []int64{400, 1000, 3000, unlimited}
)

const (
	unlimited = 0
	day       = 24 * time.Hour
)

// A workload is three nodes' traffic round several midnights. The nodes stop in between,
// so that a day takes no heartbeats. It tells its ledger only what callers see.
type workload struct {
	*testing.T
	backend
	random *rand.Rand
	rules  rules.Set
	ledger *ledger

	nodes   [3]member
	plans   map[string]int64 // by tenant
	tickets []openTicket
}

type member struct {
	engine *rules.Engine
	stop   func() []byte
	unsent []byte
}

type openTicket struct {
	text     string
	home     int
	degraded bool
	estimate int64
	plan     int64
	lines    []line
}

func newWorkload(t *testing.T, seed uint64, b backend) *workload {
	file, err := rulefile.Parse("rules.yaml", fmt.Appendf(nil, usageRules, quota))
	check(t, err)
	w := &workload{T: t, backend: b, random: rand.New(rand.NewPCG(seed, 16)), rules: file.Set, ledger: newLedger(t)}
	w.plans = map[string]int64{}
	for _, tenant := range tenants {
		w.plans[tenant] = pick(w.random, plans...)
	}
	return w
}

func (w *workload) play() {
	defer w.stopNodes()
	for range 3 {
		midnight := time.Now().Truncate(day).Add(day)
		time.Sleep(time.Until(midnight) - 20*time.Second)
		w.startNodes()
		w.workFor(3*time.Second, 0)
		w.calmDown()

		time.Sleep(time.Until(midnight) - 2*time.Second)
		w.workFor(4*time.Second, 1+w.random.IntN(3))
		stopsInTheOutage := w.down.Load() && w.random.IntN(2) == 0
		if stopsInTheOutage {
			w.settleAll() // a share's tickets end with its node
			w.stopNodes()
			w.ledger.excuseEvents()
			w.startNodes()
		}
		w.calmDown()
		w.ledger.compare(w.export())
		w.stopNodes()
	}
	w.ledger.checkEvents()
}

func (w *workload) startNodes() {
	for i := range w.nodes {
		n := &w.nodes[i]
		store, stop := w.join(n.unsent)
		n.stop = stop
		var err error
		n.engine, err = rules.New(w.rules, store, rules.Option(engine.WithLogger(quiet)))
		check(w.T, err)
		n.engine.OnThreshold(w.ledger.hear)
	}
}

func (w *workload) stopNodes() {
	for i := range w.nodes {
		if n := &w.nodes[i]; n.engine != nil {
			synctest.Wait()
			n.engine.Close()
			n.engine = nil
			n.unsent = n.stop()
		}
	}
}

// workFor makes calls for so long, during which an outage begins or ends about so often.
func (w *workload) workFor(length time.Duration, turns int) {
	const pause = 30 * ms // on average
	steps := int(length / pause)
	for end := time.Now().Add(length); time.Now().Before(end); {
		w.sleep(time.Duration(1+w.random.IntN(59)) * ms)
		if w.random.IntN(steps) < turns {
			w.down.Store(!w.down.Load())
		}
		w.step(w.random.IntN(len(w.nodes)), pick(w.random, tenants...))
	}
}

// sleep lets the nodes finish what they do meanwhile, so that an outage cuts no call in two.
func (w *workload) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *workload) step(node int, tenant string) {
	switch n := w.random.IntN(100); {
	case n < 20: // a burst, so that the key gets blocks
		for range 1 + w.random.IntN(25) {
			w.sleep(200 * time.Microsecond)
			w.take(node, tenant, "call", 1+w.random.Int64N(5), 0)
		}
	case n < 35:
		w.take(node, tenant, pick(w.random, "job", "both"), 1+w.random.Int64N(60), 0)
	case n < 50:
		w.take(node, tenant, "report", 1+w.random.Int64N(120), 0)
	case n < 72:
		w.take(node, tenant, pick(w.random, "job", "job", "both", "report"), 1+w.random.Int64N(60), time.Minute)
	case n < 91 && len(w.tickets) > 0:
		w.settle(w.random.IntN(len(w.tickets)), node)
	case n < 94:
		w.plans[tenant] = pick(w.random, plans...)
	case n < 99:
		w.grant(node, tenant)
	default:
		w.reset(node, tenant)
	}
}

func (w *workload) planOf(tenant string) string {
	if w.plans[tenant] == unlimited {
		return "unlimited"
	}
	return strconv.FormatInt(w.plans[tenant], 10)
}

var rulesOf = map[string][]string{"call": {"calls"}, "job": {"jobs"}, "both": {"calls", "jobs"}, "report": {"spend"}}

func (w *workload) take(node int, tenant, kind string, cost int64, hold time.Duration) {
	e := w.nodes[node].engine
	r := e.NewRequest(rules.ViaAPI)
	defer r.Release()
	r.Cost = cost
	r.Hold = hold
	r.Portable = true
	check(w.T, errors.Join(r.Set("tenant", tenant), r.Set("kind", kind), r.Set("plan", w.planOf(tenant))))
	res, err := e.Take(w.Context(), r)
	check(w.T, err)

	var lines []line
	for _, rule := range rulesOf[kind] {
		lines = append(lines, lineNow(rule, tenant))
	}
	for _, applied := range res.Limits {
		if !applied.Decision.Allowed() && !applied.Decision.Degraded {
			w.ledger.refused(lineNow(applied.Rule, tenant), w.plans[tenant])
		}
	}
	isReport := kind == "report" && hold == 0 // it counts whatever the verdict
	if !res.Allowed() && !isReport {
		return
	}
	for _, l := range lines {
		w.ledger.charge(l, cost, w.plans[tenant])
		if hold > 0 && res.Ticket.Degraded() {
			w.ledger.entry(l).outageEstimates += cost
		}
	}
	if hold > 0 {
		ticket := openTicket{text: res.Ticket.String(), home: node, estimate: cost, plan: w.plans[tenant], lines: lines}
		ticket.degraded = res.Ticket.Degraded()
		w.tickets = append(w.tickets, ticket)
	}
}

// settle ends the i-th ticket for nothing, less or more. In an outage it may stay open.
func (w *workload) settle(i, node int) {
	open := w.tickets[i]
	if open.degraded {
		node = open.home
	}
	ticket, err := w.nodes[node].engine.Ticket(open.text)
	check(w.T, err)
	cost := pick(w.random, 0, w.random.Int64N(open.estimate), open.estimate+w.random.Int64N(40))
	err = ticket.Settle(w.Context(), rules.Usage{Cost: &cost})
	if errors.Is(err, mete.ErrInvalid) || errors.Is(err, rules.ErrNoTicket) {
		w.Fatalf("a good ticket got: %v", err)
	}
	if err != nil {
		return
	}
	w.tickets = slices.Delete(w.tickets, i, i+1)
	for _, l := range open.lines {
		if cost > open.estimate { // an overrun is charged now
			l = lineNow(l.rule, l.tenant)
		}
		w.ledger.correct(l, cost-open.estimate, open.plan)
	}
}

func (w *workload) settleAll() {
	for i := range slices.Backward(w.tickets) {
		w.settle(i, w.random.IntN(len(w.nodes)))
	}
}

func (w *workload) grant(node int, tenant string) {
	rule := pick(w.random, recordedRules...)
	id := strconv.Itoa(w.random.IntN(2)) // so that some are repeats
	units := 1 + w.random.Int64N(500)
	answer, err := w.nodes[node].engine.Grant(w.Context(), rule, map[string]string{"tenant": tenant}, units, id)
	switch {
	case errors.Is(err, mete.ErrInvalid):
		w.Fatal(err)
	case err != nil:
	case w.down.Load():
		w.Error("a grant was made in an outage")
	default:
		w.ledger.grant(lineNow(rule, tenant), id, units, answer.Repeated)
	}
}

func (w *workload) reset(node int, tenant string) {
	rule := pick(w.random, recordedRules...)
	_, err := w.nodes[node].engine.Reset(w.Context(), rule, map[string]string{"tenant": tenant})
	if errors.Is(err, mete.ErrInvalid) {
		w.Fatal(err)
	}
	if err == nil {
		w.ledger.reset(lineNow(rule, tenant))
	}
}

// calmDown ends any outage and every ticket, and waits for leases and events.
func (w *workload) calmDown() {
	w.down.Store(false)
	w.sleep(2 * time.Second)
	w.settleAll()
	if len(w.tickets) > 0 {
		w.Fatalf("%d tickets cannot be settled", len(w.tickets))
	}
	w.sleep(8 * time.Second)
	w.ledger.expectEvents()
}

// export returns every record, in small pages from any node.
func (w *workload) export() map[line]figures {
	all := map[line]figures{}
	for _, rule := range recordedRules {
		query := rules.RecordQuery{Rule: rule, Period: time.Now().UTC().Format("2006-01"), Max: 2}
		for more := true; more; {
			page, next, err := pick(w.random, w.nodes[:]...).engine.Records(w.Context(), query)
			check(w.T, err)
			for _, record := range page {
				l := line{rule: rule, tenant: record.Key[0].Value, end: record.End.UTC()}
				if _, twice := all[l]; twice || record.End.Sub(record.Start) != day {
					w.Errorf("%v is repeated, or starts at %v", l, record.Start)
				}
				all[l] = figures{used: record.Used, granted: record.Granted}
			}
			query.Cursor = next
			more = next != ""
		}
	}
	return all
}
