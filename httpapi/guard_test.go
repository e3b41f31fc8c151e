package httpapi_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnotherOriginCannotWrite(t *testing.T) {
	s := newService(t)
	post := func(target, header, value string) reply {
		request := httptest.NewRequest(http.MethodPost, "http://app.test"+target, strings.NewReader(`{"ids":[1]}`))
		request.Header.Set(header, value)
		return s.serve(request)
	}
	for _, target := range []string{"/v1/marks", "/v1/marks/1", "/v1/flush", "/v1/active/check"} {
		post(target, "Sec-Fetch-Site", "cross-site").expectRefusal(t, 403, "forbidden", "origin")
		post(target, "Sec-Fetch-Site", "same-site").expectRefusal(t, 403, "forbidden", "origin")
		post(target, "Origin", "http://other.test").expectRefusal(t, 403, "forbidden", "other.test")
	}
	s.expectActive("")
	if r := post("/v1/marks", "Origin", "http://app.test"); r.status != http.StatusAccepted {
		t.Errorf("the app's own page got %d %s, want 202", r.status, r.text)
	}
}

func TestAQueryWithABodyGivesTheSameAnswerByGET(t *testing.T) {
	s := newService(t)
	s.serve(httptest.NewRequest(http.MethodPost, "/v1/marks?sync=true", strings.NewReader(`{"ids":[1,"a&b=c +"],"event":"review"}`)))
	get := func(target string) reply { return s.serve(httptest.NewRequest(http.MethodGet, target, nil)) }
	for target, body := range map[string]string{
		"/v1/last-seen?event=review":                 `{"ids":[2,"a&b=c +"]}`,
		"/v1/active/check?event=review&period=today": `{"ids":[2,"a&b=c +"]}`,
		"/v1/segment?only=review":                    `{"all":[{"event":"review","period":"today"}]}`,
	} {
		want := s.serve(httptest.NewRequest(http.MethodPost, target, strings.NewReader(body)))
		got := get(target + "&body=" + url.QueryEscape(body))
		if got.status != http.StatusOK || got.text != want.text || !strings.Contains(got.text, "b=c +") {
			t.Errorf("GET %s = %d %s, want %s", target, got.status, got.text, want.text)
		}
		get(target).expectRefusal(t, 400, "bad_request", `"body"`)
		get(target+"&body=%7B%7D&body=%7B%7D").expectRefusal(t, 400, "bad_request", "once")
		get(target+"&body=%zz").expectRefusal(t, 400, "bad_request", "percent-encode")
	}
	if r := get("/v1/marks?body=" + url.QueryEscape(`{"ids":[3]}`)); r.status < 400 {
		t.Errorf("a GET has marked a user: %d %s", r.status, r.text)
	}
}

// turnstile holds up a client's commands while it is locked.
type turnstile struct{ sync.RWMutex }

func (*turnstile) DialHook(next redis.DialHook) redis.DialHook { return next }

func (s *turnstile) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		s.RLock()
		defer s.RUnlock()
		return next(ctx, cmd)
	}
}

func (s *turnstile) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		s.RLock()
		defer s.RUnlock()
		return next(ctx, cmds)
	}
}

func TestHeavyQueriesAreBoundedAndBadgesAreNot(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	slow, client := new(turnstile), redistest.Real(t).Client()
	client.AddHook(slow)
	s := serviceOn(t, rig.Start(t, client))
	s.expect(200, "POST /v1/marks/1?sync=true", "")

	bodies := map[string]string{"POST /v1/last-seen": `{"ids":[2]}`, "POST /v1/segment": `{"all":[{"last":"5m"}]}`}
	// Redis is held up until the expected refusals are in, so all requests overlap.
	sendTogether := func(wantBusy int, routes []string) {
		replies := make(chan reply)
		slow.Lock()
		for _, route := range routes {
			go func() { replies <- s.send(route, bodies[route]) }()
		}
		for range wantBusy {
			r := <-replies
			r.expectRefusal(t, 429, "busy", "heavy")
			if r.header.Get("Retry-After") == "" {
				t.Error("a 429 lacks Retry-After")
			}
		}
		slow.Unlock()
		for range len(routes) - wantBusy {
			if r := <-replies; r.status != http.StatusOK {
				t.Errorf("reply = %d %s, want 200", r.status, r.text)
			}
		}
	}

	var badges, longCounts []string
	for i := range 64 {
		badges = append(badges, "GET /v1/active/count?period=today", fmt.Sprintf("GET /v1/active/count?event=e%d", i))
	}
	sendTogether(2, append(badges, slices.Repeat([]string{"GET /v1/active?limit=100000"}, 10)...))
	for i := range 11 {
		longCounts = append(longCounts, fmt.Sprintf("GET /v1/active/count?last=%dd", i+1))
	}
	sendTogether(3, append(longCounts, "GET /v1/active/count?last=5m", "GET /v1/active?period=today"))

	history := []string{"GET /v1/series", "GET /v1/retention", "GET /v1/activity?id=1", "GET /v1/frequency", "GET /v1/lifecycle", "POST /v1/last-seen", "POST /v1/segment"}
	sendTogether(6, slices.Repeat(history, 2))
}
