package llm

import (
	"cmp"
	"net/http"
)

// anthropic is Anthropic's Messages API.
var anthropic = &API{
	request: newShape(fields{
		"model":                           model,
		"max_tokens":                      maxOutput,
		"stream":                          stream,
		"system":                          text,
		"system.type":                     ignored,
		"messages":                        text,
		"messages.role":                   ignored,
		"messages.content.type":           ignored,
		"messages.content.signature":      ignored,
		"messages.content.source":         attachment,
		"messages.content.content.type":   ignored,
		"messages.content.content.source": attachment, // in a tool's result
		"tools":                           schema,
	}),
	response: newShape(fields{
		"usage":            finalUsage, // also in message_delta
		"content.text":     text,
		"content.thinking": text,
		"content.input":    text,
		// In a stream.
		"message.usage":      runningUsage,
		"delta.text":         text,
		"delta.thinking":     text,
		"delta.partial_json": text,
	}),
	newReport: func() report { return new(anthropicReport) },
	errorOf:   anthropicError,
}

// anthropicCounts has the cache figures beside the input, not within it.
type anthropicCounts struct {
	Input      count `json:"input_tokens"`
	CacheRead  count `json:"cache_read_input_tokens"`
	CacheWrite count `json:"cache_creation_input_tokens"`
	Output     count `json:"output_tokens"`
}

type anthropicReport struct {
	anthropicCounts
	Iterations []struct {
		anthropicCounts
		Type string `json:"type"`
	} `json:"iterations"`
}

func (r *anthropicReport) usage() Usage {
	sum := r.anthropicCounts
	for _, step := range r.Iterations {
		billedApart := step.Type == "compaction" || step.Type == "advisor_message"
		if billedApart {
			sum.Input += step.Input
			sum.CacheRead += step.CacheRead
			sum.CacheWrite += step.CacheWrite
			sum.Output += step.Output
		}
	}
	return newUsage(sum.Input+sum.CacheRead+sum.CacheWrite, sum.CacheRead, sum.CacheWrite, sum.Output)
}

var anthropicErrors = map[int]string{
	http.StatusBadRequest:            "invalid_request_error",
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
	http.StatusGatewayTimeout:        "timeout_error",
}

func anthropicError(status int, message string) object {
	kind := cmp.Or(anthropicErrors[status], "api_error")
	return object{"type": "error", "error": object{"type": kind, "message": message}}
}
