package httpapi_test

import (
	"fmt"
	"slices"
	"testing"
)

// newLearnersService has four days, from the 7th through today, of which ann misses only the last.
func newLearnersService(t *testing.T) *service {
	s := newServiceIn(t, "America/New_York")
	for date, ids := range map[string]string{"07": `"ann",1,2`, "08": `"ann",3`, "09": `"ann",1,3`, "10": `2,4`} {
		s.markAt("2026-03-"+date+"T17:00:00Z", "review", ids)
	}
	return s
}

const (
	march8  = `"2026-03-08T00:00:00-05:00"`
	march9  = `"2026-03-09T00:00:00-04:00"`
	march10 = `"2026-03-10T00:00:00-04:00"`
	march11 = `"2026-03-11T00:00:00-04:00"`
)

func TestEngagementReplies(t *testing.T) {
	s := newLearnersService(t)
	const since8th = "event=rev*&from=2026-03-08"
	const edges = `"from":` + march8 + `,"to":` + march11
	s.expectJSON("GET /v1/activity?id=ann&"+since8th, "", `{"active":[`+march8+`,`+march9+`],"streak":2,"longest_streak":2,
		"streak_partial":true,"longest_streak_partial":true,`+edges+`}`)
	s.expectJSON("GET /v1/activity?id=4&"+since8th, "", `{"active":[`+march10+`],"streak":1,"longest_streak":1,
		"streak_partial":false,"longest_streak_partial":false,`+edges+`}`)
	s.expectJSON("GET /v1/activity?id=2&event=review&from=2026-03-07", "", `{"active":["2026-03-07T00:00:00-05:00",`+march10+`],"streak":1,"longest_streak":1,
		"streak_partial":false,"longest_streak_partial":true,"from":"2026-03-07T00:00:00-05:00","to":`+march11+`}`)
	s.expectJSON("GET /v1/activity?id=bob&"+since8th, "", `{"active":[],"streak":0,"longest_streak":0,
		"streak_partial":false,"longest_streak_partial":false,`+edges+`}`)
	s.expectJSON("GET /v1/frequency?"+since8th, "", `{"users":[3,2,0],"partial":true,`+edges+`}`)
	s.expectJSON("GET /v1/lifecycle?"+since8th, "", `{"points":[
		{"from":`+march8+`,"to":`+march9+`,"new":1,"returning":1,"resurrected":0,"dormant":2,"partial":false},
		{"from":`+march9+`,"to":`+march10+`,"new":0,"returning":2,"resurrected":1,"dormant":0,"partial":false},
		{"from":`+march10+`,"to":`+march11+`,"new":1,"returning":0,"resurrected":1,"dormant":3,"partial":true}],
		"known_since":"2026-03-07T00:00:00-05:00",`+edges+`}`)
	s.expectJSON("GET /v1/series?rolling=3&event=review&period=yesterday", "",
		`{"points":[{"from":`+march9+`,"to":`+march10+`,"count":4,"partial":false}],"from":`+march9+`,"to":`+march10+`}`)
	for returns, want := range map[string][]int{"on": {3, 1, 2, 1}, "on_or_after": {3, 3, 3, 1}} {
		if r := s.expect(200, "GET /v1/retention?event=review&from=2026-03-07&returns="+returns, ""); !slices.Equal(r.Cohorts[0].Returned, want) {
			t.Errorf("returns=%s = %s, want the first cohort to return %v", returns, r.text, want)
		}
	}
	const future = `"from":"2030-01-01T00:00:00-05:00","to":"2031-01-01T00:00:00-05:00"`
	s.expectJSON("GET /v1/frequency?event=review&period=2030", "", `{"users":[],"partial":false,`+future+`}`)
	s.expectJSON("GET /v1/lifecycle?event=review&period=2030", "", `{"points":[],"known_since":"2026-03-07T00:00:00-05:00",`+future+`}`)
}

func TestSegmentOfFrequentUsers(t *testing.T) {
	s := newLearnersService(t)
	for terms, want := range map[string][]string{
		`"all":[{"last":"7d","min_days":2}],"none":[{"period":"today"}]`:           {"1", "3", "ann"},
		`"all":[{"last":"7d","min_days":2}],"none":[{"last":"7d","min_days":3}]`:   {"1", "2", "3"},
		`"any":[{"period":"2026-03","min_weeks":2,"min_days":null}]`:               {"1", "2", "3", "ann"},
		`"any":[{"period":"2026","min_months":2},{"period":"today","min_days":1}]`: {"2", "4"},
		`"all":[{"period":"all","min_days":99999999999999999999}]`:                 {},
	} {
		first := s.expect(200, "POST /v1/segment?event=review", `{`+terms+`,"limit":1}`)
		ids := first.IDs
		if first.NextCursor != "" {
			ids = append(ids, s.expect(200, "POST /v1/segment", fmt.Sprintf(`{"cursor":%q}`, first.NextCursor)).IDs...)
		}
		if !slices.Equal(ids, want) || first.Count != len(want) {
			t.Errorf("%s = %q of %d, want %q", terms, ids, first.Count, want)
		}
	}
}

func TestEventsWithTheirDays(t *testing.T) {
	s := newServiceIn(t, "UTC")
	s.expectJSON("GET /v1/events?days=true", "", `{"events":["active"],"days":{}}`)
	s = newLearnersService(t)
	s.expectJSON("GET /v1/events?days=true", "", `{"events":["active","review"],"days":{"review":{"first":"2026-03-07","last":"2026-03-10"}}}`)
	s.expectJSON("GET /v1/events?days=false", "", `{"events":["active","review"]}`)
}

func TestActivityTakesTheUsersZone(t *testing.T) {
	s := newServiceIn(t, "Asia/Shanghai") // where it is the 11th, and in Los Angeles the 10th
	for _, date := range []string{"08", "09"} {
		s.expect(202, "POST /v1/marks", `{"ids":[42],"event":"studied","on":"2026-03-`+date+`"}`)
	}
	const route = "GET /v1/activity?id=42&event=studied&from=2026-03-07"
	s.expectJSON(route+"&zone=America/Los_Angeles", "", `{"active":["2026-03-08T00:00:00-08:00","2026-03-09T00:00:00-07:00"],
		"streak":2,"longest_streak":2,"streak_partial":false,"longest_streak_partial":false,
		"from":"2026-03-07T00:00:00-08:00","to":"2026-03-11T00:00:00-07:00"}`)
	s.expectJSON(route, "", `{"active":["2026-03-08T00:00:00+08:00","2026-03-09T00:00:00+08:00"],
		"streak":0,"longest_streak":2,"streak_partial":false,"longest_streak_partial":false,
		"from":"2026-03-07T00:00:00+08:00","to":"2026-03-12T00:00:00+08:00"}`)
	s.expect(200, route+"&zone=Etc/GMT+8", "")
}
