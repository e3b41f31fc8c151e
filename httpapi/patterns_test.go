package httpapi_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestEveryQueryTakesAPatternAsTheUnionOfItsEvents(t *testing.T) {
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, store *redistest.Server) {
		onSite(t, store, http1, func(t *testing.T, s *site) {
			yesterday := time.Now().Add(-24 * time.Hour).Format(time.RFC3339)
			// The event "union" gets every mark of the tenants.
			for _, marks := range []struct{ event, fields string }{
				{"tenant:a", `"ids":[1,2,"ann"],"at":"` + yesterday + `"`}, {"tenant:b", `"ids":[2,3],"at":"` + yesterday + `"`},
				{"tenant:a", `"ids":[3,"bob"]`}, {"tenant:c", `"ids":[1,3,"bob"]`},
			} {
				s.peer.expect(200, "POST /v1/marks?sync=true", `[{"event":"`+marks.event+`",`+marks.fields+`},{"event":"union",`+marks.fields+`}]`)
			}
			s.peer.markAll("tenants", "2", "9")
			s.peer.markAll("active", "1", "8")

			for _, request := range []func(event string) (route, body string){
				func(e string) (string, string) { return "GET /v1/active/count?last=2d&event=" + e, "" },
				func(e string) (string, string) { return "GET /v1/active?event=" + e, "" },
				func(e string) (string, string) { return "POST /v1/active/check?event=" + e, `{"ids":[1,2,"bob"]}` },
				func(e string) (string, string) { return "POST /v1/last-seen?event=" + e, `{"ids":[1,2,9]}` },
				func(e string) (string, string) { return "GET /v1/series?last=2d&event=" + e, "" },
				func(e string) (string, string) { return "GET /v1/retention?last=2d&cohort=new&event=" + e, "" },
				func(e string) (string, string) {
					return "GET /v1/retention?last=2d&event=tenant:b&return_event=" + e, ""
				},
				func(e string) (string, string) {
					return "POST /v1/segment?event=" + e, `{"all":[{"period":"yesterday"},{"last":"5m"}]}`
				},
				func(e string) (string, string) {
					return "POST /v1/segment", `{"all":[{"last":"5m","event":"active"}],"none":[{"last":"5m","event":"` + e + `"}]}`
				},
			} {
				route, body := request("tenant:*")
				got := s.expect(200, route, body).text
				if route, body := request("union"); got != s.expect(200, route, body).text {
					t.Errorf("%s %s = %s, but with the pattern %s", route, body, s.send(route, body).text, got)
				}
			}
			s.expectActive("event=tenant:*", "1", "3", "bob")
			s.expectActive("event=*", "1", "2", "3", "8", "9", "bob")

			for _, again := range []string{"", "&event=tenant:*"} {
				page := s.expect(200, "GET /v1/active?limit=2&last=2d&event=tenant:*", "")
				ids := page.IDs
				for page.NextCursor != "" {
					page = s.peer.expect(200, "GET /v1/active?limit=2&cursor="+page.NextCursor+again, "")
					ids = append(ids, page.IDs...)
				}
				slices.Sort(ids)
				if !slices.Equal(ids, []string{"1", "2", "3", "ann", "bob"}) {
					t.Errorf("the pages have %q", ids)
				}
			}
		})
	})
}

func TestMarksAndErasesRefusePatterns(t *testing.T) {
	s := newService(t)
	s.markAll("tenant:a", "1")
	for _, sync := range []string{"sync=true", "sync=false"} {
		s.send("POST /v1/marks/2?event=tenant:*&"+sync, "").expectRefusal(t, 400, "bad_request", "is a pattern")
		s.send("POST /v1/marks?"+sync, `[{"ids":[2]},{"ids":[2],"event":"*"}]`).expectRefusal(t, 400, "bad_request", "is a pattern")
	}
	s.send("DELETE /v1/users/1?event=tenant:*", "").expectRefusal(t, 400, "bad_request", "event")
	s.expectActive("event=*", "1")
}
