package httpapi_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestCountsAgreeWithAPlainMap(t *testing.T) {
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, store *redistest.Server) {
		onSite(t, store, http1, func(t *testing.T, s *site) {
			s.markAll("course:quiet", "1")
			s.markAll("courses", "1")
			time.Sleep(2 * time.Minute)

			random := rand.New(rand.NewPCG(3, 4))
			var model testkit.Model
			for i := range 200 {
				event, id := fmt.Sprint("course:", random.IntN(20)), []string{"", "u-"}[random.IntN(2)]+strconv.Itoa(random.IntN(10))
				if i < 100 {
					s.peer.markAll(event, id)
				} else {
					s.expect(202, "POST /v1/marks/"+id+"?event="+event, "") // still pending
				}
				model.Add(event, time.Now(), id)
			}
			want := map[string]int{"review": 0}
			for _, event := range model.Events() {
				want[event] = len(model.Everybody(event))
			}
			if r := s.expect(200, "GET /v1/counts?events=course:*,review,course:1*&last=1m", ""); !maps.Equal(r.Counts, want) || r.AsOf != "" || r.From == "" {
				t.Errorf("counts = %s, want %v", r.text, want)
			}
			want["course:quiet"] = 1
			delete(want, "review")
			if r := s.expect(200, "GET /v1/counts?events=course:*", ""); !maps.Equal(r.Counts, want) {
				t.Errorf("counts of the default window = %s, want %v", r.text, want)
			}
		})
	})
}

func TestCountsOfNothingAndOfBadLists(t *testing.T) {
	s := newService(t)
	if r := s.expect(200, "GET /v1/counts?events=typo:*", ""); !strings.Contains(r.text, `"counts":{}`) || len(r.Warnings) != 1 || r.Warnings[0].Code != "unknown_event" {
		t.Errorf("a pattern that matches nothing gives %s", r.text)
	}
	for query, want := range map[string]notice{
		"":                     {"bad_request", "events"},
		"events=":              {"bad_request", "events"},
		"event=review":         {"bad_request", "events"},
		"events=a,,b":          {"bad_request", "name"},
		"events=a*b":           {"bad_request", "pattern"},
		"events=a&max_age=old": {"bad_request", "max_age"},
		"events=a&period=1999": {"too_old", ""},
		"events=" + strings.Join(testkit.Numbers(0, 10_001), ","): {"limit_exceeded", "pattern"},
	} {
		s.send("GET /v1/counts?"+query, "").expectRefusal(t, 400, want.Code, want.Message)
	}
}

func TestMaxAgeAnswersFromMemoryAndSaysAsOfWhen(t *testing.T) {
	for route, body := range map[string]string{
		"GET /v1/counts?events=course:*": "", "POST /v1/active/check?event=course:*": `{"ids":[7,8]}`, "POST /v1/active/check?event=course:1": `{"ids":[7,8]}`,
	} {
		onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
			s.peer.markAll("course:1", "7")
			if r := s.expect(200, route, body); r.AsOf != "" {
				t.Errorf("%s has as_of without max_age: %s", route, r.text)
			}
			first := s.expect(200, route+"&max_age=10s", body)
			s.redis.Refuse()
			time.Sleep(9 * time.Second)
			later := s.expect(200, route+"&max_age=10s", body)
			if later.text != first.text || later.AsOf != "2000-01-01T00:00:00Z" || (later.Counts["course:1"] != 1 && !later.Active["7"]) || later.Active["8"] {
				t.Errorf("%s gave %s, and without Redis %s", route, first.text, later.text)
			}
			time.Sleep(2 * time.Second)
			s.send(route+"&max_age=10s", body).expectRefusal(t, 503, "redis_unavailable", "")
		})
	}
}
