package e2e

import (
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/mete/mete"
	"github.com/mete/mete/cmd/mete/internal/door/access"
	"github.com/mete/mete/cmd/mete/internal/door/api"
	"github.com/mete/mete/cmd/mete/internal/door/api/wire"
	"github.com/mete/mete/internal/fleet/redistest"
	"github.com/mete/mete/redisstore"
	"github.com/mete/mete/rulefile"
	"github.com/mete/mete/rules"
)

// loadSpec returns the operations of the API's port.
func loadSpec(t *testing.T) *openapi3.T { return loadPort(t, false) }

// loadPort returns the operations of the admin port, or the others.
func loadPort(t *testing.T, admin bool) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromFile("../docs/openapi.yaml")
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			if slices.Contains(operation.Tags, "admin") != admin {
				item.SetOperation(method, nil)
			}
		}
		if len(item.Operations()) == 0 {
			spec.Paths.Delete(path)
		}
	}
	return spec
}

func newAPI(t *testing.T, store mete.Store, token access.Token, ruleList string) http.Handler {
	text := "attributes: {tenant: {from: caller}, tokens: {from: caller}}\nrules: [" + ruleList + "]"
	file := must(rulefile.Parse("rules.yaml", []byte(text)))
	return api.New(must(rules.New(file.Set, store)), token, slog.New(slog.DiscardHandler))
}

func post(s http.Handler, path, body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost"+path, strings.NewReader(body)))
	return w
}

// routesOf returns the JSON calls that a server lists when it is asked for another.
func routesOf(s http.Handler) []string {
	listed := regexp.MustCompile(`/v1/\w+`).FindAllString(post(s, "/", "").Body.String(), -1)
	slices.Sort(listed)
	return slices.DeleteFunc(listed, func(path string) bool { return path == "/v1/auth" })
}

func TestOpenAPIHasEveryRoute(t *testing.T) {
	paths := loadSpec(t).Paths.Map()
	want := routesOf(newAPI(t, must(mete.NewMemory()), access.Token{}, "{name: all, limit: 1/s}"))
	if got := slices.Sorted(maps.Keys(paths)); !slices.Equal(got, want) {
		t.Errorf("the file has %v, and the server %v", got, want)
	}
	for path, item := range paths {
		if item.Post == nil || len(item.Operations()) != 1 {
			t.Errorf("%s should have POST alone", path)
		}
	}
}

func TestOpenAPIAndTheServerAcceptTheSameBodies(t *testing.T) {
	s := newAPI(t, must(mete.NewMemory()), access.Token{}, "{name: all, limit: 1000/s}")
	for path, item := range loadSpec(t).Paths.Map() {
		schema := item.Post.RequestBody.Value.Content.Get("application/json").Schema.Value

		_, listed, _ := strings.Cut(post(s, path, `{"?":1}`).Body.String(), "the fields are")
		fields := regexp.MustCompile(`\w{4,}`).FindAllString(listed, -1)
		if want := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(slices.Sorted(slices.Values(fields)), want) {
			t.Errorf("%s: the file has %v, and the server %v", path, want, fields)
		}

		example := map[string]any{}
		for name, field := range schema.Properties {
			example[name] = field.Value.Example
			if name == "ticket" {
				example[name] = "unknown"
			}
		}
		compare := func(body map[string]any) (valid bool) {
			text, _ := json.Marshal(body)
			w, err := post(s, path, string(text)), schema.VisitJSON(body)
			if (w.Code == http.StatusBadRequest) != (err != nil) {
				t.Errorf("%s %s: the server says %d %s, and the file %v", path, text, w.Code, w.Body, err)
			}
			return err == nil
		}
		if !compare(example) {
			t.Errorf("%s: the examples are invalid", path)
		}
		for _, name := range append(fields, "other") {
			body := maps.Clone(example)
			delete(body, name)
			compare(body)
			values := []any{nil, true, "text", 1.5, []any{}, map[string]any{"tenant": true}, map[string]any{"tenant": 1.5}}
			if field := schema.Properties[name]; field != nil && field.Value.Type.Is("integer") {
				values = append(values, *field.Value.Min-1, *field.Value.Min, *field.Value.Max, *field.Value.Max+1)
			}
			for _, body[name] = range values {
				compare(body)
			}
		}
	}
}

// A witness validates answers, and notes which parts of the file they use.
type witness struct {
	*testing.T
	spec *openapi3.T
	seen map[any]bool // of responses, headers, fields and enumerated values
}

// part is a field or an enumerated value of a schema.
type part struct {
	schema *openapi3.Schema
	name   any
}

// call posts the body, or makes a GET if there is none.
func (c witness) call(s http.Handler, target string, body io.Reader, status int, headers ...string) (ticket string) {
	c.Helper()
	method := http.MethodPost
	if body == nil {
		method = http.MethodGet
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, "http://localhost"+target, body)
	path := r.URL.Path
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Set(pair[0], pair[1])
	}
	s.ServeHTTP(w, r)
	operation := c.spec.Paths.Value(path).GetOperation(method)
	err := openapi3filter.ValidateResponse(c.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, Route: &routers.Route{Spec: c.spec, Operation: operation}},
		Status:                 w.Code, Header: w.Header(), Body: io.NopCloser(strings.NewReader(w.Body.String())),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
	if err != nil || w.Code != status {
		c.Fatalf("%s: got %d %s, want %d: %v", path, w.Code, w.Body, status, err)
	}
	c.seen[fmt.Sprint(path, status)] = true
	response := operation.Responses.Status(status).Value
	for name, header := range response.Headers {
		c.seen[header.Value] = c.seen[header.Value] || w.Header().Get(name) != ""
		w.Header().Del(name)
	}
	for name := range w.Header() {
		if !slices.Contains([]string{"Content-Type", "Date", "X-Content-Type-Options"}, name) {
			c.Errorf("%s %d: the file lacks the header %s", path, status, name)
		}
	}
	var answer map[string]any
	_ = json.Unmarshal(w.Body.Bytes(), &answer)
	c.note(response.Content.Get(w.Header().Get("Content-Type")).Schema.Value, answer)
	ticket, _ = answer["ticket"].(string)
	return ticket
}

func (c witness) note(schema *openapi3.Schema, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			if schema.AdditionalProperties.Schema != nil {
				continue
			}
			if schema.Properties[name] == nil {
				c.Fatalf("the file lacks the field %q", name)
			}
			c.seen[part{schema, name}] = true
			c.note(schema.Properties[name].Value, member)
		}
	case []any:
		for _, item := range value {
			c.note(schema.Items.Value, item)
		}
	default:
		c.seen[part{schema, value}] = true
	}
}

func (c witness) wantAllSeen(schema *openapi3.Schema) {
	for _, value := range schema.Enum {
		if !c.seen[part{schema, value}] {
			c.Errorf("no answer has the value %v", value)
		}
	}
	for name, field := range schema.Properties {
		if !c.seen[part{schema, name}] {
			c.Errorf("no answer has the field %q", name)
		}
		c.wantAllSeen(field.Value)
	}
	if schema.Items != nil {
		c.wantAllSeen(schema.Items.Value)
	}
}

func TestOpenAPIDescribesEveryAnswerAndNoOther(t *testing.T) {
	c, text := witness{t, loadSpec(t), map[any]bool{}}, strings.NewReader
	redis := redistest.Start(t)
	store := must(redisstore.Open(redis.URL, redisstore.WithNodes(1), redisstore.WithTimeout(5*time.Second),
		redisstore.WithLogger(slog.New(slog.DiscardHandler))))
	defer store.Close()
	s := newAPI(t, store, access.Token{}, "{name: api, limit: 1/h, on_failure: refuse}, {name: here, limit: 9/h},"+
		"{name: trial, limit: 9/h, shadow: true}")
	var token access.Token
	if err := token.UnmarshalText([]byte("long-enough-secret")); err != nil {
		t.Fatal(err)
	}
	guarded := newAPI(t, must(mete.NewMemory()), token, "{name: api, limit: 1/h}")
	const acme = `{"attributes":{"tenant":"acme"}}`

	ticket := `{"ticket":"` + c.call(s, "/v1/take", text(`{"attributes":{},"hold_ms":600000}`), 200) + `"}`
	c.call(s, "/v1/take", text(acme), 429)
	c.call(s, "/v1/take", text(`{"attributes":{},"cost":2}`), 429)
	c.call(s, "/v1/usage", text(acme), 200)
	for _, path := range routesOf(s) {
		c.call(s, path, text("{}"), 400)
		c.call(guarded, path, text("{}"), 401)
		c.call(s, path, text("{}"), 403, "Origin", "https://other.test")
		c.call(s, path, iotest.ErrReader(os.ErrDeadlineExceeded), 408)
		c.call(s, path, text(strings.Repeat(" ", wire.MaxBody+1)), 413)
	}
	for _, path := range []string{"/v1/renew", "/v1/settle"} {
		c.call(s, path, text(ticket), 200)
		c.call(s, path, text(`{"ticket":"unknown"}`), 404)
	}
	reports := newAPI(t, must(mete.NewMemory(mete.WithMaxMemory(16<<10))), access.Token{},
		"{name: used, key: [tenant], limit: 9/h, cost: tokens, postpaid: true, on_failure: allow}")
	for tenant := range 1000 { // the later ones find no room, and go unrecorded
		c.call(reports, "/v1/take", text(fmt.Sprintf(`{"attributes":{"tenant":%d,"tokens":5}}`, tenant)), 200)
	}
	redis.Kill()
	c.call(s, "/v1/take", text(acme), 503)
	c.call(s, "/v1/usage", text(acme), 200)
	c.call(s, "/v1/renew", text(ticket), 503)
	c.call(s, "/v1/settle", text(ticket), 503)
	c.wantEveryAnswerSeen()
}

func (c witness) wantEveryAnswerSeen() {
	for path, item := range c.spec.Paths.Map() {
		for _, operation := range item.Operations() {
			for status, response := range operation.Responses.Map() {
				if !c.seen[path+status] {
					c.Errorf("%s never answered %s", path, status)
				}
				for name, header := range response.Value.Headers {
					if !c.seen[header.Value] {
						c.Errorf("no answer has the header %s", name)
					}
				}
				for _, media := range response.Value.Content {
					c.wantAllSeen(media.Schema.Value)
				}
			}
		}
	}
}
