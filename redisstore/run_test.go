package redisstore

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/fleet/redistest"
)

// randomBatch has stretches of like charges on a few keys, and now and then a request of two.
func randomBatch(random *rand.Rand) []*call {
	kinds := []mete.Charge{
		{Limit: mete.TokenBucket(7, time.Minute)},
		{Limit: mete.TokenBucket(9, time.Minute)},
		{Limit: mete.TokenBucket(7, time.Minute), MaxDelay: 20 * time.Second},
		{Limit: mete.TokenBucket(7, time.Minute), Postpaid: true},
		{Limit: mete.LeakyBucket(7, time.Minute).WithQueue(4)},
		{Limit: mete.FixedWindow(7, time.Minute)},
		{Limit: mete.FixedWindow(7, time.Minute), Postpaid: true},
		{Limit: mete.FixedWindow(7, time.Minute), Postpaid: true, IfAdmitted: true},
		{Limit: mete.FixedWindow(7, time.Minute), Peek: true},
		{Limit: mete.FixedWindow(0, time.Minute)},
		{Limit: mete.SlidingCounter(7, time.Minute)},
	}
	var batch []*call
	for range 6 {
		charge := kinds[random.IntN(len(kinds))]
		charge.Cost = []int64{0, 1, 1, 3, 8}[random.IntN(5)]
		for range random.IntN(8) + 1 {
			charge.Key = mete.NewKey("run").With(strconv.Itoa(random.IntN(20)))
			charges := []mete.Charge{charge}
			if random.IntN(10) == 0 {
				charges = append(charges, mete.Charge{Key: mete.NewKey("all"), Limit: kinds[0].Limit, Cost: 1})
			}
			c := new(call)
			c.addRequest(charges)
			batch = append(batch, c)
		}
	}
	return batch
}

func TestRunsAnswerAndStoreWhatSingleOperationsDo(t *testing.T) {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: redistest.Start(t).Addr})
	defer client.Close()
	now := time.Unix(1_800_000_000, 0)
	encoderAt := func(prefix string) *sender {
		s := &remote{prefix: prefix, clock: func() time.Time { return now }}
		return s.newSender()
	}
	inRuns, singly := encoderAt("a:"), encoderAt("b:")
	evaluate := func(args []any) string {
		reply, err := client.Do(t.Context(), append([]any{"eval", usual.source}, args[2:]...)...).Text()
		if err != nil {
			t.Fatal(err)
		}
		return reply
	}

	random := rand.New(rand.NewPCG(1, 2))
	bytesSaved := 0
	for round := range 200 {
		now = now.Add(time.Duration(random.IntN(12_000)-2_000) * time.Millisecond)
		deadline := int64(noTime)
		if round%20 == 19 {
			deadline = now.UnixMicro() - 1
		}
		batch := randomBatch(random)
		args := inRuns.arguments(batch, deadline)
		singly.begin(deadline)
		for _, c := range batch {
			singly.addCall(c)
		}
		got, want := evaluate(args), evaluate(singly.finish(usual))
		if got != want {
			t.Fatalf("round %d: the reply is\n%x, want\n%x", round, got, want)
		}
		bytesSaved += len(singly.input) - len(inRuns.input)

		for i, arg := range args[3 : len(args)-1] {
			name := arg.(string)
			twin := strings.Replace(name, "a:", "b:", 1)
			states, err := client.MGet(t.Context(), name, twin).Result()
			if err != nil || states[0] != states[1] {
				t.Fatalf("round %d: the states are %q, %v", round, states, err)
			}
			if i == 0 && round%10 == 9 { // both must find it damaged
				client.MSet(t.Context(), name, "junk", twin, "junk")
			}
		}
	}
	if bytesSaved <= 0 {
		t.Errorf("runs saved %d bytes", bytesSaved)
	}
}
