package formats

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

func TestStateFileWithRecordsAndGrantsOpens(t *testing.T) {
	const name = "../2/memory.state"
	ctx := t.Context()
	acme := map[string]string{"tenant": "acme"}
	open := func(c *clock) (*mete.Memory, *rules.Engine) {
		memory := must(mete.NewMemory(mete.WithClock(c.now)))
		return memory, must(rules.New(must(rulefile.Read("testdata/2/memory-rules.yaml")).Set, memory))
	}
	take := func(engine *rules.Engine, tenant string, cost int64) mete.Decision {
		r := engine.NewRequest(rules.ViaAPI)
		defer r.Release()
		check(t, r.Set("tenant", tenant))
		r.Cost = cost
		return must(engine.Take(ctx, r)).Decision
	}

	if wanted(name) {
		c := clockAt(saved.Add(-24 * time.Hour))
		memory, engine := open(c)
		take(engine, "acme", 7)
		take(engine, "idle", 2) // its window is still to be closed
		c.Store(&saved)
		take(engine, "acme", 30)
		must(engine.Grant(ctx, "daily", acme, 50, "order-1"))
		must(engine.Reset(ctx, "daily", acme))
		take(engine, "acme", 4)
		var file bytes.Buffer
		check(t, memory.Save(&file))
		write(t, name, file.Bytes())
	}

	memory, engine := open(clockAt(opened))
	check(t, memory.Restore(bytes.NewReader(read(t, name))))
	if !must(engine.Grant(ctx, "daily", acme, 50, "order-1")).Repeated {
		t.Error("the grant's ID was forgotten")
	}
	if d := take(engine, "acme", 1); d.Remaining != 145 {
		t.Errorf("%d remain, want 145", d.Remaining)
	}
	page, _, err := engine.Records(ctx, rules.RecordQuery{Rule: "daily", Period: "2027-01"})
	check(t, err)
	var got []string
	for _, r := range page {
		got = append(got, fmt.Sprint(r.Key[0].Value, " ", r.Start.Format(time.RFC3339), " ", r.Used, r.Granted))
	}
	slices.Sort(got)
	want := []string{
		"acme 2027-01-14T00:00:00+01:00 7 0", "acme 2027-01-15T00:00:00+01:00 35 50", "idle 2027-01-14T00:00:00+01:00 2 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
