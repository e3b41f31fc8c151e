package webtest

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/app/sidecar"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// stream is a client of the changes that fails its test if it waits too long.
type stream struct {
	t     *testing.T
	lines *bufio.Scanner
}

func openStream(t *testing.T, url string) stream {
	t.Helper()
	return openStreamWith(t, http.DefaultClient, url)
}

func openStreamWith(t *testing.T, client *http.Client, url string) stream {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), pagePatience)
	t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	if response.StatusCode != http.StatusOK {
		t.Fatalf("GET %s: %s", url, response.Status)
	}
	return stream{t, bufio.NewScanner(response.Body)}
}

// next returns the data of the next event with that name.
func (s stream) next(name string) string {
	s.t.Helper()
	for s.lines.Scan() {
		if s.lines.Text() == "event: "+name && s.lines.Scan() {
			return strings.TrimPrefix(s.lines.Text(), "data: ")
		}
	}
	s.t.Fatalf("the stream ended without a %s: %v", name, s.lines.Err())
	return ""
}

func TestEventsMatchTheOpenAPIDocument(t *testing.T) {
	redis := redistest.Mini(t)
	s, _ := sidecarSite(t, sidecar.Config{Redis: sidecar.RedisConfig{URL: redis.URL()}})
	changes := openStream(t, s.url+"v1/active/changes?event=course:*")
	byEvent := openStream(t, s.url+"v1/active/changes?event=course:*&by=event&id=7&id=8")
	sent := map[string][]string{"snapshot": {changes.next("snapshot"), byEvent.next("snapshot")}} // with a warning
	s.mark(`{"ids":[7],"event":"course:1"}`)
	sent["change"] = []string{changes.next("change"), byEvent.next("change")}
	redis.Stop()
	sent["trouble"] = []string{changes.next("trouble")}
	redis.Start()

	document := newOpenContract(t).document
	content := document.Paths.Value("/v1/active/changes").Get.Responses.Status(http.StatusOK).Value.Content.Get("text/event-stream")
	documented := content.Extensions["x-events"].(map[string]any)
	for name, texts := range sent {
		ref := documented[name].(map[string]any)["$ref"].(string)
		schema := document.Components.Schemas[strings.TrimPrefix(ref, "#/components/schemas/")]
		if allowed := schema.Value.AdditionalProperties.Has; allowed != nil && !*allowed {
			t.Errorf("a %s allows no new field", name)
		}
		walkSchema(schema, closeSchema)
		for _, data := range texts {
			event := map[string]any{}
			if err := json.Unmarshal([]byte(data), &event); err != nil {
				t.Fatal(err)
			}
			if err := schema.Value.VisitJSON(event); err != nil {
				t.Errorf("the %s %s: %v", name, data, err)
			}
		}
	}
}

func TestTheSidecarTakesAStreamOfTheMostAndLongestIDs(t *testing.T) {
	s, _ := sidecarSite(t, sidecar.Config{})
	ids := make([]string, 1000)
	for i := range ids {
		ids[i] = strings.Repeat("é", 127) + string(rune(0x100+i)) // 256 bytes, which are all escaped
	}
	s.mark(`{"ids":["stranger","` + ids[999] + `"]}`)
	changes := openStream(t, s.url+"v1/active/changes?"+url.Values{"id": ids}.Encode())
	if got := changes.next("snapshot"); got != `{"ids":["`+ids[999]+`"],"more":false}` {
		t.Errorf("the snapshot is %s", got)
	}
}
