package jwtverify_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/jwtverify"
	"github.com/mete/mete/rules"
)

func ExampleVerifier() {
	secret := []byte("thirty-two random bytes, or more")
	store, err := mete.NewMemory()
	if err != nil {
		log.Fatal(err)
	}
	engine, err := rules.New(rules.Set{
		JWT:        &rules.JWT{Secret: secret, Verifier: jwtverify.Verifier},
		Attributes: []rules.Attribute{{Name: "user", From: rules.FromJWT, Field: "sub"}},
		Rules: []rules.Rule{
			{Name: "per-user", Key: []string{"user"}, Require: true, Limit: mete.TokenBucket(1, time.Hour)},
		},
	}, store)
	if err != nil {
		log.Fatal(err)
	}
	defer engine.Close()
	guard, err := httplimit.New(engine)
	if err != nil {
		log.Fatal(err)
	}
	handler := guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))

	for _, user := range []string{"ann", "ann", "bob"} {
		claims := jwt.MapClaims{"sub": user, "exp": time.Now().Add(time.Hour).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
		if err != nil {
			log.Fatal(err)
		}
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(user, w.Code)
	}
	// Output:
	// ann 200
	// ann 429
	// bob 200
}
