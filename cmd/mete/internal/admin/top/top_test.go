package top

import (
	"context"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

type rig struct {
	*Tracker
	testing.TB
}

// refusing returns rules that refuse every user, and so keep no usage.
func refusing(names ...string) rules.Set {
	set := rules.Set{Attributes: []rules.Attribute{{Name: "user", From: rules.FromHeader, Field: "User", Show: true}}}
	for _, name := range names {
		set.Rules = append(set.Rules,
			rules.Rule{Name: name, Key: []string{"user"}, Limit: mete.TokenBucket(0, time.Hour)})
	}
	return set
}

func newRig(t testing.TB, set rules.Set) rig {
	store, _ := mete.NewMemory()
	engine, err := rules.New(set, store)
	if err != nil {
		t.Fatal(err)
	}
	return rig{New(engine), t}
}

func (r rig) take(user string, peek bool) {
	req := r.engine.NewRequest(rules.ViaAPI)
	defer req.Release()
	(*core.Request)(req).Offer("user", user)
	req.Peek = peek
	if _, err := r.engine.Take(context.Background(), req); err != nil {
		r.Error(err)
	}
}

func (r rig) load(set rules.Set) {
	if err := r.engine.SetRules(set); err != nil {
		r.Error(err)
	}
}

func (r rig) shows(want string) {
	r.Helper()
	var got []string
	for _, rule := range r.Report(Query{Keys: 10}).Rules {
		got = append(got, rule.Rule+":")
		if rule.Shadow {
			got = append(got, "shadow")
		}
		for _, key := range rule.Keys {
			got = append(got, key.Attributes["user"]+"="+strconv.FormatUint(key.Refused, 10))
		}
	}
	if strings.Join(got, " ") != want {
		r.Errorf("the report is %q, want %q", got, want)
	}
}

func TestOnlyRecentRefusalsShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, refusing("a"))
		r.take("peeker", true)
		r.shows("")
		r.take("ann", false)
		r.take("bob", false)
		time.Sleep(61 * time.Second)
		r.take("bob", false)
		r.shows("a: bob=2 ann=1")
		key, _ := r.engine.Key("a", map[string]string{"user": "bob"})
		r.Forget("a", key)
		r.shows("a: ann=1")
		r.take("bob", false)
		time.Sleep(time.Minute)
		r.shows("a: bob=1")
		time.Sleep(time.Minute)
		r.shows("")
	})
}

func TestReloadsKeepWhatStillHolds(t *testing.T) {
	r := newRig(t, refusing("a", "b"))
	r.take("ann", false)
	set := refusing("c", "b")
	set.Rules[0].Shadow = true
	r.load(set)
	r.take("ann", false)
	r.shows("c: shadow ann=1 b: ann=2")
	r.load(refusing("c", "b", "a"))
	r.shows("b: ann=2")
	set = refusing("b")
	set.Attributes[0].Show = false
	r.load(set)
	r.shows("")
}

func TestCountsAreWithinTheBound(t *testing.T) {
	const calls = 100_000
	r, random, exact := newRig(t, refusing("a")), rand.New(rand.NewPCG(1, 2)), map[string]uint64{}
	zipf := rand.NewZipf(random, 1.1, 1, 1e6)
	for i := range calls {
		user := strconv.FormatUint(zipf.Uint64(), 10) + "/" + strconv.Itoa(3*i/calls) // the heavy keys change twice
		exact[user]++
		r.take(user, false)
	}
	counted := map[string]uint64{}
	for _, key := range r.Report(Query{Keys: MaxKeys}).Rules[0].Keys {
		counted[key.Attributes["user"]] = key.Refused
	}
	for user, n := range exact {
		if got := counted[user]; got > n || n-got > calls/MaxKeys {
			t.Errorf("%s was refused %d times, and counted %d", user, n, got)
		}
	}
}

func TestConcurrentUseLosesNoRefusal(t *testing.T) {
	r := newRig(t, refusing("a"))
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 100 {
				r.take("ann", false)
				r.load(refusing("a"))
				r.Report(Query{Keys: 1})
			}
		})
	}
	wg.Wait()
	r.shows("a: ann=400")
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // pools take two
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestLongValuesAreNotKept(t *testing.T) {
	r := newRig(t, refusing("a"))
	before := liveBytes()
	for i := range MaxKeys {
		long := strconv.Itoa(i) + strings.Repeat("x", 256<<10)
		r.take(long[:len(long)>>(i%2*12)], false) // every other one is a short slice of it
	}
	if grown := liveBytes() - before; grown > 200<<10 || len(r.Report(Query{Keys: MaxKeys}).Rules[0].Keys) != MaxKeys {
		t.Errorf("the heap grew by %.0f bytes", grown)
	}
}

// BenchmarkRefusal decides with and without a tracker, for one key and for a new
// key each time.
func BenchmarkRefusal(b *testing.B) {
	for _, name := range []string{"one/bare", "one/top", "new/bare", "new/top"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, refusing("a"))
			if strings.HasSuffix(name, "bare") {
				r.engine = newBare(b)
			}
			before, step, i := liveBytes(), strings.Count(name, "new"), 1000
			for b.Loop() {
				i += step
				r.take(strconv.Itoa(i), false)
			}
			b.ReportMetric(liveBytes()-before, "live-B")
			runtime.KeepAlive(r)
		})
	}
}

// newBare has an observer too, since any observer makes the engine time requests.
func newBare(b *testing.B) *rules.Engine {
	store, _ := mete.NewMemory()
	engine, err := rules.New(refusing("a"), store)
	if err != nil {
		b.Fatal(err)
	}
	engine.Observe(func(context.Context, *rules.Result) {})
	return engine
}

// BenchmarkFullRules fills both minutes of 1,000 rules with the longest values.
func BenchmarkFullRules(b *testing.B) {
	names := make([]string, 1000)
	for i := range names {
		names[i] = strconv.Itoa(i)
	}
	for b.Loop() {
		r := newRig(b, refusing(names...))
		before := liveBytes()
		for i := range 2 * MaxKeys {
			if i == MaxKeys {
				r.epoch = r.epoch.Add(-time.Minute)
			}
			r.take(strings.Repeat("x", 125)+strconv.Itoa(i), false)
		}
		b.ReportMetric(liveBytes()-before, "live-B")
		runtime.KeepAlive(r)
	}
}
