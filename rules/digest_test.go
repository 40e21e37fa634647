package rules_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mete/mete"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rules"
)

// showing returns an engine that is keyed by one attribute, and a refusal of the value 1234.
func showing(t *testing.T, a rules.Attribute, options ...rules.Option) (*rules.Engine, *rules.Applied) {
	t.Helper()
	store, err := mete.NewMemory()
	if err != nil {
		t.Fatal(err)
	}
	rule := rules.Rule{Name: "r", Key: []string{a.Name}, Limit: perMinute(0)}
	engine, err := rules.New(rules.Set{Attributes: []rules.Attribute{a}, Rules: []rules.Rule{rule}}, store, options...)
	if err != nil {
		t.Fatal(err)
	}
	request := engine.NewRequest(rules.ViaAPI)
	(*core.Request)(request).Offer(a.Name, "1234")
	res, err := engine.Take(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return engine, &res.Limits[0]
}

func TestACallersAttributeIsHiddenByItsName(t *testing.T) {
	for a, hidden := range map[*rules.Attribute]bool{
		{Name: "api_key"}: true, {Name: "accessToken"}: true, {Name: "SECRET"}: true, {Name: "password"}: true,
		{Name: "authorization"}: true, {Name: "session_id"}: true, {Name: "email", Hide: true}: true,
		{Name: "tenant"}: false, {Name: "author", Show: true}: false,
	} {
		engine, applied := showing(t, *a)
		shown := shownOf(applied)
		if strings.HasPrefix(shown[a.Name], "digest:") != hidden || (shown[a.Name] == "1234") == hidden {
			t.Errorf("%+v is shown as %q", a, shown[a.Name])
		}
		if key, err := engine.Key("r", shown); err != nil || key != applied.Key {
			t.Errorf("%+v is not read back: %v", a, err)
		}
	}
}

var pin = rules.Attribute{Name: "pin", From: rules.FromHeader, Field: "Pin"}

func TestADigestConfirmsNoGuess(t *testing.T) {
	_, applied := showing(t, pin)
	digest, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(shownOf(applied)["pin"], "digest:"))
	if err != nil {
		t.Fatal(err)
	}
	// The subject is a plain hash of the values, whatever the rule.
	key, _ := mete.NewKey("r").With("1234").AppendBinary(nil)
	stored, _ := applied.Key.AppendBinary(nil)
	if !bytes.Equal(key, stored) {
		t.Errorf("the stored key is %x, want %x", stored, key)
	}
	if bytes.Contains(digest, stored[12:]) || bytes.Contains(digest, stored[:4]) {
		t.Errorf("the digest %x has a part of the key %x", digest, stored)
	}
}

func TestOnlyTheSameSecretReadsADigest(t *testing.T) {
	_, applied := showing(t, pin, rules.WithDigestSecret("one"))
	shown := shownOf(applied)
	same, again := showing(t, pin, rules.WithDigestSecret("one"))
	if key, err := same.Key("r", shown); err != nil || key != applied.Key || shownOf(again)["pin"] != shown["pin"] {
		t.Errorf("under the same secret: %v, and %v for %v", err, shownOf(again), shown)
	}
	for _, secret := range []string{"two", ""} {
		other, theirs := showing(t, pin, rules.WithDigestSecret(secret))
		if theirs.Key != applied.Key || shownOf(theirs)["pin"] == shown["pin"] {
			t.Errorf("under %q, the key must be the same and its digest another", secret)
		}
		_, err := other.Reset(t.Context(), "r", shown)
		if !errors.Is(err, mete.ErrInvalid) || !strings.Contains(fmt.Sprint(err), "METE_DIGEST_SECRET") {
			t.Errorf("under %q: %v", secret, err)
		}
	}
}
