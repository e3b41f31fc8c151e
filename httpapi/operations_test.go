package httpapi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestOperationsAreMountedOnlyOnRequestAndRefuseWhatTheyDoNotTake(t *testing.T) {
	s := newService(t)
	s.expect(404, "POST /v1/reclaim", "")

	httpapi.RegisterOperations(s.engine, s.agg)
	s.send("POST /v1/reclaim?dry_run=true", "").expectRefusal(t, 400, "bad_request", "dry_run")
	s.send("POST /v1/reclaim", `{"force":true}`).expectRefusal(t, 400, "bad_request", "no body")
	fromAnotherSite := httptest.NewRequest(http.MethodPost, "/v1/reclaim", nil)
	fromAnotherSite.Header.Set("Sec-Fetch-Site", "cross-site")
	s.serve(fromAnotherSite).expectRefusal(t, 403, "forbidden", "another origin")
	s.expect(200, "POST /v1/reclaim", "")
}

// newOperatedService has the users 1, 2 and ann in the events active, a and b.
func newOperatedService(t *testing.T, opts ...aggregator.Option) *service {
	s := newService(t, opts...)
	httpapi.RegisterOperations(s.engine, s.agg)
	s.expect(200, "POST /v1/marks?sync=true", `[{"ids":[1,2,"ann"]},{"ids":[1,2,"ann"],"event":"a"},{"ids":[1,2,"ann"],"event":"b"}]`)
	return s
}

func (s *service) expectUntouched() {
	s.t.Helper()
	for _, event := range []string{"active", "a", "b"} {
		s.expectActive("event="+event, "1", "2", "ann")
	}
}

func TestRegisterMountsNoOperation(t *testing.T) {
	s := newService(t)
	for _, route := range []string{"POST /v1/forget", "DELETE /v1/events?event=a", "PATCH /v1/settings", "POST /v1/reclaim", "GET /v1/backup", "POST /v1/restore"} {
		s.expect(404, route, "")
	}
}

func TestErasingManyAndDropping(t *testing.T) {
	redistest.Slow(t)
	s := newOperatedService(t)
	for range 2 {
		s.expect(204, "POST /v1/forget", `{"event":"a","ids":[1,"ann","stranger"]}`)
		s.expectActive("event=a", "2")
		s.expectActive("event=b", "1", "2", "ann")
	}
	s.expect(204, "POST /v1/forget", `{"ids":[]}`)
	s.expect(204, "POST /v1/forget", `{"ids":[2,"ann"]}`)
	s.expectActive("event=*", "1")
	for _, event := range []string{"b", "b", "unknown"} {
		s.expect(204, "DELETE /v1/events?event="+event, "")
	}
	s.expectActive("event=b")
	s.expectActive("", "1")
}

func TestADoubtfulOperationChangesNothing(t *testing.T) {
	s := newOperatedService(t)
	for _, c := range []struct{ route, body, code, mention string }{
		{"POST /v1/forget", `{"ids":[1],"event":""}`, "bad_request", "empty or null"},
		{"POST /v1/forget", `{"ids":[1],"event":null}`, "bad_request", "empty or null"},
		{"POST /v1/forget", `{"ids":[1],"event":"a*"}`, "bad_request", "pattern"},
		{"POST /v1/forget", `{"ids":[1],"event":["a"]}`, "bad_request", "a string"},
		{"POST /v1/forget", `{"ids":[1],"Event":"a"}`, "bad_request", "Event"},
		{"POST /v1/forget", `{"ids":[1],"event":"a","event":"b"}`, "bad_request", "duplicate"},
		{"POST /v1/forget", `{"ids":[1]}{"event":"a"}`, "bad_request", "goes on"},
		{"POST /v1/forget", `{"ids":[1],"eve`, "bad_request", "not valid JSON"},
		{"POST /v1/forget?event=a", `{"ids":[1]}`, "bad_request", "event"},
		{"POST /v1/forget", `{"event":"a"}`, "bad_request", "ids"},
		{"POST /v1/forget", "", "bad_request", "empty"},
		{"POST /v1/forget", `{"ids":[1,null]}`, "bad_id", "null"},
		{"POST /v1/forget", `{"ids":[1,""]}`, "bad_id", "empty"},
		{"POST /v1/forget", `{"ids":[1,""],"event":"a"}`, "bad_id", "empty"},
		{"DELETE /v1/events", "", "bad_request", "missing"},
		{"DELETE /v1/events?event=", "", "bad_request", "empty"},
		{"DELETE /v1/events?event=*", "", "bad_request", "pattern"},
		{"DELETE /v1/events?event=active", "", "bad_request", "active"},
		{"DELETE /v1/events?event=a&event=b", "", "bad_request", "2 times"},
		{"DELETE /v1/events?event=a&period=yesterday", "", "bad_request", "period"},
		{"DELETE /v1/events?event=a", `{"ids":[1]}`, "bad_request", "no body"},
		{"PATCH /v1/settings", `{"keep_days":"30d"}`, "bad_request", "discard"},
		{"PATCH /v1/settings", `{"keep_days":"30d","discard":false}`, "bad_request", "discard"},
		{"PATCH /v1/settings", `{"keep_days":"30d","discard":"yes"}`, "bad_request", "true or false"},
		{"PATCH /v1/settings", `{"keep_days":"0","discard":true}`, "bad_request", "positive"},
		{"PATCH /v1/settings", `{"keep_days":800}`, "bad_request", "800d"},
		{"PATCH /v1/settings", `{"zone":"Asia/Tokyo"}`, "bad_request", "zone"},
		{"POST /v1/reclaim?dry_run=true", "", "bad_request", "dry_run"},
		{"GET /v1/backup?event=a", "", "bad_request", "event"},
		{"POST /v1/restore", "id,time\n", "bad_request", "backup"},
	} {
		s.send(c.route, c.body).expectRefusal(t, 400, c.code, c.mention)
	}
	s.expectUntouched()
	s.expectStatus(map[string]any{"keep": map[string]any{"minutes": "2h", "hours": "8d", "days": "400d"}})
}

func TestAnEraseMayPassTheUsualSizeButNotItsOwn(t *testing.T) {
	redistest.Slow(t)
	s := newOperatedService(t)
	s.expect(204, "POST /v1/forget", `{"ids":[`+strings.Repeat("1,", 100_000)+strings.Repeat(" ", 8<<20)+`"ann"]}`)
	s.send("POST /v1/forget", `{"ids":[`+strings.Repeat("2,", 1_000_000)+`2]}`).expectRefusal(t, 413, "too_large", "1000000 IDs")
	huge := httptest.NewRequest(http.MethodPost, "/v1/forget", strings.NewReader(`{"ids":[2]}`))
	huge.ContentLength = 64<<20 + 1
	s.serve(huge).expectRefusal(t, 413, "too_large", "64 MiB")
	s.expectActive("", "2")
}

func TestChangingSettingsAndReclaiming(t *testing.T) {
	redistest.Slow(t)
	s := newOperatedService(t)
	for _, c := range []struct{ body, hours, days string }{
		{`{}`, "8d", "400d"},
		{`{"keep_days":"800d","keep_hours":null}`, "8d", "800d"},
		{`{"keep_days":"30d","keep_hours":"1w","discard":true}`, "7d", "30d"},
	} {
		want := fmt.Sprintf(`{"zone":"UTC","keep_minutes":"2h","keep_hours":%q,"keep_days":%q,"format":2}`, c.hours, c.days)
		if got := s.expect(200, "PATCH /v1/settings", c.body).text; got != want {
			t.Errorf("after %s the settings are %s, want %s", c.body, got, want)
		}
	}
	s.expect(200, "POST /v1/marks/bob?event=typo&sync=true", "")
	s.expect(204, "DELETE /v1/events?event=typo", "")
	for _, want := range []string{`{"removed":1}`, `{"removed":0}`} {
		if got := s.expect(200, "POST /v1/reclaim", "").text; got != want {
			t.Errorf("reclaim = %s, want %s", got, want)
		}
	}
	s.expectUntouched()
}

func TestOnlyAWholeBackupOfTheSameZoneIsRestored(t *testing.T) {
	redistest.Slow(t)
	backup := newOperatedService(t).expect(200, "GET /v1/backup", "")
	if backup.header.Get("Content-Type") != "application/octet-stream" || backup.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the backup's headers are %v", backup.header)
	}
	newTarget := func(opts ...aggregator.Option) *service {
		s := newService(t, opts...)
		httpapi.RegisterOperations(s.engine, s.agg)
		return s
	}
	newTarget(aggregator.WithZone(time.FixedZone("Asia/Tokyo", 9*3600))).send("POST /v1/restore", backup.text).expectRefusal(t, 400, "bad_request", "Asia/Tokyo")
	newTarget(aggregator.WithMaxEvents(1)).send("POST /v1/restore", backup.text).expectRefusal(t, 400, "limit_exceeded", "--max-events")

	target := newTarget()
	target.send("POST /v1/restore", backup.text[:len(backup.text)-1]).expectRefusal(t, 400, "bad_request", "backup")
	target.expectActive("event=*")
	if r := target.expect(200, "POST /v1/restore", backup.text); !strings.Contains(r.text, `"marks":27,"too_old":0,"too_old_days":0,"erased":0`) {
		t.Errorf("restore = %s, want 3 users in 3 tiers of 3 events", r.text)
	}
	target.expectUntouched()
}

func TestAnEraseSaysHowManyOfItsIDsItKnew(t *testing.T) {
	s := newOperatedService(t)
	for _, c := range []struct{ route, body, want string }{
		{"DELETE /v1/users/nobody-here", "", "0"},
		{"DELETE /v1/users/ann", "", "1"},
		{"DELETE /v1/users/ann", "", "1"},
		{"POST /v1/forget", `{"ids":[1,3],"event":"a"}`, "1"},
		{"POST /v1/forget", `{"ids":[1,2,2,"ann","stranger"]}`, "3"},
	} {
		if got := s.expect(204, c.route, c.body).header.Get("Rollcall-Erased"); got != c.want {
			t.Errorf("%s %s: Rollcall-Erased is %q, want %s", c.route, c.body, got, c.want)
		}
	}
	s.expectActive("event=*")
}
