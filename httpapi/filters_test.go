package httpapi_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
)

const customersOnly = "only=country:de,plan:*&except=staff,bot:*"

// withGroups returns a service that has everybody's marks, and one that has only those of the users who pass customersOnly.
func withGroups(t *testing.T) (everybody, customers *service) {
	everybody, customers = newService(t), newService(t)
	mark := func(s *service, event string, daysAgo int, ids string) {
		at := s.ago(time.Duration(daysAgo) * 24 * time.Hour)
		s.expect(http.StatusOK, "POST /v1/marks?sync=true", `{"event":"`+event+`","at":"`+at+`","ids":[`+ids+`]}`)
	}
	mark(everybody, "country:de", 30, `1,2,3,4,"ann","bob","eve"`)
	mark(everybody, "plan:pro", 20, `1,3,5,"ann"`)
	mark(everybody, "plan:team", 10, `2,"bob","eve"`)
	mark(everybody, "staff", 40, `3`)
	everybody.expect(http.StatusAccepted, "POST /v1/marks", `{"event":"bot:crawler","ids":["eve"]}`)
	for _, s := range []*service{everybody, customers} {
		for daysAgo, ids := range []string{`1,2,"ann"`, `1,"bob"`, `2,"ann","bob"`} {
			if s == everybody {
				ids += `,3,4,5,6,"eve"`
			}
			mark(s, "active", daysAgo, ids)
			mark(s, "tenant:"+string(rune('a'+daysAgo)), daysAgo, ids)
		}
	}
	return everybody, customers
}

func TestAFilteredQueryIsAnsweredAsIfTheOthersHadNoMarks(t *testing.T) {
	everybody, customers := withGroups(t)
	const segment = `{"all":[{"last":"3d","min_days":2}],"none":[{"period":"yesterday"}]}`
	for route, body := range map[string]string{
		"GET /v1/active/count?last=3d":                "",
		"GET /v1/active/count?event=tenant:*":         "",
		"GET /v1/counts?events=tenant:*&last=3d":      "",
		"GET /v1/active?period=yesterday":             "",
		"POST /v1/segment?event=active":               segment,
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
	} {
		want := customers.expect(http.StatusOK, route, body).text
		if got := everybody.expect(http.StatusOK, route+"&"+customersOnly, body).text; got != want {
			t.Errorf("%s with the filters = %s, want %s", route, got, want)
		}
		if everybody.expect(http.StatusOK, route, body).text == want {
			t.Errorf("%s has the same answer without the filters, so this test shows nothing", route)
		}
	}
}

func TestACursorKeepsItsFilters(t *testing.T) {
	s, _ := withGroups(t)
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
	s, _ := withGroups(t)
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
