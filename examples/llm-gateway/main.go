// Llm-gateway keeps tenants to their token budgets. Its model echoes the
// prompt, a word for a token. In front of a provider's API no program is
// needed: proxy.yaml and accounts.csv do the job under mete proxy alone.
//
//	go run ./examples/llm-gateway
//	curl -i -H 'X-API-Key: acme-key' -d 'prompt=say it back&max_tokens=4000' localhost:8080/v1/chat
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/mete/mete"
	"github.com/mete/mete/httplimit"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

//go:embed rules.yaml
var ruleText []byte

// tenants stands for your database, by API key.
var tenants = map[string]string{"acme-key": "acme"}

func tenantOf(r *http.Request) string { return tenants[r.Header.Get("X-API-Key")] }

// estimate is the most that a request can use.
func estimate(r *http.Request) int {
	if n, err := strconv.Atoi(r.PostFormValue("max_tokens")); err == nil && n > 0 {
		return n
	}
	return 1000
}

func newHandler(engine *rules.Engine) (http.Handler, error) {
	guard, err := httplimit.New(engine,
		httplimit.WithHold(),
		httplimit.WithAttribute("tenant", tenantOf),
		httplimit.WithAttribute("tokens", func(r *http.Request) string { return strconv.Itoa(estimate(r)) }),
	)
	if err != nil {
		return nil, err
	}
	limited := guard(http.HandlerFunc(chat))
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat", func(w http.ResponseWriter, r *http.Request) {
		if tenantOf(r) == "" {
			http.Error(w, "unknown API key", http.StatusUnauthorized)
			return
		}
		limited.ServeHTTP(w, r)
	})
	return mux, nil
}

func chat(w http.ResponseWriter, r *http.Request) {
	used := generate(w, r)
	// This works after the client has gone, too. If it fails, the estimate stands.
	usage := rules.Usage{Attributes: map[string]int64{"tokens": used}}
	if err := httplimit.Ticket(r.Context()).Settle(r.Context(), usage); err != nil {
		log.Print("settling: ", err)
	}
}

// generate streams the answer until it ends or the client leaves, and returns the tokens used.
func generate(w http.ResponseWriter, r *http.Request) (used int64) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	words := strings.Fields(r.PostFormValue("prompt"))
	for _, word := range words[:min(len(words), estimate(r))] {
		used++
		fmt.Fprintln(w, word)
		if http.NewResponseController(w).Flush() != nil || r.Context().Err() != nil {
			break
		}
		time.Sleep(20 * time.Millisecond)
	}
	return used
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	redis := flag.String("redis", "", "a Redis URL; without one, usage is kept in memory")
	flag.Parse()
	log.Fatal(serve(*listen, *redis))
}

func serve(listen, redis string) error {
	file, err := rulefile.Parse("rules.yaml", ruleText)
	if err != nil {
		return err
	}
	var store mete.Store
	if redis == "" {
		store, err = mete.NewMemory()
	} else {
		store, err = redisstore.Open(redis)
	}
	if err != nil {
		return err
	}
	engine, err := rules.New(file.Set, store)
	if err != nil {
		return err
	}
	handler, err := newHandler(engine)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}
