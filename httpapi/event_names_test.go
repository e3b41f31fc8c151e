package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

var wideNames = []string{"Signed Up", "a+b", "a&b=c", "course:日本語", `"q"`, "<b>", `50%\`}

func decode[Reply any](t *testing.T, text string) (reply Reply) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &reply); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return reply
}

func TestWideEventNamesPassThroughEveryRoute(t *testing.T) {
	redistest.Slow(t)
	for _, name := range wideNames {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			escaped, quoted := url.QueryEscape(name), strconv.Quote(name)
			event, backup := "event="+escaped, ""
			onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
				httpapi.RegisterOperations(s.engine, s.agg)
				s.markAll("a b", "9") // what a+b would be, if it were decoded twice
				s.expect(202, "POST /v1/marks/1?"+event, "")
				s.expect(202, "POST /v1/marks?partial=true", `{"ids":[2],"event":`+quoted+`}`).expectPartial(t, 1)
				s.markAll(name, "3")

				s.peer.expectActive(event, "1", "2", "3")
				s.peer.expectActive(event+"*", "1", "2", "3")
				cursor := s.expect(200, "GET /v1/active?limit=2&"+event, "").NextCursor
				if r := s.peer.expect(200, "GET /v1/active?cursor="+cursor, ""); !slices.Equal(r.IDs, []string{"3"}) {
					t.Errorf("the second page is %s", r.text)
				}
				if got := s.follow(event).next("snapshot").IDs; !slices.Equal(got, []string{"1", "2", "3"}) {
					t.Errorf("the stream starts with %q", got)
				}
				for _, c := range []struct{ route, body, want string }{
					{"GET /v1/active/count?" + event, "", `"count":3`},
					{"POST /v1/active/check?" + event, `{"ids":[1,9]}`, `{"1":true,"9":false}`},
					{"POST /v1/last-seen?" + event, `{"ids":[1,9]}`, `"precision":"minute"},"9":null`},
					{"GET /v1/series?period=today&" + event, "", `"count":3`},
					{"GET /v1/retention?step=day&period=today&event=*&return_event=" + escaped, "", `"size":4,"returned":[3]`},
					{"GET /v1/activity?id=1&" + event, "", `"streak":1`},
					{"GET /v1/frequency?period=today&" + event, "", `"users":[3]`},
					{"GET /v1/lifecycle?period=today&" + event, "", `"new":3`},
					{"POST /v1/segment", `{"all":[{"last":"5m","event":` + quoted + `}]}`, `"ids":["1","2","3"]`},
					{"GET /metrics", "", fmt.Sprintf("\nrollcall_active_users{event=%s} 3\n", quoted)},
				} {
					if r := s.peer.expect(200, c.route, c.body); !strings.Contains(r.text, c.want) {
						t.Errorf("%s = %.300s, want %s", c.route, r.text, c.want)
					}
				}
				if r := s.peer.expect(200, "GET /v1/counts?events=active,"+escaped, ""); r.Counts[name] != 3 {
					t.Errorf("counts = %s", r.text)
				}
				listed := decode[struct {
					Events []string
					Days   map[string]any
				}](t, s.peer.expect(200, "GET /v1/events?days=true", "").text)
				if !slices.Contains(listed.Events, name) || listed.Days[name] == nil {
					t.Errorf("events = %+v", listed)
				}
				inReplies, _ := json.Marshal(name)
				if r := s.peer.expect(200, "GET /v1/export?"+event, ""); !strings.Contains(r.text, `"event":`+string(inReplies)) {
					t.Errorf("export = %s", r.text)
				}

				s.expect(204, "POST /v1/forget", `{"ids":[2],"event":`+quoted+`}`)
				backup = s.expect(200, "GET /v1/backup", "").text
				s.expect(204, "DELETE /v1/events?"+event, "")
				s.expectActive("event=*", "9")
			})

			now := time.Date(2000, 1, 1, 0, 1, 0, 0, time.UTC) // by the site's fake clock
			agg := rig.New(t, redistest.Mini(t), rig.Config{Now: now}).Start()
			restored := serviceOn(t, agg)
			httpapi.RegisterOperations(restored.engine, restored.agg)
			restored.expect(200, "POST /v1/restore", backup)
			restored.expectActive(event, "1", "3")
		})
	}
}
