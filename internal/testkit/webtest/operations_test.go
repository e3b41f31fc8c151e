package webtest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/testkit"
)

func TestTheEndsOfOperationsMatchTheOpenAPIDocument(t *testing.T) {
	c := newOpenContract(t)
	server := httptest.NewServer(c.engine)
	defer server.Close()
	s := site{t: t, url: server.URL + "/"}
	s.mark(`{"ids":[7,"ann"]}`)
	backup := string(s.send(http.MethodGet, "v1/backup", "", http.StatusOK))
	for _, test := range []struct{ method, target, body, want string }{
		{http.MethodDelete, "/v1/users/7", "", `{"erased":1}`},
		{http.MethodPost, "/v1/forget", `{"ids":[7,"ann","nobody"]}`, `{"erased":2}`},
		{http.MethodDelete, "/v1/events?event=review", "", `{}`},
		{http.MethodPatch, "/v1/settings", `{"keep_days":"800d"}`, `"keep_days":"800d"`},
		{http.MethodPost, "/v1/reclaim", "", `"removed":`},
		{http.MethodPost, "/v1/restore", backup, `"marks":`},
	} {
		request, err := http.NewRequestWithContext(t.Context(), test.method, server.URL+test.target, strings.NewReader(test.body))
		testkit.Must(t, err)
		request.Header.Set("Accept", "text/event-stream")
		response, err := http.DefaultClient.Do(request)
		testkit.Must(t, err)
		events, err := io.ReadAll(response.Body)
		_ = response.Body.Close()
		testkit.Must(t, err)
		_, end, _ := strings.Cut(string(events), "event: end\ndata: ")
		if !strings.Contains(end, test.want) {
			t.Fatalf("%s answers %q, want an end with %s", test.target, events, test.want)
		}

		route, _, err := c.router.FindRoute(request)
		testkit.Must(t, err)
		content := route.Operation.Responses.Status(http.StatusOK).Value.Content.Get("text/event-stream")
		ref := content.Extensions["x-events"].(map[string]any)["end"].(map[string]any)["$ref"].(string)
		schema := c.document.Components.Schemas[strings.TrimPrefix(ref, "#/components/schemas/")]
		walkSchema(schema, closeSchema)
		var event any
		testkit.Must(t, json.Unmarshal([]byte(end), &event))
		if err := schema.Value.VisitJSON(event); err != nil {
			t.Errorf("%s: %v", test.target, err)
		}
	}
}
