package proxy

import (
	"context"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mete/mete/cmd/mete/internal/door/llm"
	core "github.com/mete/mete/internal/engine"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

const (
	chatPath    = "/v1/chat/completions"
	tokenBudget = "rules: [{name: tokens, algorithm: fixed-window, limit: 10000/day, cost: llm.tokens}]"
	largeSlot   = `rules: [{name: large, match: {llm.model: "large-*"}, algorithm: concurrency, limit: 1}]`
	chatUsage   = `{"choices":[],"usage":{"prompt_tokens":70,"completion_tokens":30}}`
	chatChunk   = `data: {"choices":[{"delta":{"content":"0123456789012345678901234567890123456789"}}]}` + "\n\n"
	chatEnd     = "data: " + chatUsage + "\n\ndata: [DONE]\n\n"
)

var (
	chat = `{"model":"large-1","max_tokens":500,"messages":[{"role":"user","content":"` +
		strings.Repeat("secret..", 50) + `"}]}`
	streamedChat = `{"stream":true,` + chat[1:]
)

func (g *rig) post(path, body string, headers ...string) client {
	headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	return g.request("POST "+path, headers...).send(body)
}

// spent returns the first rule's usage, once all in the bubble is at rest.
func (g *rig) spent() int64 {
	synctest.Wait()
	engine := (*core.Engine)(g.engine)
	req := engine.NewRequest(rules.ViaHTTP)
	defer req.Release()
	req.Peek = true
	req.SetLLMFree("")
	return must(engine.Take(context.Background(), req)).Limits[0].Decision.Used
}

func (g *rig) expectSpent(want int64) {
	g.t.Helper()
	if got := g.spent(); got != want {
		g.t.Errorf("%d units are spent, want %d", got, want)
	}
}

// expectError reads an error in the shape that all the APIs share.
func (g *rig) expectError(c client, status int, mention string) reply {
	g.t.Helper()
	r := c.reply()
	var body struct {
		Error struct {
			Message string `json:"message"`
		} `json:"error"`
	}
	err := json.UnmarshalRead(r.body, &body)
	if err != nil || r.status != status || !strings.Contains(body.Error.Message, mention) {
		g.t.Errorf("got %d %q (%v), want %d with %q", r.status, body.Error.Message, err, status, mention)
	}
	return r
}

func answering(status int, contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

var answersChat = answering(200, "application/json", chatUsage)

// streaming sends a chunk each second, and then the usage.
func streaming(chunks int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answering(200, "text/event-stream", "")(w, r)
		for range chunks {
			_, _ = io.WriteString(w, chatChunk)
			w.(http.Flusher).Flush()
			select {
			case <-time.After(time.Second):
			case <-r.Context().Done():
				return
			}
		}
		_, _ = io.WriteString(w, chatEnd)
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// chatInput is the input's part of chat's estimate.
func chatInput() int64 {
	r := must(http.NewRequest(http.MethodPost, chatPath, nil))
	api, _ := llm.Route(r.Method, chatPath)
	return must(api.Read(r.URL, []byte(chat))).Input
}

func TestACallHoldsItsEstimateAndIsSettledByItsUsage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, tokenBudget, func(w http.ResponseWriter, r *http.Request) {
			body := string(must(io.ReadAll(r.Body)))
			if body != chat || r.Header.Get("Accept-Encoding") != "identity" {
				t.Errorf("the upstream got %v %s", r.Header, body)
			}
			time.Sleep(time.Second)
			answersChat(w, r)
		})
		c := g.request("POST "+chatPath, "Accept-Encoding: gzip", "Transfer-Encoding: chunked")
		c.send(fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(chat), chat))
		g.expectSpent(chatInput() + 500)
		if used := g.promptBytes(); used != 0 {
			t.Errorf("a prompt that was sent still takes %d bytes", used)
		}
		r := c.reply()
		if body := string(must(io.ReadAll(r.body))); body != chatUsage || r.Get("Ratelimit") == "" {
			t.Errorf("got %v %s", r.Header, body)
		}
		g.expectSpent(100)
	})
}

func TestDollarsAreSettledAtTheModelsPrice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, `{llm: {prices: [{model: "large-*", input: 3, output: 15}]}, `+
			`rules: [{name: spend, limit: $5/month, cost: llm.dollars}]}`, answersChat)
		g.post(chatPath, chat).reply()
		g.expectError(g.post(chatPath, `{"model":"other"}`), 400, "no price")
		g.expectSpent(70*3 + 30*15)
	})
}

func TestAStreamPassesAsItComesWithoutTheUsageThatMeteAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, tokenBudget, streaming(2))
		began := time.Now()
		r := g.post(chatPath, streamedChat).reply()
		must(r.body.Peek(len(chatChunk)))
		if waited := time.Since(began); waited != 0 {
			t.Errorf("the first chunk took %v", waited)
		}
		if body := string(must(io.ReadAll(r.body))); body != chatChunk+chatChunk+"data: [DONE]\n\n" {
			t.Errorf("got %q", body)
		}
		g.expectSpent(100)
	})
}

func TestNothingIsFreeByAccident(t *testing.T) {
	fixed := func(n int64) func(int64) int64 { return func(int64) int64 { return n } }
	inputAnd := func(n int64) func(int64) int64 { return func(input int64) int64 { return input + n } }
	after := func(d time.Duration) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			select {
			case <-time.After(d):
				answersChat(w, r)
			case <-r.Context().Done():
			}
		}
	}
	for name, c := range map[string]struct {
		app         http.HandlerFunc
		body        string
		leaves      bool
		unreachable bool
		want        func(input int64) int64
	}{
		"left a short stream": {app: streaming(8), body: streamedChat, leaves: true, want: fixed(100)},
		"left a long stream":  {app: streaming(99), body: streamedChat, leaves: true, want: inputAnd(10 * 10)},
		"left before answer":  {app: after(8 * time.Second), body: chat, leaves: true, want: fixed(100)},
		"left long before":    {app: after(time.Hour), body: chat, leaves: true, want: inputAnd(500)},
		"no final usage":      {app: answering(200, "text/event-stream", chatChunk), body: streamedChat, want: inputAnd(10)},
		"success with none":   {app: answering(200, "application/json", "{}"), body: chat, want: inputAnd(0)},
		"failure with none":   {app: answering(500, "application/json", "{}"), body: chat, want: fixed(0)},
		"failure with usage":  {app: answering(400, "application/json", chatUsage), body: chat, want: fixed(100)},
		"never sent":          {app: nothing, body: chat, unreachable: true, want: fixed(0)},
		"sent, never answered": {body: chat, want: inputAnd(500), app: func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			panic(http.ErrAbortHandler)
		}},
		"broken off": {body: streamedChat, want: inputAnd(10), app: func(w http.ResponseWriter, r *http.Request) {
			answering(200, "text/event-stream", chatChunk)(w, r)
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}},
		"compressed unasked": {body: chat, want: inputAnd(20), app: func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", "br")
			answering(200, "application/json", strings.Repeat("\x0b", 80))(w, r)
		}},
	} {
		inBubble(t, name, func(t *testing.T) {
			g := startInBubble(t, tokenBudget, c.app)
			if c.unreachable {
				g.transports.http1.DialContext = func(context.Context, string, string) (net.Conn, error) {
					return nil, errors.New("connection refused")
				}
			}
			conn := g.post(chatPath+"?key=secret", c.body, "Authorization: Bearer secret")
			time.Sleep(time.Second / 2)
			if c.leaves {
				_ = conn.Close()
			}
			time.Sleep(10 * time.Second)
			g.expectSpent(c.want(chatInput()))
			g.stop()
			if log := g.log.String(); strings.Contains(log, "secret") || g.promptBytes() != 0 {
				t.Errorf("%d bytes are held, and the log has %s", g.promptBytes(), log)
			}
		})
	}
}

func TestWhatCannotBeMeteredGets400UnlessNoEnforcedRuleMinds(t *testing.T) {
	const shadow = "rules: [{name: tokens, limit: 1/day, cost: llm.tokens, shadow: true}]"
	const elsewhere = "rules: [{name: tokens, match: {path: /other}, limit: 1/day, cost: llm.tokens}]"
	for name, c := range map[string]struct {
		line, header, body string
		notAModel          bool
	}{
		"unknown":    {line: "POST /v1/images/generations", body: chat, notAModel: true},
		"upgrade":    {line: "GET /v1/realtime", header: "Upgrade: websocket", notAModel: true},
		"gzip":       {line: "POST " + chatPath, header: "Content-Encoding: gzip", body: chat},
		"charset":    {line: "POST " + chatPath, header: "Content-Type: application/json; charset=utf-7", body: chat},
		"two models": {line: "POST " + chatPath, body: `{"model":"small",` + chat[1:]},
		"empty":      {line: "POST " + chatPath},
		"background": {line: "POST /v1/responses", body: `{"model":"large-1","background":true}`},
		"parameter":  {line: "POST /v1/chat;a/completions", body: chat},
		"dots":       {line: "POST /v1/chat/x/../completions", body: chat},
		"gemini":     {line: "POST /v1beta/x/../models/m:generateContent", body: "{}"},
		"override":   {line: "GET " + chatPath, header: "X-HTTP-Method-Override: POST", body: chat},
		"put":        {line: "PUT " + chatPath, body: chat},
	} {
		for text, refused := range map[string]bool{
			tokenBudget: true, largeSlot: !c.notAModel, shadow: false, elsewhere: false, generous: false,
		} {
			inBubble(t, name, func(t *testing.T) {
				g := startInBubble(t, text, func(w http.ResponseWriter, r *http.Request) {
					if body := string(must(io.ReadAll(r.Body))); refused || body != c.body {
						t.Errorf("under %s the upstream got %q", text, body)
					}
				})
				headers := []string{fmt.Sprint("Content-Length: ", len(c.body))}
				if c.header != "" {
					headers = append(headers, c.header)
				}
				conn := g.request(c.line, headers...).send(c.body)
				if refused {
					g.expectError(conn, 400, "")
				} else if r := conn.reply(); r.status != 200 {
					t.Errorf("under %s: got %d", text, r.status)
				}
			})
		}
	}
}

func TestAGRPCContentTypeEvadesNoMeter(t *testing.T) {
	g := start(t, tokenBudget, func(http.ResponseWriter, *http.Request) { t.Error("the upstream was called") })
	if r := g.post(chatPath, chat, "Content-Type: application/grpc").reply(); r.Get("Grpc-Status") != "3" {
		t.Errorf("got %d %v", r.status, r.Header)
	}
}

func TestModelListsAndTokenCountingCostNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, tokenBudget, answersChat)
		g.expect(200, "GET /v1/models")
		if r := g.post("/v1/messages/count_tokens", chat).reply(); r.status != 200 {
			t.Errorf("got %d", r.status)
		}
		g.expectSpent(0)
	})
}

func TestRefusalsTellClientsWhetherToRetry(t *testing.T) {
	for limit, want := range map[string]string{
		"1/min": "60 60000 true", "1/2min": "120 120000 false", "0/min": "  false",
	} {
		inBubble(t, limit, func(t *testing.T) {
			g := startInBubble(t, "rules: [{name: calls, key: [llm.model], limit: "+limit+"}]", answersChat)
			g.post(chatPath, chat).reply()
			r := g.expectError(g.post("/v1/messages", chat), 429, `rule "calls"`)
			if got := r.Get("Retry-After") + " " + r.Get("Retry-After-Ms") + " " + r.Get("X-Should-Retry"); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAModelsSlotIsHeldForTheWholeStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, largeSlot, streaming(2))
		first := g.post(chatPath, streamedChat).reply()
		g.expectError(g.post(chatPath, chat), 429, "large")
		must(io.ReadAll(first.body))
		if r := g.post(chatPath, chat).reply(); r.status != 200 {
			t.Errorf("got %d", r.status)
		}
	})
}

func TestNoBodyIsAskedOfAnUnknownCaller(t *testing.T) {
	g := start(t, `{attributes: {team: {header: X-Team}}, `+
		`rules: [{name: tokens, key: [team], require: true, limit: 10/day, cost: llm.tokens}]}`, nothing)
	r := g.expectError(g.request("POST "+chatPath, "Content-Length: 1000000"), 401, "requires team")
	if r.Get("WWW-Authenticate") == "" || r.Get("X-Should-Retry") != "false" {
		t.Errorf("got %v", r.Header)
	}
}

func TestBodiesAreBounded(t *testing.T) {
	length := func(n int) string { return fmt.Sprint("Content-Length: ", n) }
	inBubble(t, "each", func(t *testing.T) {
		g := startInBubble(t, tokenBudget, nothing)
		g.expectError(g.request("POST "+chatPath, length(maxPromptBytes+1)), 413, "32 MiB")
		c := g.request("POST "+chatPath, "Transfer-Encoding: chunked")
		c.send(fmt.Sprintf("%x\r\n", maxPromptBytes+1)).send(strings.Repeat(" ", maxPromptBytes+1) + "\r\n0\r\n\r\n")
		g.expectError(c, 413, "32 MiB")
		g.expectSpent(0)
	})
	inBubble(t, "in total and in time", func(t *testing.T) {
		g := startInBubble(t, tokenBudget, answersChat, func(g *rig) {
			g.prompts.size = 5 << 20
			g.timeouts.prompt = 5 * time.Second
		})
		slow := g.request("POST "+chatPath, length(2<<20))
		synctest.Wait()
		r := g.expectError(g.request("POST "+chatPath, length(2<<20)), 503, "try again")
		if r.Get("Retry-After") != "1" || r.Get("X-Should-Retry") != "true" {
			t.Errorf("got %v", r.Header)
		}
		if r := g.post(chatPath, chat).reply(); r.status != 200 {
			t.Errorf("a small call got %d", r.status)
		}
		time.Sleep(6 * time.Second)
		g.expectError(slow.send("{"), 408, "slowly")
		g.expectSpent(100)
		if used := g.promptBytes(); used != 0 {
			t.Errorf("%d bytes are still taken", used)
		}
	})
}

func TestAReloadStartsAndStopsMetering(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, generous, answersChat)
		reload := func(text string) {
			if err := g.engine.SetRules(must(rulefile.Parse("rules.yaml", []byte(text))).Set); err != nil {
				t.Fatal(err)
			}
		}
		reload(tokenBudget)
		g.post(chatPath, chat).reply()
		g.expectSpent(100)
		reload(generous)
		if r := g.post(chatPath, "not JSON").reply(); r.status != 200 {
			t.Errorf("got %d", r.status)
		}
	})
}

func TestAFailedStoreGivesA503ThatClientsRetry(t *testing.T) {
	text := "rules: [{name: tokens, limit: 1000/day, cost: llm.tokens, on_failure: refuse}]"
	g := start(t, text, nothing, func(g *rig) {
		g.engine = must(rules.New(g.engine.Rules(), brokenStore{}))
	})
	r := g.expectError(g.post("/v1/messages", chat), 503, "could not decide")
	if r.Get("Retry-After") != "1" || r.Get("X-Should-Retry") != "true" {
		t.Errorf("got %v", r.Header)
	}
}

func TestOtherRulesStillLearnTheStatus(t *testing.T) {
	const text = "rules: [{name: good, algorithm: fixed-window, limit: 9/day, count_status: [200]}, " +
		"{name: tokens, limit: 10000/day, cost: llm.tokens}]"
	for status, want := range map[int]int64{200: 1, 500: 0} {
		inBubble(t, http.StatusText(status), func(t *testing.T) {
			g := startInBubble(t, text, answering(status, "application/json", "{}"))
			g.post(chatPath, chat).reply()
			g.expectSpent(want)
		})
	}
}

func TestAnHTTP2ClientThatLeavesPaysForItsStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, tokenBudget, streaming(5))
		transport := &http.Transport{
			Protocols:   new(http.Protocols),
			DialContext: func(context.Context, string, string) (net.Conn, error) { return g.connect() },
		}
		transport.Protocols.SetUnencryptedHTTP2(true)
		defer transport.CloseIdleConnections()
		request := must(http.NewRequest(http.MethodPost, "http://mete"+chatPath, strings.NewReader(streamedChat)))
		res, err := transport.RoundTrip(request)
		if err != nil {
			t.Fatal(err)
		}
		_ = res.Body.Close()
		time.Sleep(6 * time.Second)
		g.expectSpent(100)
	})
}

func TestAStopSettlesTheStreamsThatItCutsOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := startInBubble(t, tokenBudget, streaming(99))
		g.post(chatPath, streamedChat).reply()
		g.stop()
		g.expectSpent(chatInput() + 10)
	})
}

func TestAPromptIsInMemoryOnce(t *testing.T) {
	const size = 8 << 20
	body := strings.Replace(streamedChat, "secret", strings.Repeat("x", size), 1)
	g := start(t, tokenBudget, answersChat)
	c := g.request("POST "+chatPath, fmt.Sprint("Content-Length: ", len(body)))
	raw := []byte(body)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(c.Write(raw))
	r := c.reply()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; r.status != 200 || allocated > size*3/2 {
		t.Errorf("got %d, after %d bytes were allocated", r.status, allocated)
	}
}
