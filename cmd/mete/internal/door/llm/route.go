package llm

import (
	"net/http"
	"regexp"
	"strings"
)

// A Kind says whether a request costs tokens.
type Kind int

// The kinds of request.
const (
	Unknown Kind = iota // none of the calls below
	Metered             // a call to a model
	Free                // token counting, or a list of models
)

// modelList matches the list and one model of it. No segment can be a dot, or hold an escape.
var modelList = regexp.MustCompile(`^/models(/\w[\w.:@-]*)*$`)

// Route returns the API that a request belongs to. It is nil only for Unknown.
// The path must be spelled as the API spells it, since another spelling may be another call.
// It may lack the version, which is then in the upstream's own path.
func Route(method, path string) (*API, Kind) {
	version, rest := cutVersion(path)
	switch method {
	case http.MethodPost:
		return routePost(rest)
	case http.MethodGet:
		callsModel := strings.HasSuffix(strings.ToLower(rest), "generatecontent")
		if callsModel || !modelList.MatchString(rest) {
			return nil, Unknown
		}
		if version == "/v1beta" {
			return gemini, Free
		}
		return chat, Free
	}
	return nil, Unknown
}

func routePost(path string) (*API, Kind) {
	switch path {
	case "/chat/completions":
		return chat, Metered
	case "/completions":
		return completions, Metered
	case "/embeddings":
		return embeddings, Metered
	case "/responses":
		return responses, Metered
	case "/responses/input_tokens":
		return responses, Free
	case "/messages":
		return anthropic, Metered
	case "/messages/count_tokens":
		return anthropic, Free
	}
	switch _, action := geminiCall(path); action {
	case "generateContent", "streamGenerateContent":
		return gemini, Metered
	case "countTokens":
		return gemini, Free
	}
	return nil, Unknown
}

func cutVersion(path string) (version, rest string) {
	for _, version := range []string{"/v1", "/v1beta"} {
		rest, found := strings.CutPrefix(path, version)
		if found && strings.HasPrefix(rest, "/") {
			return version, rest
		}
	}
	return "", path
}
