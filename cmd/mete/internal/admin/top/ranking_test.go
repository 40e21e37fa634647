package top

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/admin/paging"
)

func TestPagesOfTheRankingAddUpToTheTrueOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		set := refusing("a", "b", "c", "d")
		set.Rules[0].Shadow = true
		r, random, exact := newRig(t, set), rand.New(rand.NewPCG(1, 2)), map[string]int{}
		for minute := range 2 { // each has keys of its own, and some of the other's
			for range 300 {
				user := strconv.Itoa(30*minute + random.IntN(MaxKeys))
				exact[user]++
				r.take(user, false)
			}
			time.Sleep(time.Duration(1-minute) * time.Minute)
		}
		var want, got []string // as text that sorts by rank
		for _, rule := range set.Rules {
			for user, n := range exact {
				want = append(want, fmt.Sprint(rule.Shadow, 999-n, rule.Name, user))
			}
		}
		slices.Sort(want)
		for offset := 0; offset < len(want); offset += 7 {
			ranking := r.Ranking("", paging.Window{Offset: offset, N: 7})
			if ranking.Keys.Total != len(want) || ranking.Unlisted != 0 {
				t.Fatalf("%d keys and %d unlisted, want %d and 0", ranking.Keys.Total, ranking.Unlisted, len(want))
			}
			for _, k := range ranking.Keys.Items {
				got = append(got, fmt.Sprint(k.Shadow, 999-k.Refused, k.Rule, k.Attributes["user"]))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q\nwant %q", got, want)
		}
		if last := r.Ranking("", paging.Window{Offset: math.MaxInt, N: 1}).Keys; last.Offset != len(want)-1 {
			t.Errorf("past the end is %+v", last)
		}
	})
}

func TestTheRankingOwnsUpToWhatItLacks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, refusing("api"))
		for i := range 100 {
			r.take("User"+strconv.Itoa(i), false)
			time.Sleep(100 * time.Millisecond)
		}
		key, _ := r.engine.Key("api", map[string]string{"user": "User98"})
		r.Forget("api", key)
		for filter, want := range map[paging.Filter]int{"": MaxKeys - 1, "api": MaxKeys - 1, "user=user99": 1, "x": 0} {
			if got := r.Ranking(filter, paging.Window{}); got.Keys.Total != want || got.Unlisted != 100-MaxKeys {
				t.Errorf("%q finds %d keys, want %d; %d are unlisted", filter, got.Keys.Total, want, got.Unlisted)
			}
		}
	})
}
