package llm

import "net/http"

// This file has what OpenAI's APIs share.

// openAIStream is how chat and completions ask for a stream, and for its usage.
var openAIStream = fields{
	"stream":                       stream,
	"stream_options":               streamOptions,
	"stream_options.include_usage": includeUsage,
}

// openAIChunk is what the responses and chunks of chat and completions share.
var openAIChunk = fields{
	"usage":                 runningUsage,
	"choices":               payload,
	"choices.finish_reason": finishReason,
	"error":                 payload,
}

// cacheDetails are parts of the input.
type cacheDetails struct {
	Read    count `json:"cached_tokens"`
	Written count `json:"cache_write_tokens"`
}

type completionReport struct {
	Input  count        `json:"prompt_tokens"`
	Cache  cacheDetails `json:"prompt_tokens_details"`
	Output count        `json:"completion_tokens"`
	Total  count        `json:"total_tokens"`
}

func newCompletionReport() report { return new(completionReport) }

func (r *completionReport) usage() Usage {
	// Some compatible servers count reasoning only in the total.
	return newUsage(r.Input, r.Cache.Read, r.Cache.Written, max(r.Output, r.Total-r.Input))
}

func openAIError(status int, message string) object {
	kind := "invalid_request_error"
	var code any
	switch {
	case status == http.StatusTooManyRequests:
		kind = "rate_limit_error"
		code = "rate_limit_exceeded"
	case status >= http.StatusInternalServerError:
		kind = "server_error"
	}
	return object{"error": object{"message": message, "type": kind, "code": code, "param": nil}}
}
