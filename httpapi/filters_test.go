package httpapi_test

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit"
)

const customersOnly = "only=country:de,plan:*&except=staff,bot:*"

// withGroups returns a service in which the users 1, 2, ann and bob pass customersOnly.
func withGroups(t *testing.T) *service {
	s := newService(t)
	mark := func(event string, daysAgo int, ids string) {
		at := s.ago(time.Duration(daysAgo) * 24 * time.Hour)
		s.expect(http.StatusOK, "POST /v1/marks?sync=true", `{"event":"`+event+`","at":"`+at+`","ids":[`+ids+`]}`)
	}
	mark("country:de", 30, `1,2,3,4,"ann","bob","eve"`)
	mark("plan:pro", 20, `1,3,5,"ann"`)
	mark("plan:team", 10, `2,"bob","eve"`)
	mark("staff", 40, `3`)
	for daysAgo, ids := range []string{`1,2,"ann"`, `1,"bob"`, `2,"ann","bob"`} {
		mark("active", daysAgo, ids+`,3,4,5,6,"eve"`)
		mark("tenant:"+strconv.Itoa(daysAgo), daysAgo, ids+`,3,4,5,6,"eve"`)
	}
	s.expect(http.StatusAccepted, "POST /v1/marks", `{"event":"bot:crawler","ids":["eve"]}`)
	return s
}

func TestAFilteredQueryIsAnsweredAsIfTheOthersHadBeenErased(t *testing.T) {
	s := withGroups(t)
	bodies := map[string]string{
		"GET /v1/active/count?last=3d":                "",
		"GET /v1/active/count?event=tenant:*":         "",
		"GET /v1/counts?events=tenant:*&last=3d":      "",
		"GET /v1/active?period=yesterday":             "",
		"POST /v1/segment?event=active":               `{"all":[{"last":"3d","min_days":2}],"any":[{"period":"today"}]}`,
		"GET /v1/series?last=2d":                      "",
		"GET /v1/series?last=2d&rolling=2":            "",
		"GET /v1/retention?last=2d&cohort=new":        "",
		"GET /v1/frequency?last=2d":                   "",
		"GET /v1/lifecycle?last=2d":                   "",
		"GET /v1/export?last=2d&event=tenant:*":       "",
		"GET /v1/export?last=2d&event=tenant:*&id=3":  "",
		"GET /v1/active/count?last=3d&max_age=1h":     "",
		"GET /v1/counts?events=tenant:*&max_age=1h":   "",
		"GET /v1/active?period=yesterday&max_age=10s": "",
	}
	filtered := map[string]string{}
	for route, body := range bodies {
		filtered[route] = s.expect(http.StatusOK, route+"&"+customersOnly, body).text
		if s.expect(http.StatusOK, route, body).text == filtered[route] {
			t.Errorf("%s has the same answer without the filters", route)
		}
	}
	testkit.Must(t, s.agg.ForgetMany(t.Context(), []string{"3", "4", "5", "6", "eve"}))
	for route, body := range bodies {
		if want := s.expect(http.StatusOK, route, body).text; filtered[route] != want {
			t.Errorf("%s with the filters = %s, want %s", route, filtered[route], want)
		}
	}
}

func TestACursorKeepsItsFilters(t *testing.T) {
	s := withGroups(t)
	for _, again := range []string{"", "&" + customersOnly} {
		page := s.expect(http.StatusOK, "GET /v1/active?last=3d&limit=1&"+customersOnly, "")
		ids := page.IDs
		for page.NextCursor != "" {
			page = s.expect(http.StatusOK, "GET /v1/active?limit=1&cursor="+page.NextCursor+again, "")
			ids = append(ids, page.IDs...)
		}
		slices.Sort(ids)
		if want := []string{"1", "2", "ann", "bob"}; !slices.Equal(ids, want) {
			t.Errorf("the pages have %v, want %v", ids, want)
		}
	}
}

func TestABadFilterIsRefusedAndAnUnknownOneWarns(t *testing.T) {
	s := withGroups(t)
	for query, mention := range map[string]string{
		"except=":                "empty",
		"except=staff,":          "empty",
		"only=a*b":               "a*b",
		"only=staff&only=plan:*": "give it once",
		"except=staff,%20bot:*":  "space",
	} {
		s.send("GET /v1/active/count?"+query, "").expectRefusal(t, http.StatusBadRequest, "bad_request", mention)
		s.send("POST /v1/segment?"+query, `{"all":[{"last":"5m"}]}`).expectRefusal(t, http.StatusBadRequest, "bad_request", mention)
	}
	warnings := s.expect(http.StatusOK, "GET /v1/active/count?except=staf", "").Warnings
	if len(warnings) != 1 || warnings[0].Code != "unknown_event" || !strings.Contains(warnings[0].Message, `"staf"`) {
		t.Errorf("the warnings are %v, want one of the unknown event", warnings)
	}
}

func TestWithEventsMarksSeveralEventsBesideTheDefaultOne(t *testing.T) {
	s := newService(t)
	named := func(names ...string) httpapi.Option {
		return httpapi.WithEvents(func(*gin.Context) (events []*aggregator.Event) {
			for _, name := range names {
				event, _ := s.agg.Event(name)
				events = append(events, event)
			}
			return events
		})
	}
	groups := []httpapi.Option{named("plan:pro", "{no name}", "country:de"), named("staff")}
	track := httpapi.Track(s.agg, userID, groups...)
	duringRequest := func(*gin.Context) { s.expectActive("", "1") }
	s.engine.GET("/first", signIn(1), track, duringRequest, servePage)
	s.engine.GET("/later", track, signIn(2), servePage)
	s.engine.GET("/refused", signIn(3), track, func(c *gin.Context) { c.Status(http.StatusForbidden) })
	s.engine.GET("/anonymous", track, servePage)
	s.engine.GET("/beat", signIn(4), httpapi.Heartbeat(s.agg, userID, groups...))
	noEvent := httpapi.WithEvent(func(*gin.Context) *aggregator.Event { return nil })
	s.engine.GET("/instead", signIn(5), httpapi.Track(s.agg, userID, append(groups, noEvent)...), servePage)

	for _, path := range []string{"/first", "/later", "/refused", "/anonymous", "/beat", "/instead"} {
		s.send("GET "+path, "")
	}
	s.expectActive("", "1", "2", "3", "4")
	for _, event := range []string{"plan:pro", "country:de", "staff"} {
		s.expectActive("event="+event, "1", "2", "4", "5")
	}
}
