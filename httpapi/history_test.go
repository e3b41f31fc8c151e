package httpapi_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

// newServiceIn stands at 2026-03-10T18:00Z, and keeps ten years.
func newServiceIn(t *testing.T, zone string) *service {
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	s := newService(t, aggregator.WithZone(location), aggregator.WithKeep(aggregator.Keep{Days: 3650 * 24 * time.Hour}))
	s.ns.Pass(time.Date(2026, 3, 10, 18, 0, 0, 0, time.UTC).Sub(s.ns.Now()))
	return s
}

func (s *service) markAt(at, event, ids string) {
	s.t.Helper()
	s.expect(202, "POST /v1/marks", fmt.Sprintf(`{"at":%q,"event":%q,"ids":[%s]}`, at, event, ids))
}

func (s *service) expectJSON(route, body, want string) {
	s.t.Helper()
	if got := s.expect(200, route, body).text; got != strings.Join(strings.Fields(want), "") {
		s.t.Errorf("%s %s = %s, want %s", route, body, got, want)
	}
}

func TestSeriesAtISOYearEnds(t *testing.T) {
	s := newServiceIn(t, "UTC")
	for id, date := range []string{"2025-12-29", "2026-01-02", "2021-01-01"} {
		s.markAt(date+"T12:00:00Z", "active", fmt.Sprint(id))
	}
	for week, want := range map[string]int{"2026-W01": 2, "2025-W01": 0, "2020-W53": 1} {
		if r := s.expect(200, "GET /v1/series?step=week&period="+week, ""); len(r.Points) != 1 || r.Points[0].Count != want {
			t.Errorf("%s = %s, want one point of %d", week, r.text, want)
		}
	}
	if r := s.expect(200, "GET /v1/series", ""); len(r.Points) != 30 {
		t.Errorf("the default series has %d points, want 30 days", len(r.Points))
	}
}

func TestSeriesAcrossClockChanges(t *testing.T) {
	s := newServiceIn(t, "America/New_York")
	for id, at := range []string{"2026-03-08T16:00", "2026-03-09T04:30", "2025-11-02T05:30", "2025-11-02T06:30", "2025-11-03T04:30"} {
		s.markAt(at+":00Z", "active", fmt.Sprint(id))
	}
	s.expectJSON("GET /v1/series?step=day&from=2026-03-08&to=2026-03-14", "", `{"points":[
		{"from":"2026-03-08T00:00:00-05:00","to":"2026-03-09T00:00:00-04:00","count":1,"partial":false},
		{"from":"2026-03-09T00:00:00-04:00","to":"2026-03-10T00:00:00-04:00","count":1,"partial":false},
		{"from":"2026-03-10T00:00:00-04:00","to":"2026-03-11T00:00:00-04:00","count":0,"partial":true}],
		"from":"2026-03-08T00:00:00-05:00","to":"2026-03-11T00:00:00-04:00"}`)
	s.expectJSON("GET /v1/series?step=day&period=2025-11-02", "", `{"points":[
		{"from":"2025-11-02T00:00:00-04:00","to":"2025-11-03T00:00:00-05:00","count":3,"partial":false}],
		"from":"2025-11-02T00:00:00-04:00","to":"2025-11-03T00:00:00-05:00"}`)
}

func TestLastSeen(t *testing.T) {
	s := newServiceIn(t, "UTC")
	s.markAt("2026-01-05T10:20:30Z", "active", `1,2,"u-3"`)
	s.markAt("2026-03-09T10:20:30Z", "active", "2")
	s.markAt("2026-03-10T17:20:30Z", "active", `"u-3"`)
	s.expectJSON("POST /v1/last-seen?period=2026", `{"ids":[1,2,"u-3",4,1]}`, `{"last_seen":{
		"1":{"at":"2026-01-05T00:00:00Z","precision":"day"},
		"2":{"at":"2026-03-09T10:00:00Z","precision":"hour"},
		"4":null,
		"u-3":{"at":"2026-03-10T17:20:00Z","precision":"minute"}},
		"from":"2026-01-01T00:00:00Z","to":"2027-01-01T00:00:00Z"}`)
	if r := s.expect(200, "POST /v1/last-seen", `{"ids":[1]}`); r.LastSeen["1"] == nil {
		t.Errorf("without a window = %s, want all that is kept", r.text)
	}
	if r := s.expect(200, "POST /v1/last-seen?max_age=1m", `{"ids":[1]}`); r.LastSeen["1"] == nil || r.AsOf == "" {
		t.Errorf("with max_age = %s, want a sighting and as_of", r.text)
	}
}

func TestRetention(t *testing.T) {
	s := newServiceIn(t, "UTC")
	s.markAt("2026-03-01T12:00:00Z", "active", "2")
	s.markAt("2026-03-08T12:00:00Z", "active", "1,2")
	s.markAt("2026-03-09T12:00:00Z", "review", "1,2")
	s.markAt("2026-03-10T12:00:00Z", "active", "1")
	const route = "GET /v1/retention?from=2026-03-08&to=2026-03-14"
	s.expectJSON(route, "", `{"cohorts":[
		{"from":"2026-03-08T00:00:00Z","to":"2026-03-09T00:00:00Z","size":2,"returned":[2,0,1],"partial":true},
		{"from":"2026-03-09T00:00:00Z","to":"2026-03-10T00:00:00Z","size":0,"returned":[0,0],"partial":true},
		{"from":"2026-03-10T00:00:00Z","to":"2026-03-11T00:00:00Z","size":1,"returned":[1],"partial":true}],
		"from":"2026-03-08T00:00:00Z","to":"2026-03-11T00:00:00Z"}`)
	for params, want := range map[string][]int{"&cohort=new": {1, 0, 1}, "&return_event=review": {0, 2, 0}, "&step=week&cohort=active": {2, 1}} {
		if r := s.expect(200, route+params, ""); !slices.Equal(r.Cohorts[0].Returned, want) {
			t.Errorf("with %s = %s, want the first cohort to return %v", params, r.text, want)
		}
	}
}

func TestSegment(t *testing.T) {
	s := newServiceIn(t, "UTC")
	s.markAt("2026-03-03T12:00:00Z", "active", `1,2,3,4,"u-5"`)
	s.markAt("2026-03-04T12:00:00Z", "review", `1,2,"u-5",6`)
	s.markAt("2026-03-04T12:00:00Z", "edit", "3")
	s.markAt("2026-03-10T12:00:00Z", "active", "2")
	const terms = `"all":[{"period":"2026-W10","last":null}],"none":[{"from":"2026-03-09"}],
		"any":[{"period":"2026-W10","event":"review"},{"last":"30d","event":"edit"}]`
	first := s.expect(200, "POST /v1/segment", `{`+terms+`,"limit":2,"cursor":null}`)
	if !slices.Equal(first.IDs, []string{"1", "3"}) || first.Count != 3 {
		t.Errorf("first page = %s, want 1 and 3 of 3", first.text)
	}
	for _, fields := range []string{terms, `"all":null,"limit":null`} {
		last := s.expect(200, "POST /v1/segment", fmt.Sprintf(`{%s,"cursor":%q}`, fields, first.NextCursor))
		if !slices.Equal(last.IDs, []string{"u-5"}) || last.NextCursor != "" {
			t.Errorf("last page = %s, want only u-5", last.text)
		}
	}
	r := s.expect(200, "POST /v1/segment?event=edit", `{"any":[{"period":"all"},{"event":"typo","last":"5m"}]}`)
	if !slices.Equal(r.IDs, []string{"3"}) || len(r.Warnings) != 1 || r.Warnings[0].Code != "unknown_event" {
		t.Errorf("with a default and an unknown event = %s, want 3 and a warning", r.text)
	}
}

func TestAWindowThatWouldGrowNeedsWiden(t *testing.T) {
	s := newServiceIn(t, "UTC")
	s.markAt("2026-02-01T01:00:00Z", "active", "1")
	const window, ids = "from=2026-02-01T00:00:00-08:00&to=2026-02-02T00:00:00-08:00", `{"ids":[1]}`
	const term = `"from":"2026-02-01T00:00:00-08:00","to":"2026-02-02T00:00:00-08:00"`
	const nearest = "from=2026-02-01T00:00:00Z to=2026-02-02T00:00:00Z"
	wantWidened := func(route, body string) {
		t.Helper()
		if r := s.expect(200, route, body); r.From != "2026-02-01T00:00:00Z" || r.To != "2026-02-03T00:00:00Z" {
			t.Errorf("%s %s = %s, want two whole days", route, body, r.text)
		}
	}
	for route, body := range map[string]string{
		"GET /v1/active/count?" + window: "", "GET /v1/active?" + window: "", "GET /v1/counts?events=*&" + window: "",
		"POST /v1/active/check?" + window: ids, "POST /v1/segment?event=active": `{"all":[{` + term + `,"widen":null}]}`,
	} {
		wantWidened(route+"&widen=true", body)
		s.send(route, body).expectRefusal(t, 400, "bad_window", nearest)
		s.send(route+"&widen=false", body).expectRefusal(t, 400, "bad_window", nearest)
	}
	wantWidened("POST /v1/segment", `{"all":[{`+term+`,"widen":true}]}`)
	s.send("POST /v1/segment", `{"all":[{`+term+`,"widen":true}],"none":[{`+term+`}]}`).expectRefusal(t, 400, "bad_window", nearest)
	for _, widen := range []string{"", "&widen=true"} {
		wantWidened("POST /v1/last-seen?"+window+widen, ids)
		wantWidened("GET /v1/series?"+window+widen, "")
	}
}

func TestHistoryRefusalsNameTheCause(t *testing.T) {
	s := newService(t)
	for _, c := range []struct{ route, body, code, mention string }{
		{"GET /v1/series?step=year", "", "bad_request", "year"},
		{"GET /v1/series?step=minute&last=3d", "", "bad_window", "minute tier"},
		{"GET /v1/series?last=900d", "", "too_old", "--keep-days"},
		{"GET /v1/retention?step=hour", "", "bad_request", "hour"},
		{"GET /v1/retention?cohort=old", "", "bad_request", "old"},
		{"GET /v1/retention?return_event=a,b", "", "bad_request", "a,b"},
		{"GET /v1/retention?returns=after", "", "bad_request", "on_or_after"},
		{"GET /v1/series?rolling=0", "", "bad_request", "at least 1"},
		{"GET /v1/series?rolling=7d", "", "bad_request", "7d"},
		{"GET /v1/series?rolling=99999999999999999999", "", "limit_exceeded", "20000"},
		{"GET /v1/activity", "", "bad_request", "id=42"},
		{"GET /v1/activity?id=%FF", "", "bad_id", "UTF-8"},
		{"GET /v1/activity?id=1&step=hour&last=30d", "", "bad_window", "hour tier"},
		{"GET /v1/activity?id=1&step=hour&zone=UTC", "", "bad_request", "takes no zone"},
		{"GET /v1/activity?id=1&zone=Mars/Olympus", "", "bad_request", "not an IANA time zone"},
		{"GET /v1/activity?id=1&zone=America/./New_York", "", "bad_request", "not an IANA time zone"},
		{"GET /v1/activity?id=1&zone=Local", "", "bad_request", "differs between machines"},
		{"GET /v1/activity?id=1&zone=", "", "bad_request", "empty"},
		{"GET /v1/frequency?step=hour", "", "bad_request", "hour"},
		{"GET /v1/lifecycle?rolling=7", "", "bad_request", "rolling"},
		{"GET /v1/events?days=maybe", "", "bad_request", "maybe"},
		{"POST /v1/segment", `{"all":[{"min_days":0}]}`, "bad_request", "at least 1"},
		{"POST /v1/segment", `{"all":[{"min_days":1.5}]}`, "bad_request", "1.5"},
		{"POST /v1/segment", `{"all":[{"min_days":"5"}]}`, "bad_request", "whole number"},
		{"POST /v1/segment", `{"all":[{"min_days":5,"min_weeks":2}]}`, "bad_request", "only one"},
		{"POST /v1/last-seen", `{"ids":[""]}`, "bad_id", "empty"},
		{"POST /v1/segment", ``, "bad_request", `"all"`},
		{"POST /v1/segment", `[]`, "bad_request", `"all"`},
		{"POST /v1/segment", `{"none":[{}]}`, "bad_request", "all or any"},
		{"POST /v1/segment", `{"all":{}}`, "bad_request", "array"},
		{"POST /v1/segment", `{"all":[null]}`, "bad_request", "object"},
		{"POST /v1/segment", `{"all":[{}],"not":[]}`, "bad_request", "not"},
		{"POST /v1/segment", `{"all":[{}],"all":[{}]}`, "bad_request", "duplicate"},
		{"POST /v1/segment", `{"all":[{}]}{}`, "bad_request", "one value"},
		{"POST /v1/segment", `{"all":[{"week":"1"}]}`, "bad_request", "week"},
		{"POST /v1/segment", `{"all":[{"period":2026}]}`, "bad_request", "string"},
		{"POST /v1/segment", `{"all":[{"event":""}]}`, "bad_request", "empty"},
		{"POST /v1/segment", `{"all":[{"period":"yesterday"}],"none":[{"event":"staff"}]}`, "bad_window", "period=all"},
		{"POST /v1/segment", `{"any":[{"widen":true,"last":null}]}`, "bad_window", "no window"},
		{"POST /v1/segment", `{"all":[{"last":"1h","widen":"yes"}]}`, "bad_request", "true or false"},
		{"POST /v1/segment?widen=maybe", `{"all":[{"last":"1h"}]}`, "bad_request", "maybe"},
		{"GET /v1/active/count?widen=maybe", "", "bad_request", "maybe"},
		{"POST /v1/segment", `{"all":[{"last":""}]}`, "bad_window", "empty"},
		{"POST /v1/segment", `{"all":[{"last":"1h","period":"today"}]}`, "bad_window", "twice"},
		{"POST /v1/segment", `{"all":[{}],"limit":0}`, "bad_request", "limit"},
		{"POST /v1/segment", `{"all":[{}],"limit":1.5}`, "bad_request", "1.5"},
		{"POST /v1/segment", `{"all":[{}],"limit":100001}`, "limit_exceeded", "100001"},
		{"POST /v1/segment", `{"all":[{}` + strings.Repeat(",{}", 64) + `]}`, "limit_exceeded", "64"},
		{"POST /v1/segment?last=1h", `{"all":[{}]}`, "bad_request", "last"},
	} {
		t.Run(fmt.Sprintf("%s %.40s", c.route, c.body), func(t *testing.T) {
			s.send(c.route, c.body).expectRefusal(t, 400, c.code, c.mention)
		})
	}
}
