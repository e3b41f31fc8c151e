package httpapi_test

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func (s *service) dateAgo(days int) string {
	return s.ago(time.Duration(days) * 24 * time.Hour)[:len(time.DateOnly)]
}

func TestAMarkMayGiveADateInPlaceOfATime(t *testing.T) {
	s := newService(t)
	date := s.dateAgo(1)
	s.expect(202, "POST /v1/marks", fmt.Sprintf(`{"ids":[1],"event":"studied","on":%q,"at":null}`, date))
	s.expect(202, "POST /v1/marks?exact=true", fmt.Sprintf(`{"ids":["null"],"event":"studied","on":%q}`, date))
	s.expect(200, "POST /v1/marks?sync=true", fmt.Sprintf(`[{"on":%q,"ids":[2],"event":"studied"},{"ids":[3],"on":null}]`, date))
	body := fmt.Sprintf(`[{"ids":[4],"event":"studied","on":%q},{"ids":[5],"on":"today"},{"ids":[6],"on":%[1]q,"at":%q}]`, date, s.ago(0))
	if r := s.expect(200, "POST /v1/marks?partial=true&sync=true", body); r.Accepted != 1 || strings.Count(r.text, "bad_request") != 2 {
		t.Errorf("reply = %s, want 1 accepted and 2 refused", r.text)
	}
	s.expectActive("event=studied&period="+date, "1", "2", "4", "null")
	s.expectActive("event=studied&last=1h")
	s.expectActive("last=1h", "3")
}

func TestABadDateIsRefused(t *testing.T) {
	s := newService(t)
	for _, c := range []struct{ fields, code, mention string }{
		{`"on":"2026-02-30"`, "bad_request", "2026-02-30"},
		{`"on":"2026-03-08T12:00:00Z"`, "bad_request", `"at" for a time`},
		{`"on":20260308`, "bad_request", "2026-03-08"},
		{`"on":""`, "bad_request", "a date"},
		{`"on":"0001-01-01"`, "too_old", "0001"},
		{fmt.Sprintf(`"on":%q`, s.dateAgo(500)), "too_old", "--keep-days"},
		{fmt.Sprintf(`"on":%q`, s.dateAgo(-2)), "in_future", "has not begun"},
		{fmt.Sprintf(`"on":%q,"at":%q`, s.dateAgo(0), s.ago(0)), "bad_request", "only one"},
	} {
		s.send("POST /v1/marks", `[{"ids":[1]},{"ids":[2],`+c.fields+`}]`).expectRefusal(t, 400, c.code, c.mention)
	}
	s.expectActive("period=all")
}
