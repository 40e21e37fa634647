package token

import (
	"crypto/elliptic"
	"crypto/x509"
	"encoding/json"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

func TestTokensOfEveryAlgorithmAreAccepted(t *testing.T) {
	p384 := newEC("p384", "ES384", elliptic.P384())
	p521 := newEC("p521", "ES512", elliptic.P521())
	s := onLoopback(t, newIssuer(rsaKey, ecKey, p384, p521, edKey))
	for _, algorithm := range []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"} {
		s.accepts(rsaKey.as("rsa", algorithm).sign(nil))
	}
	for _, key := range []signer{ecKey, p384, p521, edKey} {
		s.accepts(key.sign(nil))
		s.accepts(key.as("", key.algorithm).sign(nil))
	}
	s.accepts(edKey.sign(claims{"aud": []string{"other", "api"}}))
	if stats := s.Stats(); stats.Hits != 15 || stats.Misses != 0 || stats.Rows != 15 {
		t.Errorf("stats: %+v", stats)
	}
}

func TestBadTokensAreRejectedByReason(t *testing.T) {
	s := onLoopback(t, newIssuer(rsaKey, ecKey, edKey))
	good := rsaKey.sign(nil)
	s.accepts(good)
	parts := strings.Split(good, ".")
	otherClaims := strings.Split(rsaKey.sign(claims{"sub": "bob"}), ".")[1]
	publicAsSecret := must(x509.MarshalPKIXPublicKey(must(parseKey(must(json.Marshal(rsaKey.jwk())))).public))
	withHeader := func(header string) string {
		return new(jwt.Token).EncodeSegment([]byte(header)) + "." + parts[1] + "." + parts[2]
	}
	for name, c := range map[string]struct{ token, why string }{
		"empty":                  {"", "malformed"},
		"an API key":             {"sk-123", "malformed"},
		"another spelling":       {good[:len(good)-1] + string(good[len(good)-1]+1), "malformed"},
		"a critical extension":   {withHeader(`{"alg":"RS256","kid":"rsa","crit":["b64"]}`), "malformed"},
		"a kid that is no text":  {withHeader(`{"alg":"RS256","kid":1}`), "malformed"},
		"an exp that is text":    {edKey.sign(claims{"exp": "never"}), "malformed"},
		"too large":              {edKey.sign(claims{"pad": strings.Repeat("x", 16<<10)}), "too_large"},
		"alg none":               {signer{"rsa", "none", jwt.UnsafeAllowNoneSignatureType}.sign(nil), "algorithm"},
		"no such alg":            {withHeader(`{"alg":"XX","kid":"rsa"}`), "algorithm"},
		"a public key as secret": {signer{"rsa", "HS256", publicAsSecret}.sign(nil), "algorithm"},
		"another type of key":    {ecKey.as("rsa", "ES256").sign(nil), "algorithm"},
		"another curve":          {newEC("ec", "ES384", elliptic.P384()).sign(nil), "algorithm"},
		"unknown kid":            {edKey.as("new", "EdDSA").sign(nil), "unknown_key"},
		"a stranger's key":       {newEC("ec", "ES256", elliptic.P256()).sign(nil), "signature"},
		"changed claims":         {parts[0] + "." + otherClaims + "." + parts[2], "signature"},
		"no signature":           {parts[0] + "." + parts[1] + ".", "signature"},
		"no exp":                 {edKey.sign(claims{"exp": nil}), "missing_claim"},
		"no iss":                 {edKey.sign(claims{"iss": nil}), "missing_claim"},
		"no aud":                 {edKey.sign(claims{"aud": nil}), "missing_claim"},
		"wrong iss":              {edKey.sign(claims{"iss": "https://id.example/"}), "issuer"},
		"wrong aud":              {edKey.sign(claims{"aud": []string{"other"}}), "audience"},
		"expired":                {edKey.sign(claims{"exp": in(-time.Hour)}), "expired"},
		"exp 0":                  {edKey.sign(claims{"exp": 0}), "expired"},
		"early":                  {edKey.sign(claims{"nbf": in(time.Hour)}), "not_yet_valid"},
	} {
		t.Run(name, func(t *testing.T) {
			(&subject{Source: s, t: t}).rejects(c.token, c.why)
		})
	}
	logged := s.log()
	if strings.Count(logged, "check the jwt settings") != 1 || strings.Contains(logged, "eyJ") {
		t.Errorf("want one hint and no token in the log: %s", logged)
	}
}

func TestTimesHaveAMinuteOfLeewayEvenInTheCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, newIssuer(edKey))
		token := edKey.sign(claims{"nbf": in(61 * time.Second), "exp": in(100 * time.Second)})
		s.rejects(token, "not_yet_valid")
		time.Sleep(time.Second)
		s.accepts(token)
		time.Sleep(158 * time.Second)
		s.accepts(token)
		s.accepts(edKey.sign(claims{"exp": in(-59 * time.Second)}))
		time.Sleep(time.Second)
		s.rejects(token, "expired")
		time.Sleep(time.Minute)
		if rows := s.Stats().Rows; rows != 0 {
			t.Errorf("%d expired tokens are still held", rows)
		}
	})
}

func TestASecretVerifiesOnlyHMAC(t *testing.T) {
	s := start(t, Config{Secret: secret, Claims: []string{"sub"}}, nil)
	for _, algorithm := range []string{"HS256", "HS384", "HS512"} {
		s.accepts(hmac.as("any", algorithm).sign(claims{"iss": nil, "aud": nil}))
	}
	s.rejects(signer{"", "HS256", secret[1:]}.sign(nil), "signature")
	s.rejects(signer{"", "none", jwt.UnsafeAllowNoneSignatureType}.sign(nil), "algorithm")
	s.rejects(edKey.sign(nil), "algorithm")
	s.rejects(hmac.sign(claims{"exp": nil}), "missing_claim")

	s = start(t, Config{Secret: secret, Issuer: "other"}, nil)
	s.rejects(hmac.sign(nil), "issuer")
}

func TestUnsafeSettingsAreRefused(t *testing.T) {
	transport := httptest.NewTestServer(t, nil).Client().Transport // in memory, should a URL get through
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{}, "is required"},
		{Config{Secret: secret[:31]}, "32 bytes or more"},
		{Config{Secret: secret, JWKS: "keys.json"}, "not both"},
		{Config{JWKS: "keys.json", Issuer: "a"}, "needs issuer and audience"},
		{Config{JWKS: "keys.json", Audience: "a"}, "needs issuer and audience"},
		{configFor("http://ann:hunter2@id.example/keys"), "must be https"},
		{configFor("http://localhost.example/keys"), "must be https"},
		{configFor("ftp://127.0.0.1/keys"), "must be https"},
		{configFor("https://ann:hunter2@id.example:port/"), "not a URL"},
		{configFor("file:///keys.json"), "given by its path"},
		{configFor(t.TempDir()), "not a regular file"},
		{configFor(t.TempDir() + "/keys.json"), "keys.json"},
	} {
		_, err := open(c.config, transport)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", c.config.JWKS, err, c.want)
		}
	}
}

func TestClaimsBecomeText(t *testing.T) {
	token := hmac.sign(claims{
		"a.b": "whole", "a": claims{"b": "inner", "c": claims{"d": "deep"}},
		"https://app.example/org": claims{"plan": "pro"},
		"int":                     1000, "exponent": json.Number("1e3"), "point": json.Number("1000.0"), "half": 0.5,
		"id": json.Number("12345678901234567890"), "yes": true, "no": false, "null": json.RawMessage("null"),
		"one": []any{"pro"}, "many": []any{"a", 2, true}, "none": []any{}, "objects": []any{"a", claims{}},
	})
	for path, want := range map[string]string{
		"a.b": "whole", "a.c.d": "deep", "https://app.example/org.plan": "pro",
		"a": "", "a.": "", "a.x": "", "sub.x": "", "missing": "", "null": "",
		"int": "1000", "exponent": "1000", "point": "1000", "half": "0.5", "id": "12345678901234567890",
		"yes": "true", "no": "false", "one": "pro", "many": "a,2,true", "none": "", "objects": "",
	} {
		row, _, err := start(t, Config{Secret: secret, Claims: []string{"sub", path}}, nil).find(token)
		if err != nil || !slices.Equal(row, []string{"ann", want}) {
			t.Errorf("%s: got %q, %v; want %q", path, row, err, want)
		}
	}
}

func TestACachedTokenAllocatesNothing(t *testing.T) {
	s := onLoopback(t, newIssuer(rsaKey))
	token := rsaKey.sign(nil)
	s.accepts(token)
	if allocations := testing.AllocsPerRun(100, func() { _, _, _ = s.find(token) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func TestTheCacheIsBoundedAndBadTokensDoNotEnterIt(t *testing.T) {
	const budget = 256 << 10
	s := &source{parser: newParser(Config{}), secret: secret, cache: newCache(budget)}
	find := func(token string) bool {
		_, known, _ := s.Find(t.Context(), token, netip.Addr{}, nil)
		return known
	}
	good := hmac.sign(nil)
	find(good)
	for i := range 3000 {
		find(signer{"", "HS256", secret[1:]}.sign(claims{"jti": i}))
		find(hmac.sign(claims{"jti": i, "exp": 1}))
	}
	if _, cached := s.cache.get(good); !cached || s.cache.len() != 1 {
		t.Errorf("after a flood: cached %v, among %d", cached, s.cache.len())
	}

	for i := range 3000 {
		if !find(hmac.sign(claims{"jti": strconv.Itoa(i)})) {
			t.Fatalf("token %d was rejected", i)
		}
	}
	held := s.cache.len() * (len(good) + entryOverhead)
	if held > budget || held < budget/2 {
		t.Errorf("about %d bytes are held, with a budget of %d", held, budget)
	}
}

func FuzzOnlySignedTokensAreKnown(f *testing.F) {
	good := hmac.sign(claims{"exp": 1 << 40})
	f.Add(good)
	f.Add(edKey.sign(nil))
	f.Add("e30.bnVsbA.")
	s := must(Open(Config{Secret: secret, Claims: []string{"a.b"}}))
	f.Cleanup(s.Close)
	f.Fuzz(func(t *testing.T, token string) {
		_, known, err := s.Find(t.Context(), token, netip.Addr{}, nil)
		if err != nil || known != (token == good) {
			t.Errorf("known %v, error %v", known, err)
		}
	})
}
