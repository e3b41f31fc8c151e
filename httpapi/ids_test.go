package httpapi_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

var awkwardIDs = []string{
	"0", "268435455", "268435456", "4294967296", "9007199254740993", "18446744073709551615", "-100123",
	"007", "Ann", "ann", "a/b c", "{x}", "用户", ".", "..",
}

func idsBody(t *testing.T, ids []string) string {
	t.Helper()
	body, err := json.Marshal(map[string][]string{"ids": ids})
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// expectEverywhere asks every query route which of the awkward IDs the event has.
func (s *service) expectEverywhere(event string, want []string) {
	s.t.Helper()
	query, body := "?period=today&event="+event, idsBody(s.t, awkwardIDs)
	checked := s.expect(200, "POST /v1/active/check"+query, body).Active
	seen := s.expect(200, "POST /v1/last-seen"+query, body).LastSeen
	answers := map[string][]string{
		"list":      s.expect(200, "GET /v1/active"+query, "").IDs,
		"segment":   s.expect(200, "POST /v1/segment", fmt.Sprintf(`{"all":[{"event":%q,"last":"5m"}]}`, event)).IDs,
		"check":     slices.DeleteFunc(slices.Clone(awkwardIDs), func(id string) bool { return !checked[id] }),
		"last-seen": slices.DeleteFunc(slices.Clone(awkwardIDs), func(id string) bool { return seen[id] == nil }),
	}
	for route, got := range answers {
		if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
			s.t.Errorf("%s of %s = %q, want %q", route, event, got, want)
		}
	}
	for route, got := range map[string]int{
		"count":     s.expect(200, "GET /v1/active/count"+query, "").Count,
		"series":    s.expect(200, "GET /v1/series"+query, "").Points[0].Count,
		"retention": s.expect(200, "GET /v1/retention"+query, "").Cohorts[0].Size,
	} {
		if got != len(want) {
			s.t.Errorf("%s of %s = %d, want %d", route, event, got, len(want))
		}
	}
}

func TestAwkwardIDsThroughEveryRoute(t *testing.T) {
	redistest.Slow(t)
	s := newService(t)
	s.engine.GET("/page", httpapi.Track(s.agg, httpapi.FromFunc(func(c *gin.Context) (string, bool) { return c.GetQuery("user") })))
	for _, id := range awkwardIDs {
		s.expect(200, "GET /page?user="+url.QueryEscape(id), "")
		s.expect(202, "POST /v1/marks/"+url.PathEscape(id)+"?event=path", "")
	}
	s.expect(202, "POST /v1/marks", `{"event":"body","ids":[0,268435455,268435456,4294967296,9007199254740993,18446744073709551615,-100123,
		"007","Ann","ann","a/b c","{x}","用户",".",".."]}`)
	expectInAllEvents := func(want []string) {
		t.Helper()
		for _, event := range []string{"active", "path", "body"} {
			s.expectEverywhere(event, want)
		}
	}
	expectInAllEvents(awkwardIDs)
	s.expect(200, "POST /v1/flush", "")
	expectInAllEvents(awkwardIDs)

	for i, id := range awkwardIDs {
		if r := s.expect(204, "DELETE /v1/users/"+url.PathEscape(id), ""); r.text != "" {
			t.Errorf("a 204 has the body %q", r.text)
		}
		s.expectEverywhere("path", awkwardIDs[i+1:])
	}
	expectInAllEvents(nil)
}

func TestIDsThatLookAlikeStayApart(t *testing.T) {
	for body, want := range map[string][]string{
		`{"ids":[7,20000000000000001]}`:               {"20000000000000001", "7"},
		`{"ids":[4000000000]}`:                        {"4000000000"},
		`{"ids":[9007199254740992,9007199254740993]}`: {"9007199254740992", "9007199254740993"},
		`{"ids":["aB3","Ab3"]}`:                       {"Ab3", "aB3"},
	} {
		s := newService(t)
		s.expect(200, "POST /v1/marks?sync=true", body)
		if got := slices.Sorted(slices.Values(s.expect(200, "GET /v1/active", "").IDs)); !slices.Equal(got, want) {
			t.Errorf("after %s: active = %q, want %q", body, got, want)
		}
		if r := s.expect(200, "POST /v1/active/check", `{"ids":["ab3"]}`); r.Active["ab3"] {
			t.Errorf("after %s: ab3 is active", body)
		}
	}
}

func TestEventsAreListedAndBounded(t *testing.T) {
	s := newService(t, aggregator.WithMaxEvents(2))
	s.expect(200, "POST /v1/marks/1?event=a&sync=true", "")
	s.expect(202, "POST /v1/marks/2?event=a:b", "")
	s.send("POST /v1/marks/3?event=a%7Bb%7D", "").expectRefusal(t, 400, "bad_request", "a{b}")
	s.send("POST /v1/marks/4?event=c&sync=true", "").expectRefusal(t, 400, "limit_exceeded", "--max-events")
	s.expectActive("event=a", "1")
	s.expectActive("event=a:b", "2")
	if r := s.expect(200, "GET /v1/events", ""); r.text != `{"events":["a","a:b","active"]}` {
		t.Errorf("events = %s", r.text)
	}
}

func TestARefusedEraseErasesNobody(t *testing.T) {
	s := newService(t)
	s.expect(202, "POST /v1/marks/1", "")
	s.send("DELETE /v1/users/", "").expectRefusal(t, 400, "bad_id", "empty")
	s.send("DELETE /v1/users/1/", "").expectRefusal(t, 400, "bad_id", "%2F")
	s.send("DELETE /v1/users/1?event=review", "").expectRefusal(t, 400, "bad_request", "event")
	s.send("DELETE /v1/users/1", `{"event":"review"}`).expectRefusal(t, 400, "bad_request", "no body")
	request := httptest.NewRequest(http.MethodDelete, "/v1/users/1", nil)
	request.Header.Set("Sec-Fetch-Site", "cross-site")
	s.serve(request).expectRefusal(t, 403, "forbidden", "origin")
	s.expect(204, "DELETE /v1/users/nobody", "")
	s.expectActive("", "1")
}
