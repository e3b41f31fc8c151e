package httpapi_test

import "testing"

func newCoursesService(t *testing.T) *service {
	s := newServiceIn(t, "America/New_York")
	s.markAt("2026-03-08T17:00:00Z", "course:7", `"ann",1`)
	s.markAt("2026-03-08T18:00:00Z", "course:<8>", `"ann",2`)
	s.markAt("2026-03-10T15:30:00Z", "course:7", `"ann"`)
	s.markAt("2026-03-08T17:00:00Z", "staff", `2`)
	return s
}

func TestSeriesByEvent(t *testing.T) {
	s := newCoursesService(t)
	const edges = `"from":` + march8 + `,"to":` + march11
	s.expectJSON("GET /v1/series?by=event&event=course:*&from=2026-03-08", "", `{"points":[
		{"from":`+march8+`,"to":`+march9+`,"count":3,"partial":false,"counts":{"course:7":2,"course:\u003c8\u003e":2}},
		{"from":`+march9+`,"to":`+march10+`,"count":0,"partial":false,"counts":{}},
		{"from":`+march10+`,"to":`+march11+`,"count":1,"partial":true,"counts":{"course:7":1}}],`+edges+`}`)

	const onThe8th = `"from":` + march8 + `,"to":` + march9
	s.expectJSON("GET /v1/series?by=event&event=course:7&period=2026-03-08&rolling=1", "",
		`{"points":[{`+onThe8th+`,"count":2,"partial":false,"counts":{"course:7":2}}],`+onThe8th+`}`)
	s.expectJSON("GET /v1/series?by=event&event=course:*&period=2026-03-08&only=staff", "",
		`{"points":[{`+onThe8th+`,"count":1,"partial":false,"counts":{"course:\u003c8\u003e":1}}],`+onThe8th+`}`)
	s.expectJSON("GET /v1/series?by=event&event=course:*&period=2030", "",
		`{"points":[],"from":"2030-01-01T00:00:00-05:00","to":"2031-01-01T00:00:00-05:00"}`)

	s.send("GET /v1/series?by=event&rolling=7", "").expectRefusal(t, 400, "bad_request", "leave out rolling")
	s.send("GET /v1/series?by=plan", "").expectRefusal(t, 400, "bad_request", "use event")
}

func TestLastSeenByEvent(t *testing.T) {
	s := newCoursesService(t)
	const (
		route       = "POST /v1/last-seen?by=event&event=course:*&from=2026-03-08&to=2026-03-10"
		edges       = `"from":` + march8 + `,"to":` + march10
		atOne       = `{"at":"2026-03-08T13:00:00-04:00","precision":"hour"}`
		atTwo       = `{"at":"2026-03-08T14:00:00-04:00","precision":"hour"}`
		annsCourses = `{"course:7":` + atOne + `,"course:\u003c8\u003e":` + atTwo + `}`
	)
	s.expectJSON(route, `{"ids":["ann",2,"bob"]}`, `{"last_seen":{"2":`+atTwo+`,"ann":`+atTwo+`,"bob":null},
		"by_event":{"2":{"course:\u003c8\u003e":`+atTwo+`},"ann":`+annsCourses+`,"bob":{}},`+edges+`}`)
	s.send("POST /v1/last-seen?by=user", `{"ids":[1]}`).expectRefusal(t, 400, "bad_request", "use event")
}
