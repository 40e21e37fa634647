package rulefile_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/internal/count/zones"
	"github.com/mete/mete/rules"
)

func TestOverridesKeepTheOptionsThatFitThem(t *testing.T) {
	paris, err := zones.Parse("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	month := func(n int64) mete.Limit {
		return mete.CalendarWindow(n, mete.Month).WithTimezone(paris).WithResetDay(15)
	}
	const calendar = ", timezone: Europe/Paris, reset_day: 15"
	for _, c := range []struct {
		rule, override string
		want           [2]mete.Limit
	}{
		{"9/month" + calendar, "20/month", [...]mete.Limit{month(9), month(20)}},
		{"9/month" + calendar, "2/week", [...]mete.Limit{month(9), mete.CalendarWindow(2, mete.Week).WithTimezone(paris)}},
		{"9/month" + calendar, "2/24h", [...]mete.Limit{month(9), mete.FixedWindow(2, 24*time.Hour)}},
		{"9/day" + calendar, "20/month", [...]mete.Limit{mete.CalendarWindow(9, mete.Day).WithTimezone(paris), month(20)}},
		{"unlimited" + calendar, "20/month", [...]mete.Limit{{}, month(20)}},
		{"9/s, warmup: 1 Min, burst: 3", "20/day", [...]mete.Limit{
			mete.TokenBucket(9, time.Second).WithBurst(3).WithWarmup(time.Minute),
			mete.TokenBucket(20, 24*time.Hour).WithWarmup(time.Minute),
		}},
		{"200, algorithm: concurrency", "0", [...]mete.Limit{mete.Concurrency(200), mete.Concurrency(0)}},
		{"200, algorithm: concurrency, adaptive: {min: 10}, scope: node", "5", [...]mete.Limit{
			mete.Concurrency(200).WithAdaptive(10), mete.Concurrency(5).WithAdaptive(5),
		}},
	} {
		r := parse(t, "rules: [{name: r, key: ip, limit: "+c.rule+", overrides: [{match: {ip: '::1'}, limit: "+c.override+"}]}]").Set.Rules[0]
		if got := [...]mete.Limit{r.Limit, r.Overrides[0].Limit}; fmt.Sprint(got) != fmt.Sprint(c.want) {
			t.Errorf("%s, then %s:\n got %v\nwant %v", c.rule, c.override, got, c.want)
		}
	}
}

func TestStatusesBansAndTheCallersCalendarAreRead(t *testing.T) {
	r := parse(t, "attributes: {zone: {from: caller}, day: {from: caller}}\n"+
		inRule("limit: 5/month", "from: {timezone: zone, reset_day: day}", "count_status: [401, 403]", "ban: 1h30m")).Set.Rules[0]
	if r.From != (rules.From{Timezone: "zone", ResetDay: "day"}) || !slices.Equal(r.CountStatus, []int{401, 403}) || r.Ban != 90*time.Minute {
		t.Errorf("got %+v", r)
	}
}
