package llm

import "fmt"

// A reply is one answer in each of its forms.
type reply struct {
	whole       string
	start, rest []string // a stream's events: through the opening, and after it
	failure     string   // the event that takes the place of the rest
}

// A model that is given a tool calls it, after its text.
const toolName = "weather"

func data(format string, args ...any) string {
	return "data: " + fmt.Sprintf(format, args...) + "\n\n"
}

// event gives an event whose JSON repeats its name as the type.
func event(name, fields string, args ...any) string {
	return "event: " + name + "\n" + data(`{"type":%q,%s}`, name, fmt.Sprintf(fields, args...))
}

func chatReply(asked request, b bill) reply {
	usage := fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,`+
		`"prompt_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d},`+
		`"completion_tokens_details":{"reasoning_tokens":%d}}`,
		b.input(), b.output(), b.cached, b.written, b.reasoning)
	calls := ""
	if len(asked.Tools) > 0 {
		calls = fmt.Sprintf(`{"index":0,"id":"t","type":"function","function":{"name":%q,"arguments":"{}"}}`, toolName)
	}
	noUsage := ""
	if asked.Options.IncludeUsage {
		noUsage = `,"usage":null`
	}
	const chunk = `{"id":"c","choices":[{"index":0,"delta":{"content":%q,"tool_calls":[%s]}}]%s}`
	r := reply{
		whole: fmt.Sprintf(`{"id":"c","choices":[{"index":0,"message":{"content":%q,"tool_calls":[%s]}}],"usage":%s}`,
			opening+ending, calls, usage),
		start:   []string{data(chunk, opening, "", noUsage)},
		rest:    []string{data(chunk, ending, calls, noUsage)},
		failure: data(`{"error":{"message":"overloaded","type":"server_error"}}`),
	}
	if asked.Options.IncludeUsage {
		r.rest = append(r.rest, data(`{"id":"c","choices":[],"usage":%s}`, usage))
	}
	r.rest = append(r.rest, data("[DONE]"))
	return r
}

func responsesReply(asked request, b bill) reply {
	usage := fmt.Sprintf(`{"input_tokens":%d,"output_tokens":%d,`+
		`"input_tokens_details":{"cached_tokens":%d,"cache_write_tokens":%d},`+
		`"output_tokens_details":{"reasoning_tokens":%d}}`,
		b.input(), b.output(), b.cached, b.written, b.reasoning)
	output := fmt.Sprintf(`{"type":"message","content":[{"type":"output_text","text":%q}]}`, opening+ending)
	if len(asked.Tools) > 0 {
		output += fmt.Sprintf(`,{"type":"function_call","call_id":"t","name":%q,"arguments":"{}"}`, toolName)
	}
	whole := fmt.Sprintf(`{"id":"r","status":"completed","output":[%s],"usage":%s}`, output, usage)
	return reply{
		whole: whole,
		start: []string{
			event("response.created", `"response":{"id":"r","status":"in_progress","output":[],"usage":null}`),
			event("response.output_text.delta", `"delta":%q`, opening),
		},
		rest: []string{
			event("response.output_text.delta", `"delta":%q`, ending),
			event("response.completed", `"response":%s`, whole),
		},
		failure: event("error", `"code":"server_error","message":"overloaded"`),
	}
}

func messagesReply(asked request, b bill) reply {
	const message = `{"id":"m","type":"message","role":"assistant","content":[%s],"usage":{"input_tokens":%d,` +
		`"cache_read_input_tokens":%d,"cache_creation_input_tokens":%d,"output_tokens":%d}}`
	const delta = `"index":0,"delta":{"type":"text_delta","text":%q}`
	content := fmt.Sprintf(`{"type":"text","text":%q}`, opening+ending)
	r := reply{
		start: []string{
			event("message_start", `"message":`+message, "", b.fresh, b.cached, b.written, 1),
			event("content_block_start", `"index":0,"content_block":{"type":"text","text":""}`),
			event("content_block_delta", delta, opening),
		},
		rest:    []string{event("content_block_delta", delta, ending), event("content_block_stop", `"index":0`)},
		failure: event("error", `"error":{"type":"overloaded_error","message":"overloaded"}`),
	}
	if len(asked.Tools) > 0 {
		call := fmt.Sprintf(`{"type":"tool_use","id":"t","name":%q,"input":{}}`, toolName)
		content += "," + call
		r.rest = append(r.rest,
			event("content_block_start", `"index":1,"content_block":%s`, call),
			event("content_block_stop", `"index":1`))
	}
	r.whole = fmt.Sprintf(message, content, b.fresh, b.cached, b.written, b.output())
	r.rest = append(r.rest,
		event("message_delta", `"delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":%d}`, b.output()),
		"event: message_stop\n"+data(`{"type":"message_stop"}`))
	return r
}

func geminiReply(asked request, b bill) reply {
	const fromTools = 20 // Gemini reports this part of the input apart
	usage := fmt.Sprintf(`,"usageMetadata":{"promptTokenCount":%d,"toolUsePromptTokenCount":%d,`+
		`"cachedContentTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d}`,
		b.input()-fromTools, fromTools, b.cached, b.visible, b.reasoning)
	call := ""
	if len(asked.Tools) > 0 {
		call = fmt.Sprintf(`,{"functionCall":{"name":%q,"args":{}}}`, toolName)
	}
	const chunk = `{"candidates":[{"content":{"role":"model","parts":[{"text":%q}%s]}%s}]%s}`
	const finished = `,"finishReason":"STOP"`
	return reply{
		whole:   fmt.Sprintf(chunk, opening+ending, call, finished, usage),
		start:   []string{data(chunk, opening, "", "", "")},
		rest:    []string{data(chunk, ending, call, finished, usage)},
		failure: data(`{"error":{"code":503,"message":"overloaded","status":"UNAVAILABLE"}}`),
	}
}
