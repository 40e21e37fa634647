// Command llmserver answers as OpenAI's chat completions do, at once. A stream
// gets one chunk, and then stays open until its caller leaves.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"strings"
)

var completion = `{"id":"chatcmpl-1","object":"chat.completion","created":1,"model":"small-1","choices":[{"index":0,` +
	`"message":{"role":"assistant","content":"` + strings.Repeat("Some words of an answer. ", 20) + `"},` +
	`"finish_reason":"stop"}],"usage":{"prompt_tokens":480,"completion_tokens":120,"total_tokens":600}}`

const chunk = `data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"small-1",` +
	`"choices":[{"index":0,"delta":{"content":"Some"},"finish_reason":null}]}` + "\n\n"

func answer(w http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	// The body is not parsed, to leave the machine to the proxy.
	if r.Header.Get("Accept") != "text/event-stream" {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, completion) // fails only if the caller has gone
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, chunk)
	_ = http.NewResponseController(w).Flush()
	<-r.Context().Done()
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listen=%s", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(answer)))
}
