package lab

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

// BenchmarkLookup sets a rule on the tenant that a file of 1,000,000 accounts
// gives, beside the same rule on the key itself. 100,000 of the keys are in use.
func BenchmarkLookup(b *testing.B) {
	const accounts, inUse = 1_000_000, 100_000
	var table strings.Builder
	var keys []string
	table.WriteString("api_key,tenant,plan\n")
	for i := range accounts {
		key := fmt.Sprintf("sk-%032d", i)
		fmt.Fprintf(&table, "%s,tenant-%d,pro\n", key, i)
		if i%(accounts/inUse) == 0 {
			keys = append(keys, key)
		}
	}
	duelWithHeader(b, keys, fmt.Sprintf(`
lookups: {accounts: {by: api_key, file: %q}}
attributes: {api_key: {header: Authorization}, tenant: {lookup: accounts}}
rules: [{name: api, key: [tenant], require: true, limit: 100000/min}]`, writeTemp(b, "accounts.csv", table.String())))
}

// BenchmarkJWT sets a rule on a claim of 10,000 RS256 tokens, beside the same
// rule on the token itself.
func BenchmarkJWT(b *testing.B) {
	encode := base64.RawURLEncoding.EncodeToString
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	expiry := time.Now().Add(time.Hour).Unix()
	tokens := make([]string, 10_000)
	var signers sync.WaitGroup
	for i := range tokens {
		signers.Go(func() {
			claims := fmt.Appendf(nil, `{"iss":"lab","aud":"api","exp":%d,"sub":"tenant-%d"}`, expiry, i)
			signed := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." + encode(claims)
			digest := sha256.Sum256([]byte(signed))
			tokens[i] = signed + "." + encode(must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])))
		})
	}
	signers.Wait()
	jwks := fmt.Sprintf(`{"keys": [{"kty": "RSA", "kid": "1", "e": "AQAB", "n": %q}]}`, encode(key.N.Bytes()))
	duelWithHeader(b, tokens, fmt.Sprintf(`
jwt: {jwks: %q, issuer: lab, audience: api}
attributes: {tenant: {jwt: sub}}
rules: [{name: api, key: [tenant], require: true, limit: 100000/min}]`, writeTemp(b, "jwks.json", jwks)))
}

// duelWithHeader sends the bearer tokens through mete proxy and to /v1/auth,
// under the rules and under one that is keyed on the header.
func duelWithHeader(b *testing.B, secrets []string, rules string) {
	const plain = "attributes: {tenant: {header: Authorization}}\nrules: [{name: api, key: [tenant], limit: 100000/min}]"
	binary := buildProgram(b, "..", "./cmd/mete")
	list := writeTemp(b, "secrets", strings.Join(secrets, "\n"))
	script := func(path, headers string) string {
		// wrkScript asks for the requests in order, so each reads the next line.
		const request = `(function()
    lines = lines or io.lines(%q)
    return wrk.format("GET", %q, {Authorization = "Bearer " .. lines(), %s})
  end)()`
		return wrkScript(b, len(secrets), fmt.Sprintf(request, list, path, headers))
	}
	compare := func(b *testing.B, script string, start func(rules string) string) {
		duel(b, script, endpoint{name: "identity", url: start(rules)}, endpoint{name: "header", url: start(plain)})
	}
	b.Run("proxy", func(b *testing.B) {
		upstream := startServer(b, buildProgram(b, ".", "./emptyserver"))
		compare(b, script("/v1/items", ""), func(rules string) string { return startProxy(b, binary, upstream, rules) })
	})
	b.Run("auth", func(b *testing.B) {
		const check = `["X-Forwarded-Method"] = "GET", ["X-Forwarded-Host"] = "example.com",
      ["X-Forwarded-Uri"] = "/v1/items", ["X-Forwarded-For"] = "192.0.2.1"`
		compare(b, script("/v1/auth", check), func(rules string) string {
			return startMete(b, binary, rules, "--forward-auth", "nginx")
		})
	})
}
