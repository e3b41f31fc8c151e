package httpapi_test

import (
	"maps"
	"slices"
	"testing"
)

func TestConnectedTakesThePlaceOfAWindow(t *testing.T) {
	s := newService(t)
	s.agg.ConnectString("ann")
	s.agg.Connect(7)
	s.expect(202, "POST /v1/marks/only-marked", "")

	s.expectActive("connected=true", "7", "ann")
	if r := s.expect(200, "GET /v1/active/count?connected=true&max_age=1s", ""); r.Count != 2 || r.From != r.AsOf || r.To != r.AsOf {
		t.Errorf("the count is %s", r.text)
	}
	if r := s.expect(200, "GET /v1/active/count?connected=false&last=1m", ""); r.Count != 3 {
		t.Errorf("with connected=false, the count is %s", r.text)
	}
	if r := s.expect(200, "GET /v1/counts?connected=true&events=*,room", ""); !maps.Equal(r.Counts, map[string]int{"active": 2, "room": 0}) {
		t.Errorf("the counts are %s", r.text)
	}
	if r := s.expect(200, "POST /v1/active/check?connected=true", `{"ids":[7,"only-marked"]}`); !r.Active["7"] || r.Active["only-marked"] {
		t.Errorf("the check gives %s", r.text)
	}
	first := s.expect(200, "GET /v1/active?connected=true&limit=1", "")
	if r := s.expect(200, "GET /v1/active?cursor="+first.NextCursor, ""); !slices.Equal(r.IDs, []string{"ann"}) || r.NextCursor != "" {
		t.Errorf("the second page is %s", r.text)
	}
	s.expectActive("connected=true&event=room")
}

func TestConnectedIsABadWindowWhereItDoesNotSuit(t *testing.T) {
	s := newService(t)
	for _, window := range []string{"last=5m", "period=today", "from=2026-03-08"} {
		s.send("GET /v1/active/count?connected=true&"+window, "").expectRefusal(t, 400, "bad_window", "stated twice")
	}
	s.send("GET /v1/active?connected=", "").expectRefusal(t, 400, "bad_window", "empty")
	s.send("GET /v1/active?connected=yes", "").expectRefusal(t, 400, "bad_request", "true or false")
	for _, route := range []string{
		"GET /v1/series", "GET /v1/retention", "GET /v1/activity", "GET /v1/frequency", "GET /v1/lifecycle",
		"GET /v1/export", "POST /v1/last-seen",
	} {
		s.send(route+"?connected=true", "").expectRefusal(t, 400, "bad_window", "no history")
	}
	s.send("POST /v1/segment", `{"all":[{"connected":true}]}`).expectRefusal(t, 400, "bad_window", "no history")
}
