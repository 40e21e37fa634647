package fleetsim

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/observe/loss"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// TestBooksBalance checks that what the store holds, 2 s after it answers again,
// agrees with what callers were told; see docs/architecture.md. Repeat a failure
// with -run 'Books/seed=N$' -count 20.
func TestBooksBalance(t *testing.T) {
	const renewedThenSettledElsewhere = 2891 // too rare for a short run to draw
	all := []uint64{renewedThenSettledElsewhere}
	for seed := range *seeds {
		if seed != renewedThenSettledElsewhere {
			all = append(all, seed)
		}
	}
	for _, seed := range all {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(f *fleet) {
				f.seed = seed
				(&audit{fleet: f, random: rand.New(rand.NewPCG(seed, math.MaxUint64))}).play()
			})
		})
	}
}

const auditRules = `
attributes:
  team: {from: caller}
  job: {from: caller}
rules:
  - {name: budget, key: [team], limit: %d/%s, postpaid: %t, on_failure: %s}
  - {name: slots, key: [job], algorithm: concurrency, limit: %d, cost: 1, on_failure: %s}
`

// audit is the life of a fleet that runs a calendar quota beside a limit on slots.
type audit struct {
	*fleet
	random   *rand.Rand // the main goroutine's
	rules    rules.Set
	postpaid bool
	callers  sync.WaitGroup
	healed   chan struct{}

	mu           sync.Mutex
	servers      []*server // nil while one restarts
	units, slots span      // what the store should hold, by what callers were told
}

// server is a node with its engine.
type server struct {
	*node
	engine *rules.Engine
	calls  sync.WaitGroup
}

// A span is an amount that is known only within bounds.
type span struct{ least, most int64 }

func exactly(n int64) span { return span{n, n} }

func (a *audit) note(book *span, more span) {
	a.mu.Lock()
	defer a.mu.Unlock()
	book.least += more.least
	book.most += more.most
}

func (a *audit) play() {
	a.writeRules()
	a.delay = pick(a.random, 0, ms, 15*ms)
	a.healed = make(chan struct{})
	for range 1 + a.random.IntN(3) {
		a.servers = append(a.servers, a.start(nil))
	}
	for range 40 {
		c := &caller{audit: a, random: rand.New(rand.NewPCG(a.seed, a.random.Uint64()))}
		a.callers.Go(c.play)
	}
	calm := a.seed%10 == 0
	for a.now() < busyFor+time.Second {
		a.at(a.now() + time.Duration(a.random.Int64N(int64(time.Second))))
		if !calm {
			a.disturb()
		}
	}
	a.set(healthy)
	for _, n := range a.nodes {
		n.link.pause(0)
	}
	a.at(a.now() + 2*time.Second)
	close(a.healed)
	a.callers.Wait()
	a.balance(calm)
}

func (a *audit) writeRules() {
	policy := func() string { return pick(a.random, "local", "local", "refuse", "allow") }
	a.postpaid = a.random.IntN(3) == 0
	text := fmt.Sprintf(auditRules, pick(a.random, 1500, 1_000_000), pick(a.random, "day", "month"),
		a.postpaid, policy(), pick(a.random, 3, 100), policy())
	file, err := rulefile.Parse("rules.yaml", []byte(text))
	if err != nil {
		a.Fatal(err)
	}
	a.rules = file.Set
}

// start runs a new server, which takes on what the last one could not send.
func (a *audit) start(unsent []byte) *server {
	n := a.join(1)[0]
	engine, err := rules.New(a.rules, n.Node)
	if err != nil {
		a.Fatal(err)
	}
	if err := n.failover.RestoreUnsent(bytes.NewReader(unsent)); err != nil {
		a.Fatal(err)
	}
	return &server{node: n, engine: engine}
}

func (a *audit) disturb() {
	i := a.random.IntN(len(a.servers))
	to := fault(a.random.IntN(int(faults)))
	switch a.random.IntN(7) {
	case 0, 1:
		a.set(to)
	case 2:
		a.servers[i].link.set(to)
	case 3:
		length := pick(a.random, 400*ms, 1500*ms)
		for _, s := range a.servers {
			s.link.pause(length)
		}
	case 4:
		a.restart(i)
	default:
		a.set(healthy)
	}
}

// restart stops a server as SIGTERM does, with a state file or without.
func (a *audit) restart(i int) {
	a.mu.Lock()
	old := a.servers[i]
	a.servers[i] = nil
	a.mu.Unlock()
	old.calls.Wait()

	// Saving waits on a mutex for any write-back, which would stop simulated time.
	for synctest.Wait(); old.link.amending.Load() > 0; synctest.Wait() {
		time.Sleep(10 * ms)
	}
	var unsent bytes.Buffer
	hasStateFile := a.random.IntN(3) > 0
	if hasStateFile {
		if err := old.failover.SaveUnsent(&unsent); err != nil {
			a.Fatal(err)
		}
	}
	old.close()

	next := a.start(unsent.Bytes())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.servers[i] = next
}

// call runs f on a server, unless that is restarting.
func (a *audit) call(i int, f func(*rules.Engine)) {
	a.mu.Lock()
	s := a.servers[i%len(a.servers)]
	if s == nil {
		a.mu.Unlock()
		return
	}
	s.calls.Add(1)
	a.mu.Unlock()
	defer s.calls.Done()
	f(s.engine)
}

// held returns what the store has counted under a rule.
func (a *audit) held(rule int, attribute string) int64 {
	r := a.rules.Rules[rule]
	key, err := a.servers[0].engine.Key(r.Name, map[string]string{attribute: "acme"})
	if err != nil {
		a.Fatal(err)
	}
	roomy := r.Limit.WithCount(1_000_000) // so that debt shows
	return roomy.Count() - a.remote.Left(a.T, mete.Charge{Key: key, Limit: roomy})
}

func (a *audit) balance(calm bool) {
	a.at(a.now() + time.Second) // what the last calls left in a ledger
	var lost [len(loss.Causes)]int64
	var unheard int64
	for _, n := range a.nodes {
		unheard += n.link.unheard.Load()
		var all uint64
		for _, cause := range loss.Causes {
			lost[cause] += int64(n.failover.Lost.Units(cause))
			all += n.failover.Lost.Units(cause)
		}
		if all > 0 && n.log.count("(units: ") == 0 {
			a.Errorf("a node lost %d units, and logged nothing", all)
		}
	}
	if calm && (lost != [len(lost)]int64{} || a.units.least != a.units.most) {
		a.Errorf("with no fault, lost %v of %+v units", lost, a.units)
	}

	units := span{
		least: a.units.least - lost[loss.Unconfirmed] - lost[loss.Unrecorded] - lost[loss.NotWrittenBack],
		most:  a.units.most + lost[loss.NotRefunded] + unheard,
	}
	if held := a.held(0, "team"); held < units.least || held > units.most {
		a.Errorf("the store has %d units, want %+v: told %+v, lost %v, unheard %d", held, units, a.units, lost, unheard)
	}
	slots := span{least: a.slots.least, most: a.slots.most + lost[loss.NotRefunded]}
	if held := a.held(1, "job"); held < slots.least || held > slots.most {
		a.Errorf("the store has %d slots held, want %+v", held, slots)
	}
}
