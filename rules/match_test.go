package rules

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mete/mete"
)

func globRegexp(text string) *regexp.Regexp {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(text), `\*`, ".*") + `$`)
}

func engineOf(t *testing.T, matches []Match) *Engine {
	t.Helper()
	set := Set{Attributes: []Attribute{{Name: "a"}, {Name: "b"}, {Name: "c"}}}
	for i, m := range matches {
		set.Rules = append(set.Rules, Rule{Name: fmt.Sprint(i), Match: m, Limit: mete.TokenBucket(1, time.Second)})
	}
	store, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	e, err := New(set, store)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestIndexAgreesWithTryingEveryRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) string {
		b := make([]byte, random.IntN(6))
		for i := range b {
			b[i] = letters[random.IntN(len(letters))]
		}
		return string(b)
	}
	address := func() netip.Addr {
		a, b := byte(random.IntN(4)<<6), byte(random.IntN(8))
		if random.IntN(2) == 0 {
			return netip.AddrFrom4([4]byte{a, 0, 0, b})
		}
		return netip.AddrFrom16([16]byte{0: a, 15: b})
	}
	globs, hits := map[string]*regexp.Regexp{}, 0
	for range 30 {
		matches := make([]Match, 1+random.IntN(150))
		for i := range matches {
			matches[i] = Match{}
			for _, name := range []string{"a", "b", "c", "ip"} {
				for range []int{0, 0, 1, 1, 2, 7}[random.IntN(6)] {
					text := word("xy*")
					globs[text] = globRegexp(text)
					if addr := address(); name == "ip" {
						text = netip.PrefixFrom(addr, random.IntN(addr.BitLen()+1)).String()
					}
					matches[i][name] = append(matches[i][name], text)
				}
			}
		}
		e := engineOf(t, matches)
		for range 60 {
			attrs := map[string]string{"a": word("xy"), "b": word("xy"), "c": word("xy"), "ip": address().String()}
			delete(attrs, []string{"a", "ip", "", ""}[random.IntN(4)])
			var got, want []int
			for i, m := range matches {
				holds := true
				for name, alternatives := range m {
					v, present := attrs[name]
					holds = holds && present && slices.ContainsFunc(alternatives, func(text string) bool {
						if name == "ip" {
							return netip.MustParsePrefix(text).Contains(netip.MustParseAddr(v))
						}
						return globs[text].MatchString(v)
					})
				}
				if holds {
					want = append(want, i)
				}
			}
			req := e.NewRequest(ViaAPI)
			for name, v := range attrs {
				if err := req.Set(name, v); err != nil {
					t.Fatal(err)
				}
			}
			res, err := e.Take(t.Context(), req)
			if err != nil {
				t.Fatal(err)
			}
			for _, a := range res.Limits {
				got = append(got, a.Index)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("%v: rules %v applied, want %v of %v", attrs, got, want, matches)
			}
			hits += len(got)
			req.Release()
		}
	}
	if hits < 1000 {
		t.Errorf("only %d matches were exercised", hits)
	}
}
