package llm

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
)

// gemini is Google's generateContent. It takes each name in two spellings.
var gemini = &API{
	request: newShape(fields{
		"model":                            model,
		"generationConfig":                 settings,
		"generationConfig.maxOutputTokens": maxOutput,
		"generationConfig.candidateCount":  choices,
		"systemInstruction.parts":          text,
		"contents.parts":                   text,
		"contents.parts.thoughtSignature":  ignored,
		"contents.parts.inlineData":        attachment,
		"contents.parts.fileData":          attachment,
		"tools":                            schema,

		"contents.parts.functionResponse.parts.inlineData": attachment,
		"contents.parts.functionResponse.parts.fileData":   attachment,
	}).withSnakeCase(),
	response: newShape(fields{
		"usageMetadata":                           runningUsage,
		"candidates":                              payload,
		"candidates.finishReason":                 finishReason,
		"candidates.content.parts.text":           text,
		"candidates.content.parts.functionCall":   text,
		"candidates.content.parts.executableCode": text,
	}),
	newReport: func() report { return new(geminiReport) },
	errorOf:   geminiError,
	readURL:   readGeminiURL,
}

var geminiPath = regexp.MustCompile(`^/models/(\w[\w.@-]*):(\w+)$`)

// geminiCall splits a path with no version. Both parts are empty if it is not Gemini's.
func geminiCall(path string) (name, action string) {
	parts := geminiPath.FindStringSubmatch(path)
	if parts == nil {
		return "", ""
	}
	return parts[1], parts[2]
}

func readGeminiURL(u *url.URL, call *Call) error {
	_, path := cutVersion(u.Path)
	name, action := geminiCall(path)
	if name == "" {
		return errors.New("the path names no model")
	}
	if call.Model != "" && strings.TrimPrefix(call.Model, "models/") != name {
		return errors.New("the path and the body name different models")
	}
	call.Model = name
	call.Stream = action == "streamGenerateContent"
	return checkGeminiQuery(u.RawQuery)
}

// checkGeminiQuery refuses the parameters by which Google's APIs filter or recode a response.
func checkGeminiQuery(raw string) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return errors.New("the query is malformed")
	}
	for name, values := range query {
		name = strings.ToLower(strings.TrimPrefix(name, "$"))
		for _, value := range values {
			otherFormat := name == "alt" && value != "sse" && value != "json"
			if otherFormat || name == "fields" || name == "callback" {
				return errors.New("the query's " + name + " could hide the response's usage")
			}
		}
	}
	return nil
}

type geminiReport struct {
	Input     count `json:"promptTokenCount"`
	ToolInput count `json:"toolUsePromptTokenCount"`
	Cached    count `json:"cachedContentTokenCount"`
	Output    count `json:"candidatesTokenCount"`
	Thoughts  count `json:"thoughtsTokenCount"`
}

func (r *geminiReport) usage() Usage {
	return newUsage(r.Input+r.ToolInput, r.Cached, 0, r.Output+r.Thoughts)
}

var geminiErrors = map[int]string{
	http.StatusBadRequest:            "INVALID_ARGUMENT",
	http.StatusUnauthorized:          "UNAUTHENTICATED",
	http.StatusForbidden:             "PERMISSION_DENIED",
	http.StatusNotFound:              "NOT_FOUND",
	http.StatusRequestEntityTooLarge: "INVALID_ARGUMENT",
	http.StatusTooManyRequests:       "RESOURCE_EXHAUSTED",
	http.StatusBadGateway:            "UNAVAILABLE",
	http.StatusServiceUnavailable:    "UNAVAILABLE",
	http.StatusGatewayTimeout:        "DEADLINE_EXCEEDED",
}

func geminiError(status int, message string) object {
	name := cmp.Or(geminiErrors[status], "UNKNOWN")
	return object{"error": object{"code": status, "message": message, "status": name}}
}
