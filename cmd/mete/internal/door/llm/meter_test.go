package llm

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

// streamRequest has an estimate of 3 in every API, and does not ask for usage.
func streamRequest(path string) string {
	prompt := map[string]string{chatPath: "messages", completionsPath: "prompt", messagesPath: "system"}[path]
	if prompt == "" {
		prompt = "input"
	}
	return `{"stream":true,"contents":{"parts":"123456789012"},"` + prompt + `":"123456789012"}`
}

func watch(t testing.TB, path string, upstream io.Reader) *Meter {
	t.Helper()
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(upstream)}
	return mustRead(t, path, streamRequest(path)).Watch(response)
}

type outcome struct {
	output   string
	usage    Usage
	reported bool
}

func drain(t testing.TB, m *Meter, client io.Reader) outcome {
	t.Helper()
	output, err := io.ReadAll(client)
	if err != nil {
		t.Fatal(err)
	}
	usage, reported := m.Usage()
	return outcome{string(output), usage, reported}
}

func meter(t testing.TB, path string, upstream io.Reader) outcome {
	t.Helper()
	m := watch(t, path, upstream)
	return drain(t, m, m)
}

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

const (
	chatUsage = `"usage":{"prompt_tokens":50,"completion_tokens":7,"total_tokens":57,` +
		`"prompt_tokens_details":{"cached_tokens":20,"cache_write_tokens":10}}`
	textChunk  = `{"choices":[{"delta":{"role":"assistant","content":"1234\n\u00e9\""},"finish_reason":null}],"usage":null}`
	lastChunk  = `{"choices":[{"delta":{},"finish_reason":"stop"}],"usage":null}`
	usageChunk = `{"id":"x","choices":[],` + chatUsage + `}`

	responsesUsage = `"usage":{"input_tokens":50,"output_tokens":7,` +
		`"input_tokens_details":{"cached_tokens":20,"cache_write_tokens":10}}`
	messageStart = `{"message":{"usage":{"input_tokens":20,"cache_read_input_tokens":20,` +
		`"cache_creation_input_tokens":10,"output_tokens":1}}}`
	geminiFirst = `{"candidates":[{"content":{"parts":[{"text":"12345678"}]}}],"usageMetadata":{"promptTokenCount":45}}`
	geminiLast  = `{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":45,` +
		`"toolUsePromptTokenCount":5,"cachedContentTokenCount":20,"candidatesTokenCount":4,"thoughtsTokenCount":3}}`
)

var (
	billed    = Usage{Input: 50, CachedInput: 20, CacheWrite: 10, Output: 7}
	estimated = Usage{Input: 3, Output: 2}
)

var replies = []struct {
	name, path, body string
	removed          string
	want             Usage
	reported         bool
}{
	{"chat", chatPath, `{"choices":[{"message":{"content":"a"}}],` + chatUsage + `}`, "", billed, true},
	{"chat stream", chatPath, sse(textChunk, lastChunk, usageChunk, "[DONE]"), sse(usageChunk), billed, true},
	{"comments and a first chunk with no choices", chatPath,
		"\ufeff: hi\n\n" + sse(`{"choices":[]}`, textChunk) + ": hi\n" + sse(usageChunk), sse(usageChunk), billed, true},
	{"data in several lines", chatPath, sse(textChunk) + "data:{\ndata:" + chatUsage + "}\n\n",
		"data:{\ndata:" + chatUsage + "}\n\n", billed, true},
	{"no last blank line", chatPath, sse(textChunk) + "data: " + usageChunk, "data: " + usageChunk, billed, true},
	{"usage in the last choice", chatPath, sse(`{` + chatUsage + `,"choices":[{"finish_reason":"stop"}]}`), "", billed, true},
	{"usage in an error", chatPath, sse(`{` + chatUsage + `,"error":{}}`), "", billed, false},
	{"running totals cut short", chatPath, sse(`{"choices":[{}],` + chatUsage + `}`), "", billed, false},
	{"chat cut short", chatPath, sse(textChunk) + `data: {"choices":[],"usage":{"prompt_t`, "", estimated, false},
	{"no usage", chatPath, `{"choices":[{"message":{"content":"12345678"}}]}`, "", estimated, false},
	{"usage elsewhere", chatPath, `{"choices":[{"message":{"content":"12345678",` + chatUsage + `}}]}`, "", estimated, false},
	{"negative usage", completionsPath, `{"choices":[{"text":"12345678"}],"usage":{"prompt_tokens":-5}}`, "", estimated, false},
	{"zeros", completionsPath, sse(`{"choices":[{"text":"12345678","finish_reason":"stop"}],"usage":{"prompt_tokens":0}}`),
		"", estimated, false},
	{"reasoning only in the total", chatPath, `{"usage":{"prompt_tokens":5,"completion_tokens":1,"total_tokens":9,` +
		`"prompt_tokens_details":null}}`, "", Usage{Input: 5, Output: 4}, true},
	{"embeddings", embeddingsPath, `{"data":[{"embedding":[0.1,-2]}],"usage":{"prompt_tokens":8}}`, "", Usage{Input: 8}, true},
	{"responses", responsesPath, `{"output":[],` + responsesUsage + `}`, "", billed, true},
	{"responses stream", responsesPath, sse(`{"response":{"usage":null}}`, `{"delta":"1234"}`) + "event: response.completed\n" +
		sse(`{"response":{"output":[{"content":[{"text":"1234"}]}],`+responsesUsage+`}}`), "", billed, true},
	{"responses cut short", responsesPath, sse(`{"delta":"12345678"}`, `{"text":"12345678"}`), "", estimated, false},
	{"messages stream", messagesPath, sse(messageStart, `{"delta":{"text":"1234"}}`,
		`{"usage":{"input_tokens":null,"output_tokens":7}}`, `{}`), "", billed, true},
	{"messages cut short", messagesPath, sse(messageStart, `{"delta":{"thinking":"1234567890123456789012345678"}}`),
		"", billed, false},
	{"compaction", messagesPath, `{"usage":{"input_tokens":5,"output_tokens":1,"iterations":[` +
		`{"type":"compaction","input_tokens":100,"output_tokens":10},{"type":"message","input_tokens":5,"output_tokens":1}]}}`,
		"", Usage{Input: 105, Output: 11}, true},
	{"gemini", geminiJSONPath, geminiLast, "", Usage{50, 20, 0, 7}, true},
	{"gemini stream", geminiSSEPath, sse(geminiFirst, geminiLast), "", Usage{50, 20, 0, 7}, true},
	{"gemini array", geminiSSEPath, "[" + geminiFirst + "\n,\n" + geminiLast + "]", "", Usage{50, 20, 0, 7}, true},
	{"gemini array cut short", geminiSSEPath, "[" + geminiFirst + ",", "", Usage{Input: 45, Output: 2}, false},
}

func TestUsageIsFoundWithAnyLineEndingAndSplit(t *testing.T) {
	for _, tc := range replies {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			body := strings.ReplaceAll(tc.body, "\n", ending)
			output := strings.Replace(body, strings.ReplaceAll(tc.removed, "\n", ending), "", 1)
			want := outcome{output, tc.want, tc.reported}
			for cut := range len(body) {
				got := meter(t, tc.path, io.MultiReader(strings.NewReader(body[:cut]), strings.NewReader(body[cut:])))
				if got != want {
					t.Errorf("%s, with %q, cut at %d:\ngot  %+v\nwant %+v", tc.name, ending, cut, got, want)
					break
				}
			}
		}
	}
}

func TestAUsageChunkThatTheClientAskedForStays(t *testing.T) {
	body := sse(textChunk, usageChunk, "[DONE]")
	response := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}
	m := mustRead(t, chatPath, withOptions(`{"include_usage":true}`)).Watch(response)
	if got := drain(t, m, m); got != (outcome{body, billed, true}) {
		t.Errorf("got %+v", got)
	}
}

func TestAStreamThatMayShrinkLosesItsLength(t *testing.T) {
	response := &http.Response{StatusCode: http.StatusOK, ContentLength: 9, Header: http.Header{"Content-Length": {"9"}}}
	mustRead(t, chatPath, streamRequest(chatPath)).Watch(response)
	if response.ContentLength != -1 || len(response.Header) != 0 {
		t.Errorf("length %d, header %v", response.ContentLength, response.Header)
	}
}

func TestACompressedResponseIsNotFree(t *testing.T) {
	response := &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Encoding": {"gzip"}},
		Body:       io.NopCloser(strings.NewReader("12345678")),
	}
	m := mustRead(t, chatPath, streamRequest(chatPath)).Watch(response)
	if got := drain(t, m, m); got != (outcome{"12345678", estimated, false}) {
		t.Errorf("got %+v", got)
	}
}

func TestBytesPassWithoutWaitingForMore(t *testing.T) {
	var upstream strings.Reader
	m := watch(t, chatPath, &upstream)
	for _, piece := range []string{
		": ping", "\n", sse(`{"choices":[]}`), `data: {"choices":[{"delta":{"content":"a`, "b", "\"}}]}\r\n\r", "\n",
		sse("[DONE]"),
	} {
		upstream.Reset(piece) // a second read of it would end the stream
		p := make([]byte, 100)
		n, err := m.Read(p)
		if string(p[:n]) != piece || err != nil {
			t.Fatalf("got %q and %v, want %q", p[:n], err, piece)
		}
	}
}

func TestAnUpstreamErrorFollowsAllItsBytes(t *testing.T) {
	const start = `data: {"id":`
	m := watch(t, chatPath, io.MultiReader(strings.NewReader(start), iotest.ErrReader(io.ErrUnexpectedEOF)))
	got, err := io.ReadAll(m)
	if string(got) != start || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestMemoryIsBoundedWhateverTheSize(t *testing.T) {
	huge := strings.Repeat("x", 1<<20)
	for name, body := range map[string]string{
		"text":    sse(`{"choices":[{"delta":{"content":"`+huge+`"}}]}`, usageChunk),
		"name":    sse(`{"`+huge+`":1}`, usageChunk),
		"nesting": sse(strings.Repeat("[", 1<<20), usageChunk),
		"usage":   sse(`{"usage":{"a":"`+huge+`"}}`, usageChunk),
		"events":  strings.Repeat(sse(textChunk), 10000) + sse(usageChunk),
		"JSON":    `{"a":"` + huge + `",` + chatUsage + `}`,
	} {
		m := watch(t, chatPath, strings.NewReader(body))
		var passed int64
		used := allocated(func() { passed, _ = io.Copy(io.Discard, m) })
		kept := cap(m.remover.buf) + cap(m.scanner.rawUsage)
		if kept > 30<<10 || used > 128<<10 {
			t.Errorf("%s: kept %d bytes, and allocated %d", name, kept, used)
		}
		usage, _ := m.Usage()
		if usage != billed || passed != int64(len(strings.TrimSuffix(body, sse(usageChunk)))) {
			t.Errorf("%s: usage %+v, and %d of %d bytes passed", name, usage, passed, len(body))
		}
	}
}

// pieces gives at most size bytes to each read.
type pieces struct {
	io.Reader
	size int
}

func (r pieces) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), r.size)]) }

func TestALongUsageChunkIsRemovedWholeOrNotAtAll(t *testing.T) {
	for length := maxHeldBytes - 2; length <= maxHeldBytes+2; length++ {
		chunk := sse(usageChunk + strings.Repeat(" ", length-len(sse(usageChunk))))
		want := outcome{sse(textChunk), billed, true}
		if length > maxHeldBytes {
			want.output += chunk
		}
		for _, size := range []int{1, 1000, 1 << 20} {
			if got := meter(t, chatPath, pieces{strings.NewReader(sse(textChunk) + chunk), size}); got != want {
				t.Errorf("%d bytes in pieces of %d: %d passed, with %+v", length, size, len(got.output), got.usage)
			}
		}
	}
}

func FuzzResponse(f *testing.F) {
	for _, tc := range replies {
		f.Add(tc.body, uint8(0), uint8(0))
		f.Add(strings.ReplaceAll(tc.body, "\n", "\r\n"), uint8(6), uint8(200))
	}
	f.Fuzz(func(t *testing.T, body string, upstreamSize, clientSize uint8) {
		for _, path := range paths {
			whole := meter(t, path, strings.NewReader(body))
			m := watch(t, path, iotest.DataErrReader(pieces{strings.NewReader(body), int(upstreamSize) + 1}))
			if split := drain(t, m, pieces{m, int(clientSize) + 1}); split != whole {
				t.Fatalf("%s:\nwhole %+v\nsplit %+v", path, whole, split)
			}
			u := whole.usage
			if min(u.CachedInput, u.CacheWrite, u.Output) < 0 || u.Input < u.CachedInput+u.CacheWrite {
				t.Fatalf("%s: usage %+v", path, u)
			}
			if whole.output != body && (m.remover == nil || !lacksOneUsageChunk(whole.output, body)) {
				t.Fatalf("%s: %q became %q", path, body, whole.output)
			}
		}
	})
}

func lacksOneUsageChunk(output, body string) bool {
	gap := len(body) - len(output)
	for at := 0; gap > 0 && at <= len(output); at++ {
		if body[:at] == output[:at] && body[at+gap:] == output[at:] && strings.Contains(body[at:at+gap], `"usage"`) {
			return true
		}
	}
	return false
}
