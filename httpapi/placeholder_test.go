package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

type zeroUUID [16]byte

func (zeroUUID) String() string { return "00000000-0000-0000-0000-000000000000" }

var placeholders = []string{
	"undefined", "null", "NULL", "(null)", "None", "NaN", "<nil>", "-", "[object Object]", "anonymousUser", "AnonymousUser", zeroUUID{}.String(),
}

func (s *service) expectAccepted(want int, route, body string) reply {
	s.t.Helper()
	r := s.send(route, body)
	if r.status/100 != 2 || r.Accepted != want {
		s.t.Errorf("%s = %d %s, want %d accepted", route, r.status, r.text, want)
	}
	return r
}

func (s *service) expectBadIDs(want int) {
	s.t.Helper()
	if got := s.agg.Stats().Refused.BadID; got != uint64(want) {
		s.t.Errorf("%d IDs were refused, want %d", got, want)
	}
}

func TestABatchSkipsPlaceholdersUnlessItIsExact(t *testing.T) {
	ids, _ := json.Marshal(append([]string{"ann"}, placeholders...))
	body := fmt.Sprintf(`[{"ids":%s},{"ids":["null"],"event":"nobody"}]`, ids)
	for _, c := range []struct{ sync, partial bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			s := newService(t)
			route := fmt.Sprintf("POST /v1/marks?sync=%t&partial=%t", c.sync, c.partial)
			r := s.expectAccepted(1, route, body)
			if c.partial && (len(r.Refused) != len(placeholders)+1 || r.Refused[0].Index != 1 || r.Refused[0].Code != "bad_id") {
				t.Errorf("reply = %s, want each placeholder refused", r.text)
			}
			s.expectActive("event=*", "ann")
			s.expectBadIDs(len(placeholders) + 1)

			s.expectAccepted(len(placeholders)+2, route+"&exact=true", body)
			s.expectBadIDs(len(placeholders) + 1)
			got := s.expect(200, "GET /v1/active", "").IDs
			slices.Sort(got)
			if !slices.Equal(got, slices.Sorted(slices.Values(append([]string{"ann"}, placeholders...)))) {
				t.Errorf("users = %q, want every ID", got)
			}
			s.expectAccepted(1, route, body)
			s.expectBadIDs(2 * (len(placeholders) + 1))
		})
	}
}

func TestAPlaceholderInThePathIsNobodyUnlessItIsExact(t *testing.T) {
	redistest.Slow(t)
	for _, query := range []string{"?sync=false", "?sync=true", "?event=review"} {
		s := newService(t)
		for _, id := range placeholders {
			route := "POST /v1/marks/" + url.PathEscape(id) + query
			s.expectAccepted(0, route, "")
			s.expectActive("event=*")
			s.expectAccepted(1, route+"&exact=true", "")
			s.expectActive("event=*", id)
			s.expect(204, "DELETE /v1/users/"+url.PathEscape(id), "")
		}
		s.expectBadIDs(len(placeholders))
		s.send("POST /v1/marks/null?exact=maybe", "").expectRefusal(t, 400, "bad_request", "exact")
	}
}

func TestTrackAndHeartbeatTakeAPlaceholderAsAnonymous(t *testing.T) {
	type namedString string
	ids := []any{zeroUUID{}, &accountID{"null"}, namedString("None"), namedString("")}
	for _, id := range placeholders {
		ids = append(ids, id)
	}
	s := newService(t)
	track := httpapi.Track(s.agg, userID)
	for i, id := range ids {
		path := fmt.Sprint("/", i)
		s.engine.GET(path, signIn(id), track, servePage)
		s.engine.POST(path, signIn(id), httpapi.Heartbeat(s.agg, userID))
		s.expect(200, "GET "+path, "")
		s.expect(401, "POST "+path, "")
	}
	s.expectActive("")
	s.expectBadIDs(0)

	s.engine.GET("/signs-in-later", signIn("anonymousUser"), track, signIn("ann"), servePage)
	s.expect(200, "GET /signs-in-later", "")
	s.expectActive("", "ann")
}
