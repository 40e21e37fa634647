package lab

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/jwtverify"
	"github.com/mete/mete/rules"
)

const (
	featureAccounts = 50_000
	realCost        = 7
)

// featureInputs turn on identity, records, metering and fair shares. Their callers are
// skewed, so that most are seen rarely and some for the first time.
var featureInputs = sync.OnceValue(func() []input {
	zipf := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.05, 10, featureAccounts-1)
	draws := make([]int, 1_000_000)
	for i := range draws {
		draws[i] = int(zipf.Uint64())
	}
	skewed := tape(len(draws), "tenant-", func(i int) int { return draws[i] })
	tokens := sync.OnceValue(signTokens)
	kolkata := must(time.LoadLocation("Asia/Kolkata"))
	return withDefaults([]input{
		{name: "lookup", title: "a lookup, with 500 plans", key: skewed, feature: byLookup},
		{name: "jwt", title: "a JWT", key: func(call int) string { return tokens()[draws[call%len(draws)]] }, feature: byToken},
		{name: "record", title: "a lookup, `record` and `notify`", key: skewed, feature: onRecord,
			limit: mete.CalendarWindow(1e9, mete.Month).WithTimezone(kolkata).WithResetDay(17)},
		{name: "held", title: "a held cost", key: skewed, feature: atRequestsCost, settles: true,
			limit: mete.SlidingWindow(1e9, 24*time.Hour)},
		{name: "fair", title: "fair shares", key: skewed, feature: inFairShares, limit: mete.TokenBucket(1e12, time.Hour)},
	})
})

// byLookup takes the key and the limit from a file, which lacks every tenth caller.
func byLookup(b *testing.B, set *rules.Set) {
	var file strings.Builder
	file.WriteString("tenant,account,quota\n")
	for i := range featureAccounts {
		if i%10 != 9 {
			fmt.Fprintf(&file, "tenant-%d,account-%d,%d/day\n", 10_000_000+i, i/3, 1_000_000+i/3%500)
		}
	}
	set.Lookups = []rules.Lookup{{Name: "accounts", By: "tenant", File: writeTemp(b, "accounts.csv", file.String())}}
	for _, name := range []string{"account", "quota"} {
		set.Attributes = append(set.Attributes, rules.Attribute{Name: name, From: rules.FromLookup, Field: "accounts"})
	}
	set.Rules[0].Key = []string{"account"}
	set.Rules[0].From.Limit = "quota"
}

var tokenSecret = []byte("thirty-two bytes, for a benchmark")

// signTokens returns tokens of one length, with claims that no rule reads.
func signTokens() []string {
	const claims = `{"iss":"lab","aud":"api","exp":%d,"sub":"user-%08d","scope":"openid profile email","roles":["reader","writer"]}`
	encode := base64.RawURLEncoding.EncodeToString
	expiry := time.Now().Add(24 * time.Hour).Unix()
	tokens := make([]string, featureAccounts)
	for i := range tokens {
		signed := encode([]byte(`{"alg":"HS256"}`)) + "." + encode(fmt.Appendf(nil, claims, expiry, i))
		mac := hmac.New(sha256.New, tokenSecret)
		mac.Write([]byte(signed))
		tokens[i] = signed + "." + encode(mac.Sum(nil))
	}
	return tokens
}

func byToken(_ *testing.B, set *rules.Set) {
	set.JWT = &rules.JWT{Secret: tokenSecret, Issuer: "lab", Audience: "api", Token: "tenant", Verifier: jwtverify.Verifier}
	set.Attributes = append(set.Attributes, rules.Attribute{Name: "user", From: rules.FromJWT, Field: "sub"})
	set.Rules[0].Key = []string{"user"}
	set.Rules[0].Require = true
}

// onRecord has a lookup too, since a record needs a key that the client cannot choose.
func onRecord(b *testing.B, set *rules.Set) {
	byLookup(b, set)
	set.Rules[0].From.Limit = ""
	set.Rules[0].Record = true
	set.Rules[0].Notify = []int{50, 80, 100}
}

func atRequestsCost(_ *testing.B, set *rules.Set) { set.Rules[0].Cost = rules.Cost{} }

func settleAtRealCost(ctx context.Context, b *testing.B, ticket *rules.Ticket) {
	if err := ticket.Settle(ctx, rules.Usage{Cost: new(int64(realCost))}); err != nil {
		b.Error(err)
	}
}

func inFairShares(_ *testing.B, set *rules.Set) {
	set.Rules[0].Key = nil
	set.Rules[0].Fair.By = []string{"tenant"}
}
