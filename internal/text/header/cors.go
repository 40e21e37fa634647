package header

import (
	"net/http"
	"slices"
	"strings"

	"github.com/mete/mete/rules"
)

const exposed = "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset"

// AllowOrigin adds to a refusal the headers that let a page read it, if the rules
// list the page's origin. It reports whether the request is such a page's
// preflight. That must get 204, or the browser would report a network error and
// never send the request that is to get the refusal.
func AllowOrigin(response http.Header, method string, request http.Header, engine *rules.Engine) (preflight bool) {
	origins := request["Origin"]
	if len(origins) != 1 {
		return false
	}
	allowed := engine.Rules().Client.CORSOrigins
	listed := slices.ContainsFunc(allowed, func(origin string) bool { return sameOrigin(origin, origins[0]) })
	switch {
	case listed:
		response.Set("Access-Control-Allow-Origin", origins[0])
		response.Set("Access-Control-Allow-Credentials", "true")
		response.Add("Vary", "Origin")
	case slices.Contains(allowed, "*"): // browsers then approve no request with cookies
		response.Set("Access-Control-Allow-Origin", "*")
	default:
		return false
	}
	wanted := request.Get("Access-Control-Request-Method")
	if method != http.MethodOptions || wanted == "" {
		response.Set("Access-Control-Expose-Headers", exposed)
		return false
	}
	response.Set("Access-Control-Allow-Methods", wanted)
	if names := request["Access-Control-Request-Headers"]; len(names) > 0 {
		response.Set("Access-Control-Allow-Headers", strings.Join(names, ", "))
	}
	response.Set("Access-Control-Max-Age", "0") // the application answers the next one
	return true
}

// sameOrigin forgives what people add to an origin and browsers leave out.
func sameOrigin(written, sent string) bool {
	written = strings.ToLower(strings.TrimSuffix(written, "/"))
	if strings.HasPrefix(written, "https:") {
		written = strings.TrimSuffix(written, ":443")
	} else {
		written = strings.TrimSuffix(written, ":80")
	}
	return written != "*" && written == sent
}
