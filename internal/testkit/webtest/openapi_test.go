package webtest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/api"
	"github.com/rollcall/rollcall/internal/app/sidecar"
)

// contract holds real requests and replies against the document that the service serves.
type contract struct {
	t        *testing.T
	engine   *gin.Engine
	agg      *aggregator.Aggregator
	clock    *aggregatortest.Clock
	document *openapi3.T
	router   routers.Router
	answered map[string]bool // operations, by ID, that have succeeded
}

// newContract closes the document's open replies, so that a field or code that it lacks fails a test.
func newContract(t *testing.T) *contract {
	c := newOpenContract(t)
	c.eachReplySchema(closeSchema)
	return c
}

func (c *contract) eachReplySchema(visit func(*openapi3.Schema)) {
	for _, item := range c.document.Paths.Map() {
		for _, operation := range item.Operations() {
			for _, response := range operation.Responses.Map() {
				if content := response.Value.Content.Get("application/json"); content != nil {
					walkSchema(content.Schema, visit)
				}
			}
		}
	}
}

func closeSchema(schema *openapi3.Schema) {
	if len(schema.Properties) > 0 {
		schema.WithoutAdditionalProperties()
	}
	if codes, listed := schema.Extensions["x-extensible-enum"].([]any); listed {
		schema.Enum = codes
	}
}

func walkSchema(ref *openapi3.SchemaRef, visit func(*openapi3.Schema)) {
	if ref == nil {
		return
	}
	visit(ref.Value)
	walkSchema(ref.Value.Items, visit)
	walkSchema(ref.Value.AdditionalProperties.Schema, visit)
	for _, property := range ref.Value.Properties {
		walkSchema(property, visit)
	}
}

func newOpenContract(t *testing.T) *contract {
	c := &contract{t: t, engine: gin.New(), answered: map[string]bool{}}
	c.agg, c.clock = aggregatortest.New(t, aggregator.WithFlushInterval(time.Hour))
	httpapi.Register(c.engine, c.agg)
	httpapi.RegisterOperations(c.engine, c.agg)
	served := httptest.NewRecorder()
	c.engine.ServeHTTP(served, httptest.NewRequest(http.MethodGet, "/openapi.yaml", nil))
	var err error
	c.document, err = openapi3.NewLoader().LoadFromData(served.Body.Bytes())
	if err == nil {
		c.document.Servers = nil // "." is wherever the document came from
		c.router, err = legacy.NewRouter(c.document)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// check sends a request, which the document must allow or forbid as valid says.
func (c *contract) check(route, body string, valid bool, status int) {
	c.t.Helper()
	method, target, _ := strings.Cut(route, " ")
	newRequest := func() *http.Request {
		request := httptest.NewRequest(method, target, strings.NewReader(body))
		request.Header.Set("Content-Type", "application/json")
		if target == "/v1/restore" {
			request.Header.Set("Content-Type", "application/octet-stream")
		}
		return request
	}
	input := &openapi3filter.RequestValidationInput{Request: newRequest(), Options: &openapi3filter.Options{
		IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc,
	}}
	var err error
	input.Route, input.PathParams, err = c.router.FindRoute(input.Request)
	if err != nil {
		c.t.Fatalf("%s: %v", route, err)
	}
	if err := openapi3filter.ValidateRequest(c.t.Context(), input); (err == nil) != valid {
		c.t.Errorf("%s %s: the document says %v", route, body, err)
	}
	for name := range input.Request.URL.Query() {
		if valid && input.Route.Operation.Parameters.GetByInAndName("query", name) == nil {
			c.t.Errorf("%s: the document lacks the parameter %s", route, name)
		}
	}

	recorder := httptest.NewRecorder()
	c.engine.ServeHTTP(recorder, newRequest())
	output := &openapi3filter.ResponseValidationInput{RequestValidationInput: input, Status: recorder.Code, Header: recorder.Header(), Options: input.Options}
	if err := openapi3filter.ValidateResponse(c.t.Context(), output.SetBodyBytes(recorder.Body.Bytes())); err != nil || recorder.Code != status {
		c.t.Errorf("%s: status %d, want %d: %.200s: %v", route, recorder.Code, status, recorder.Body, err)
	}
	if recorder.Code < 300 {
		c.answered[input.Route.Operation.OperationID] = true
	}
}

func TestEveryRouteMatchesTheOpenAPIDocument(t *testing.T) {
	c := newContract(t)
	yesterday := c.clock.Now().Add(-24 * time.Hour).Format(time.RFC3339)
	for _, request := range []struct {
		route, body string
		status      int
	}{
		{"POST /v1/marks", `{"ids":[0,7,"u-9"],"event":null,"at":null}`, 202},
		{"POST /v1/marks?exact=true", `{"ids":["None"]}`, 202},
		{"POST /v1/marks/None?exact=false", "", 202},
		{"POST /v1/marks?sync=true", `[{"ids":[7],"event":"review","at":"` + yesterday + `"},{"ids":[]}]`, 200},
		{"POST /v1/marks?partial=true", `[{"ids":[7]},{"ids":[8],"at":"2001-01-01T00:00:00Z"}]`, 202},
		{"POST /v1/marks?partial=true&sync=true", `{"ids":["undefined"]}`, 200},
		{"POST /v1/marks/ann?event=review", "", 202},
		{"POST /v1/marks/8?sync=true", "", 200},
		{"POST /v1/marks/8?event=Signed+Up", "", 202},
		{"GET /v1/counts?events=Signed+*,%24,%E6%97%A5%E6%9C%AC", "", 200},
		{"POST /v1/flush", "", 200},
		{"POST /v1/sessions/s?exact=true", `{"ttl":"5s","join":[{"event":"review","ids":[7,"None"]}],"leave":[{"ids":[8]}]}`, 200},
		{"POST /v1/sessions/s", `{"ttl":null,"join":null,"leave":[{"event":null,"ids":[]}]}`, 200},
		{"POST /v1/sessions/s", "", 200},
		{"DELETE /v1/sessions/s", "", 204},
		{"GET /v1/active/count?last=2h&max_age=1s&event=never", "", 200},
		{"GET /v1/active?period=today&limit=1&cursor=", "", 200},
		{"GET /v1/active?from=2100-01-01&to=2100-01-02", "", 200},
		{"POST /v1/active/check?last=1d", `{"ids":[7,"nobody"]}`, 200},
		{"POST /v1/active/check?event=rev*&max_age=1s", `{"ids":[7]}`, 200},
		{"GET /v1/counts?events=rev*,never,none:*&last=2d&max_age=1s", "", 200},
		{"GET /v1/counts?events=*", "", 200},
		{"GET /v1/active/changes?last=1w", "", 400},
		{"GET /v1/retention?event=*&return_event=rev*", "", 200},
		{"POST /v1/last-seen?event=review", `{"ids":[7,"ann","nobody"]}`, 200},
		{"GET /v1/series?step=hour&last=1d", "", 200},
		{"GET /v1/series?period=2100", "", 200},
		{"GET /v1/retention?step=day&cohort=new&event=review&return_event=active", "", 200},
		{"POST /v1/segment?event=active", `{"all":[{"period":"all"}],"any":null,"none":[{"event":"review","last":"5m"}],"limit":1}`, 200},
		{"POST /v1/segment", `{"any":[{"last":"7d","min_days":2},{"period":"all","min_weeks":1},{"last":"5m","min_months":null}]}`, 200},
		{"POST /v1/segment?widen=true", `{"all":[{"period":"all","widen":false},{"last":"5m","widen":null}]}`, 200},
		{"GET /v1/active/count?last=5m&widen=true", "", 200},
		{"GET /v1/series?rolling=7&period=all", "", 200},
		{"GET /v1/retention?returns=on_or_after", "", 200},
		{"GET /v1/activity?id=ann&event=*&step=hour", "", 200},
		{"GET /v1/frequency?step=week", "", 200},
		{"GET /v1/lifecycle?event=review", "", 200},
		{"GET /v1/events?days=true", "", 200},
		{"GET /v1/events", "", 200},
		{"DELETE /v1/users/ann", "", 204},
		{"POST /v1/forget", `{"ids":[7,"u-9"],"event":"review"}`, 204},
		{"DELETE /v1/events?event=review", "", 204},
		{"DELETE /v1/events?event=active", "", 400},
		{"PATCH /v1/settings", `{"keep_minutes":null,"keep_days":"30d","discard":true}`, 200},
		{"POST /v1/reclaim", "", 200},
		{"GET /v1/backup", "", 200},
		{"POST /v1/restore", "not a backup", 400},
		{"POST /v1/arrivals/curves?event=*&gap=20m&lease=10s&wait=0s&limit=5", "", 200},
		{"POST /v1/marks/newcomer?sync=true", "", 200},
		{"POST /v1/arrivals/curves?wait=10s", `{"ack":null}`, 200},
		{"POST /v1/arrivals/curves?limit=0", `{"ack":[]}`, 200},
		{"POST /v1/arrivals/curves?gap=5m", "{}", 400},
		{"DELETE /v1/arrivals/unknown", "", 204},
		{"GET /v1/status", "", 200},
		{"GET /healthz", "", 200},
		{"GET /readyz", "", 200},
		{"GET /metrics", "", 200},
		{"GET /openapi.yaml", "", 200},
		{"GET /", "", 200},
		{"GET /v1/active/count?period=1999", "", 400},
		{"POST /v1/segment", `{"none":[{}]}`, 400},
	} {
		c.check(request.route, request.body, true, request.status)
	}
	var backup strings.Builder
	if err := c.agg.Backup(t.Context(), &backup); err != nil {
		t.Fatal(err)
	}
	c.check("POST /v1/restore", backup.String(), true, 200)
	for _, route := range api.Routes {
		if route.Query != nil {
			request, body := simplestRequest(route)
			c.check(request, body, true, 200)
		}
	}
	for path, body := range map[string]string{"active/check": `{"ids":[7]}`, "last-seen": `{"ids":[7]}`, "segment": `{"all":[{"period":"today"}]}`} {
		c.check("GET /v1/"+path+"?body="+url.QueryEscape(body), "", true, 200)
	}
	c.answered["changes"] = true // by TestEventsMatchTheOpenAPIDocument
	c.answered["export"] = true  // by TestExportMatchesTheOpenAPIDocument

	for path, item := range c.document.Paths.Map() {
		for method, operation := range item.Operations() {
			if !c.answered[operation.OperationID] {
				t.Errorf("%s %s was not tried", method, path)
			}
		}
	}
	for _, route := range c.engine.Routes() {
		item := c.document.Paths.Value(regexp.MustCompile(`\*(\w+)`).ReplaceAllString(route.Path, "{$1}"))
		if route.Path != api.DashboardFilesPath && (item == nil || item.GetOperation(route.Method) == nil) {
			t.Errorf("%s %s is not in the document", route.Method, route.Path)
		}
	}
}

// simplestRequest gives a query only what it requires, so that a new row of the route table is tried as it is.
func simplestRequest(route api.Route) (request, body string) {
	query := url.Values{}
	for _, param := range route.Params {
		switch {
		case param.IfMissing == "":
		case len(param.Schema.Enum) > 0:
			query.Set(param.Name, param.Schema.Enum[0])
		case strings.HasSuffix(param.Schema.Ref, "/Duration"):
			query.Set(param.Name, "1h")
		case strings.HasSuffix(param.Schema.Ref, "/Period"):
			query.Set(param.Name, "today")
		default: // this is also an ID and an event
			query.Set(param.Name, strconv.Itoa(max(1, param.Schema.Minimum)))
		}
	}
	if route.TakesUsers {
		body = `{"ids":[7,"nobody"]}`
	}
	return route.Method + " " + route.Path + "?" + query.Encode(), body
}

func TestWhatTheOpenAPIDocumentForbidsIsRefused(t *testing.T) {
	c := newContract(t)
	for _, body := range []string{`{}`, `{"ids":[""]}`, `{"ids":[1,null]}`, `{"ids":[1.5]}`, `{"ids":[1],"user":2}`, `{"ids":[1],"at":"noon"}`} {
		c.check("POST /v1/marks", body, false, 400)
	}
	for _, body := range []string{`{"ids":[1],"event":null}`, `{"ids":[1],"event":""}`, `{"ids":[1],"event":"a*"}`, `{"event":"a"}`} {
		c.check("POST /v1/forget", body, false, 400)
	}
	c.check("PATCH /v1/settings", `{"zone":"UTC"}`, false, 400)
	for _, route := range []string{"DELETE /v1/events", "DELETE /v1/events?event=a*", "GET /v1/active?limit=0", "GET /v1/active?limit=100001", "GET /v1/series?step=year", "GET /v1/retention?step=hour", "GET /v1/active/count?event=a%7Bb",
		"GET /v1/activity", "GET /v1/frequency?step=hour", "GET /v1/series?rolling=0", "GET /v1/counts", "GET /v1/counts?events=a,b*c", "GET /v1/active/changes?event=**", "POST /v1/marks/1?event=a*",
		"POST /v1/marks/1?event=a+", "POST /v1/marks/1?event=" + strings.Repeat("x", 65), "GET /v1/active?event=+a*", "GET /v1/active?event=a%0Ab"} {
		c.check(route, "", false, 400)
	}
}

func TestRefusalsOfAClosedAggregatorMatchTheOpenAPIDocument(t *testing.T) {
	c := newContract(t)
	if err := c.agg.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	c.check("POST /v1/marks/1", "", true, 503)
	c.check("GET /readyz", "", true, 503)
}

func TestRepliesAreOpenInTheDocumentAndClosedInItsTests(t *testing.T) {
	served, closed := newOpenContract(t), newContract(t)
	served.eachReplySchema(func(schema *openapi3.Schema) {
		if allowed := schema.AdditionalProperties.Has; allowed != nil && !*allowed {
			t.Errorf("the reply with %v allows no new field", schema.Required)
		}
	})
	for _, c := range []struct {
		schema, reply string
		documented    bool
	}{
		{"Warnings", `[{"code":"evicted","message":""},{"code":"replica","message":""}]`, true},
		{"Warnings", `[{"code":"new","message":""}]`, false},
		{"Warnings", `[{"code":"data_lost","message":"","new":1}]`, false},
		{"Error", `{"code":"new","message":""}`, false},
		{"Error", `{"code":"settings_conflict","message":""}`, true},
		{"Accepted", `{"accepted":1,"new":1}`, false},
	} {
		var reply any
		if err := json.Unmarshal([]byte(c.reply), &reply); err != nil {
			t.Fatal(err)
		}
		if err := served.document.Components.Schemas[c.schema].Value.VisitJSON(reply); err != nil {
			t.Errorf("the document forbids %s: %v", c.reply, err)
		}
		if err := closed.document.Components.Schemas[c.schema].Value.VisitJSON(reply); (err == nil) != c.documented {
			t.Errorf("of %s the closed document says %v", c.reply, err)
		}
	}
}

func TestExportMatchesTheOpenAPIDocument(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{})
	s.mark(`{"ids":[7,"ann"],"event":"course:1"}`)
	c := newOpenContract(t)
	content := c.document.Paths.Value("/v1/export").Get.Responses.Status(http.StatusOK).Value.Content.Get("text/event-stream")
	documented := content.Extensions["x-events"].(map[string]any)
	for _, query := range []string{"", "?id=ann&step=hour&last=1d", "?event=typo", "?period=2100"} {
		export := openStream(t, s.url+"v1/export"+query)
		for _, name := range []string{"rows", "end"} {
			ref := documented[name].(map[string]any)["$ref"].(string)
			schema := c.document.Components.Schemas[strings.TrimPrefix(ref, "#/components/schemas/")]
			walkSchema(schema, closeSchema)
			data, event := export.next(name), map[string]any{}
			if err := json.Unmarshal([]byte(data), &event); err != nil {
				t.Fatal(err)
			}
			if err := schema.Value.VisitJSON(event); err != nil {
				t.Errorf("%s: the %s %s: %v", query, name, data, err)
			}
		}
	}
	for _, query := range []string{"?step=year", "?id="} {
		c.check("GET /v1/export"+query, "", false, http.StatusBadRequest)
	}
	c.check("GET /v1/export?period=1999", "", true, http.StatusBadRequest)
}
