package httpapi_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

func TestPagesListEachUserOnceInOrder(t *testing.T) {
	s := newService(t)
	random := rand.New(rand.NewPCG(1, 2))
	marked := map[int]bool{}
	for i := range 300 {
		id := random.IntN(400) * 9973
		marked[id] = true
		s.expect(202, fmt.Sprintf("POST /v1/marks/%d?event=review", id), "")
		if i == 150 {
			s.expect(200, "POST /v1/flush", "")
		}
	}
	var want, got []string
	for _, id := range slices.Sorted(maps.Keys(marked)) {
		want = append(want, strconv.Itoa(id))
	}

	for query := "event=review&last=1m&cursor="; ; {
		page := s.expect(200, "GET /v1/active?limit=50&"+query, "")
		if page.Count != len(want) || len(page.IDs) > 50 {
			t.Fatalf("page has %d IDs of %d, want at most 50 of %d", len(page.IDs), page.Count, len(want))
		}
		got = append(got, page.IDs...)
		if !strings.Contains(page.text, "next_cursor") {
			break
		}
		// The cursor alone pins the event and the window, though time moves on.
		query = "cursor=" + url.QueryEscape(page.NextCursor)
		s.ns.Pass(3 * time.Minute)
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v, want %v", got, want)
	}
}

func TestWeekAndMonthCountAUserOnce(t *testing.T) {
	s := newService(t)
	now := s.ns.Now().UTC()
	monday := time.Date(now.Year(), now.Month()-1, 1, 12, 0, 0, 0, time.UTC)
	for monday.Weekday() != time.Monday {
		monday = monday.AddDate(0, 0, 1)
	}
	for day := range 7 {
		s.expect(200, "POST /v1/marks?sync=true", fmt.Sprintf(`{"ids":[1,2],"at":%q}`, monday.AddDate(0, 0, day).Format(time.RFC3339)))
	}
	year, week := monday.ISOWeek()
	for _, period := range []string{fmt.Sprintf("%d-W%02d", year, week), monday.Format("2006-01")} {
		if r := s.expect(200, "GET /v1/active/count?period="+period, ""); r.Count != 2 {
			t.Errorf("count for %s = %s, want 2", period, r.text)
		}
	}
}

func TestCheckAnswersForEachID(t *testing.T) {
	s := newService(t)
	s.expect(202, "POST /v1/marks", `{"ids":[0,5]}`)
	r := s.expect(200, "POST /v1/active/check?last=2h", `{"ids":[0,"5",5,6]}`)
	if want := map[string]bool{"0": true, "5": true, "6": false}; !maps.Equal(r.Active, want) || r.From == "" {
		t.Errorf("check = %s, want %v and a window", r.text, want)
	}
	if r := s.expect(200, "POST /v1/active/check", `{"ids":[]}`); r.Active == nil || len(r.Active) != 0 {
		t.Errorf("check of nobody = %s, want an empty object", r.text)
	}
	s.send("POST /v1/active/check", `{"ids":[5],"last":"2h"}`).expectRefusal(t, 400, "bad_request", "query string")
	s.send("POST /v1/active/check", `{"ids":[""]}`).expectRefusal(t, 400, "bad_id", "")
}

func TestReplyStatesItsWindowInTheZone(t *testing.T) {
	shanghai, err := time.LoadLocation("Asia/Shanghai")
	if err != nil {
		t.Fatal(err)
	}
	s := newService(t, aggregator.WithZone(shanghai))
	minute := s.ns.Now().In(shanghai).Truncate(time.Minute)
	from, to := minute.Add(-2*time.Hour).Format(time.RFC3339), minute.Add(time.Minute).Format(time.RFC3339)

	// The second query has the offset's "+" unescaped, as pasted from a reply.
	for _, query := range []string{"last=2h", "from=" + from + "&to=" + to} {
		if r := s.expect(200, "GET /v1/active/count?"+query, ""); r.From != from || r.To != to {
			t.Errorf("%s covers %s to %s, want %s to %s", query, r.From, r.To, from, to)
		}
	}
}

func TestCountIsNoOlderThanMaxAge(t *testing.T) {
	s := newService(t)
	count := func(query string) reply { return s.expect(200, "GET /v1/active/count?"+query, "") }
	s.expect(202, "POST /v1/marks/1", "")
	if first, now := count("max_age=10s"), s.ns.Now().UTC().Format(time.RFC3339Nano); first.Count != 1 || first.AsOf != now {
		t.Errorf("first count = %s, want 1 as of %s", first.text, now)
	}
	s.expect(202, "POST /v1/marks/2", "")
	if fresh := count(""); fresh.Count != 2 {
		t.Errorf("count without max_age = %s, want 2", fresh.text)
	}
	s.ns.Pass(11 * time.Second)
	if expired := count("max_age=10s"); expired.Count != 2 {
		t.Errorf("count after max_age = %s, want 2", expired.text)
	}
}

func TestUnknownEventWarns(t *testing.T) {
	s := newService(t)
	if r := s.expect(200, "GET /v1/active/count?event=typo", ""); len(r.Warnings) != 1 || r.Warnings[0].Code != "unknown_event" {
		t.Errorf("reply = %s, want an unknown_event warning", r.text)
	}
	if r := s.expect(200, "GET /v1/active/count", ""); strings.Contains(r.text, "warnings") {
		t.Errorf("reply = %s, want no warnings for the default event", r.text)
	}
}

func TestBadQueriesAreRefused(t *testing.T) {
	s := newService(t)
	for _, c := range []struct{ target, code, mention string }{
		{"?window=2h", "bad_request", `"window"`},
		{"?last=1h&last=2h", "bad_request", "once"},
		{"?last=%zz", "bad_request", "percent-encode"},
		{"?last=", "bad_window", "empty"},
		{"?last=soon", "bad_window", "soon"},
		{"?last=1h&period=today", "bad_window", ""},
		{"?last=500d", "too_old", ""},
		{"?event=a%7Bb%7D", "bad_request", "a{b}"},
		{"?limit=0", "bad_request", `"0"`},
		{"?limit=ten", "bad_request", "ten"},
		{"?limit=100001", "limit_exceeded", ""},
		{"?limit=99999999999999999999", "limit_exceeded", ""},
		{"?max_age=soon", "bad_request", "max_age"},
		{"/count?limit=5", "bad_request", "limit"},
		{"/count?max_age=-1s", "bad_request", "-1s"},
	} {
		t.Run(c.target, func(t *testing.T) {
			s.send("GET /v1/active"+c.target, "").expectRefusal(t, 400, c.code, c.mention)
		})
	}
	s.expect(400, "GET /v1/active?cursor=nonsense", "")
}
