package llm

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

const (
	chatPath        = "/v1/chat/completions"
	completionsPath = "/v1/completions"
	responsesPath   = "/v1/responses"
	embeddingsPath  = "/v1/embeddings"
	messagesPath    = "/v1/messages"
	geminiJSONPath  = "/v1beta/models/g-1.5:generateContent"
	geminiSSEPath   = "/v1beta/models/g-1.5:streamGenerateContent?alt=sse"
)

var paths = []string{chatPath, completionsPath, responsesPath, embeddingsPath, messagesPath, geminiSSEPath}

func read(t testing.TB, target string, body []byte) (*Call, error) {
	t.Helper()
	u, err := url.Parse(target)
	if err != nil {
		t.Fatal(err)
	}
	api, kind := Route(http.MethodPost, u.Path)
	if kind != Metered {
		t.Fatalf("%s is not metered", target)
	}
	return api.Read(u, body)
}

func mustRead(t testing.TB, target, body string) *Call {
	t.Helper()
	call, err := read(t, target, []byte(body))
	if err != nil {
		t.Fatalf("%s: %v", body, err)
	}
	return call
}

func sent(t testing.TB, call *Call) string {
	t.Helper()
	reader, length := call.Body()
	body, err := io.ReadAll(reader)
	if err != nil || int64(len(body)) != length {
		t.Fatalf("read %d bytes of %d: %v", len(body), length, err)
	}
	return string(body)
}

func TestRouteKnowsOnlyExactPaths(t *testing.T) {
	for request, want := range map[string]Kind{
		"POST /chat/completions":                     Metered,
		"POST /v1/models/g:generateContent":          Metered,
		"POST /v1/responses/input_tokens":            Free,
		"POST /v1/messages/count_tokens":             Free,
		"POST /v1beta/models/g:countTokens":          Free,
		"GET /v1/models":                             Free,
		"GET /v1/models/org/llama3:8b":               Free,
		"GET /v1/models/../files":                    Unknown,
		"GET /v1/models/%2e%2e/files":                Unknown,
		"GET /v1/models/g:generateContent":           Unknown,
		"GET /v1/responses":                          Unknown,
		"DELETE /v1/models/m":                        Unknown,
		"POST /v1/threads/t/messages":                Unknown,
		"POST /v1/messages/batches":                  Unknown,
		"POST /v1/chat/completions/":                 Unknown,
		"POST /v1/models/g:generateContent;a:b":      Unknown,
		"POST /v1/models/../../messages:countTokens": Unknown,
	} {
		method, path, _ := strings.Cut(request, " ")
		api, kind := Route(method, path)
		if kind != want || (api == nil) != (want == Unknown) {
			t.Errorf("%s: kind %d with API %v, want kind %d", request, kind, api != nil, want)
		}
	}
}

func TestErrorsHaveEachAPIsShape(t *testing.T) {
	for api, want := range map[*API]string{
		nil:       `{"error":{"code":"rate_limit_exceeded","message":"a\"b","param":null,"type":"rate_limit_error"}}`,
		anthropic: `{"error":{"message":"a\"b","type":"rate_limit_error"},"type":"error"}`,
		gemini:    `{"error":{"code":429,"message":"a\"b","status":"RESOURCE_EXHAUSTED"}}`,
	} {
		if got := api.ErrorBody(http.StatusTooManyRequests, `a"b`); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

type facts struct {
	model                     string
	input, maxOutput, choices int64
	stream                    bool
}

var requests = []struct {
	path, body string
	want       facts
}{
	{chatPath, `{"model":"m","messages":[{"role":"user","content":"12345678"}]}`, facts{"m", 2, 0, 1, false}},
	{chatPath, `{"mod\u0065l":"\u006d","n":3,"max_tokens":9,"max_completion_tokens":5,"stream":true}`,
		facts{"m", 0, 9, 3, true}},
	{chatPath, `{"model":null,"n":null,"max_tokens":null,"stream":null}`, facts{"", 0, 0, 1, false}},
	{chatPath, `{"messages":[{"content":"\n\"\u00e9\ud83d\ude00"}]}`, facts{"", 2, 0, 1, false}},
	{chatPath, `{"messages":[{"content":[{"type":"text","text":"1234"},{"type":"image_url","image_url":{"url":"x"}},
		{"type":"file","file":{"file_data":"x","filename":"y"}}]}]}`, facts{"", 2001, 0, 1, false}},
	{chatPath, `{"tools":[{"a":1,"A":2e0}],"metadata":{"Model":"x"}}`, facts{"", 5, 0, 1, false}},
	{completionsPath, `{"prompt":["1234","5678"],"n":2,"best_of":3,"max_tokens":7}`, facts{"", 2, 7, 6, false}},
	{completionsPath, `{"prompt":[1,2,3]}`, facts{"", 3, 0, 1, false}},
	{completionsPath, `{"prompt":[[1,2],[3]]}`, facts{"", 3, 0, 2, false}},
	{embeddingsPath, `{"model":"e","input":["1234","5"]}`, facts{"e", 2, 0, 0, false}},
	{responsesPath, `{"model":"r","background":false,"instructions":"1234","max_output_tokens":8,"stream":true,
		"input":[{"role":"user","content":[{"type":"input_image","detail":"low","image_url":"x","file_id":null}]}]}`,
		facts{"r", 1001, 8, 1, true}},
	{messagesPath, `{"model":"c","max_tokens":4,"system":"1234","messages":[{"role":"user","content":[
		{"type":"image","source":{"data":"x"}},{"type":"tool_result","content":[{"source":{"data":"x"}}]}]}]}`,
		facts{"c", 2001, 4, 1, false}},
	{geminiJSONPath, `{"contents":[{"role":"user","parts":[{"text":"1234"},{"inlineData":{"data":"x"}}]}],
		"generationConfig":{"maxOutputTokens":6,"candidateCount":2}}`, facts{"g-1.5", 1001, 6, 2, false}},
	{geminiSSEPath, `{"model":"models/g-1.5","contents":{"parts":{"inline_data":{"data":"x"}}},
		"generation_config":{"max_output_tokens":6}}`, facts{"g-1.5", 1000, 6, 1, true}},
}

func TestRequestsGiveModelAndEstimate(t *testing.T) {
	for _, tc := range requests {
		c := mustRead(t, tc.path, tc.body)
		if got := (facts{c.Model, c.Input, c.MaxOutput, c.Choices, c.Stream}); got != tc.want {
			t.Errorf("%s: got %+v, want %+v", tc.body, got, tc.want)
		}
	}
}

var refusals = []struct{ path, body, want string }{
	{chatPath, ``, "not a JSON object"},
	{chatPath, "\ufeff{}", "not a JSON object"},
	{chatPath, `{"messages":[{"content":"secret"`, "not valid JSON"},
	{chatPath, `{"secret":"` + "\xff" + `"}`, "UTF-8"},
	{chatPath, `{"secret":"\ud800"}`, "UTF-8"},
	{chatPath, `{}{"secret":1}`, "goes on"},
	{chatPath, `{"model":"a","mod\u0065l":"b"}`, "repeats"},
	{chatPath, `{"x":{"secret":1,"secret":2}}`, "repeats"},
	{chatPath, `{"model":"a","Model":"b"}`, "read as model"},
	{chatPath, `{"model\u0000secret":"b"}`, "read as model"},
	{chatPath, `{"ſtream":true}`, "read as stream"},
	{chatPath, `{"stream_options":{"include_usage":true,"Include_Usage":false}}`, "read as include_usage"},
	{chatPath, `{"stream_options":[]}`, "must be an object"},
	{chatPath, `{"stream":"true"}`, "true or false"},
	{chatPath, `{"stream":1}`, "true or false"},
	{chatPath, `{"model":["secret"]}`, "must be a string"},
	{chatPath, `{"model":"secret\u0000"}`, "control character"},
	{chatPath, `{"max_tokens":1e3}`, "plain digits"},
	{chatPath, `{"max_tokens":1.0}`, "plain digits"},
	{chatPath, `{"max_tokens":-1}`, "plain digits"},
	{chatPath, `{"max_tokens":"1"}`, "plain digits"},
	{chatPath, `{"max_tokens":4294967297}`, "plain digits"},
	{chatPath, `{"n":2000000}`, "choices"},
	{chatPath, `{"messages":` + strings.Repeat("[", 300), "nested"},
	{responsesPath, `{"background":true}`, "background"},
	{geminiJSONPath, `{"generationConfig":{},"generation_config":{}}`, "two spellings"},
	{geminiJSONPath, `{"model":"secret"}`, "different models"},
	{geminiJSONPath + "?%24fields=candidates", `{}`, "hide"},
	{geminiJSONPath + "?alt=sse&alt=proto", `{}`, "hide"},
}

func TestAmbiguousRequestsAreRefusedWithoutBeingQuoted(t *testing.T) {
	for _, tc := range refusals {
		_, err := read(t, tc.path, []byte(tc.body))
		if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q", tc.body, err, tc.want)
		}
	}
}

var streamOptionsAsked = map[string]string{
	`null`:                     `{"include_usage":true}`,
	` { }`:                     ` {"include_usage":true }`,
	`{"a":1}`:                  `{"include_usage":true,"a":1}`,
	`{"include_usage": false}`: `{"include_usage": true}`,
	`{"include_usage":null}`:   `{"include_usage":true}`,
	`{"include_usage":true}`:   `{"include_usage":true}`,
}

func withOptions(options string) string { return `{"stream_options":` + options + `,"stream":true}` }

func TestUsageIsAskedForOnlyWhereItMustBe(t *testing.T) {
	check := func(path, body, want string) {
		t.Helper()
		if got := sent(t, mustRead(t, path, body)); got != want {
			t.Errorf("%s: sent %s, want %s", body, got, want)
		}
	}
	for options, want := range streamOptionsAsked {
		check(chatPath, withOptions(options), withOptions(want))
	}
	check(completionsPath, ` {"stream":true}`, ` {"stream_options":{"include_usage":true},"stream":true}`)
	check(chatPath, `{"stream":false}`, `{"stream":false}`)
	check(responsesPath, `{"stream":true}`, `{"stream":true}`)
	check(messagesPath, `{"stream":true}`, `{"stream":true}`)
}

// megabytePrompt returns a chat request whose text has a line break every 80 bytes.
func megabytePrompt() []byte {
	prose := strings.Repeat(strings.Repeat("some text ", 8)+`\n`, 1<<20/82)
	return []byte(`{"model":"m","stream":true,"messages":[{"role":"user","content":"` + prose + `"}]}`)
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestALargePromptIsNotCopied(t *testing.T) {
	body := megabytePrompt()
	used := allocated(func() {
		call, err := read(t, chatPath, body)
		if err != nil {
			t.Fatal(err)
		}
		call.Body()
	})
	if used > 32<<10 {
		t.Errorf("allocated %d bytes", used)
	}
}

func BenchmarkReadMegabytePrompt(b *testing.B) {
	body := megabytePrompt()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := chat.Read(nil, body); err != nil {
			b.Fatal(err)
		}
	}
}

// FuzzRequest holds the reader to encoding/json, which ignores case and lets the last of a name win.
func FuzzRequest(f *testing.F) {
	for _, tc := range requests {
		f.Add([]byte(tc.body))
	}
	for _, tc := range refusals {
		f.Add([]byte(tc.body))
	}
	for options := range streamOptionsAsked {
		f.Add([]byte(withOptions(options)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		original := bytes.Clone(body)
		for _, path := range paths {
			call, err := read(t, path, body)
			if !bytes.Equal(body, original) {
				t.Fatal("the body was changed")
			}
			if err == nil && path == chatPath {
				checkAgainstLaxParser(t, call, body)
			}
		}
	})
}

func checkAgainstLaxParser(t *testing.T, call *Call, body []byte) {
	upstream := []byte(sent(t, call))
	var lax struct {
		Model     string
		Stream    bool
		N         int64
		MaxTokens int64 `json:"max_tokens"`
		Options   struct {
			Usage bool `json:"include_usage"`
		} `json:"stream_options"`
	}
	if err := json.Unmarshal(upstream, &lax); err != nil {
		t.Fatalf("%s: %v", upstream, err)
	}
	same := lax.Model == call.Model && lax.Stream == call.Stream
	covered := lax.N <= call.Choices && lax.MaxTokens <= call.MaxOutput
	if !same || !covered || lax.Stream && !lax.Options.Usage {
		t.Fatalf("%s was read as %+v and as %+v", upstream, call, lax)
	}
	if !reflect.DeepEqual(otherMembers(t, body), otherMembers(t, upstream)) {
		t.Fatalf("%s was sent as %s", body, upstream)
	}
}

func otherMembers(t *testing.T, body []byte) (members map[string]json.RawMessage) {
	if err := json.Unmarshal(body, &members); err != nil {
		t.Fatal(err)
	}
	delete(members, "stream_options")
	return members
}
