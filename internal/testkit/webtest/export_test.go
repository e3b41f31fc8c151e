package webtest

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/sidecar"
)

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
