package httpapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/live"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func (s *service) markAll(event string, ids ...string) {
	s.t.Helper()
	body, _ := json.Marshal(map[string]any{"event": event, "ids": ids})
	s.expect(200, "POST /v1/marks?sync=true", string(body))
}

func TestStreamIsSpelledAsDocumented(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		f := s.follow("")
		if got := f.next("snapshot").data; got != `{"ids":[],"more":false}` {
			t.Errorf("the empty snapshot is %s", got)
		}
		if f.header.Get("Content-Type") != "text/event-stream" || !strings.Contains(f.header.Get("Cache-Control"), "no-store") {
			t.Errorf("header = %v", f.header)
		}
		time.Sleep(time.Second / 2)
		s.peer.markAll("active", "7")
		if got, want := f.next("change").data, `{"joined":["7"],"left":[],"count":1,"as_of":"2000-01-01T00:00:01Z"}`; got != want {
			t.Errorf("the arrival is %s, want %s", got, want)
		}
		if got, want := f.next("change").data, `{"joined":[],"left":["7"],"count":0,"as_of":"2000-01-01T00:06:00Z"}`; got != want {
			t.Errorf("by the default window, the departure is %s, want %s", got, want)
		}
		if warnings := s.follow("event=typo:*").next("snapshot").Warnings; len(warnings) != 1 || warnings[0].Code != "unknown_event" {
			t.Errorf("a pattern that matches nothing warns %v", warnings)
		}
	})
}

// mirror is a set that is kept only from a stream.
type mirror struct {
	mu    sync.Mutex
	users map[string]bool
}

func (f *follower) mirror() *mirror {
	m := &mirror{users: map[string]bool{}}
	go func() {
		for e, err := f.read(); err == nil; e, err = f.read() {
			m.mu.Lock()
			for _, id := range slices.Concat(e.IDs, e.Joined) {
				if m.users[id] || slices.Contains(e.Left, id) {
					f.t.Errorf("%q cannot join in %s", id, e.data)
				}
				m.users[id] = true
			}
			for _, id := range e.Left {
				if !m.users[id] {
					f.t.Errorf("%q cannot leave in %s", id, e.data)
				}
				delete(m.users, id)
			}
			if e.name == "change" && e.Count != len(m.users) {
				f.t.Errorf("%d users after %s", len(m.users), e.data)
			}
			m.mu.Unlock()
		}
	}()
	return m
}

func (m *mirror) sorted() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.users))
}

func TestStreamsAgreeWithAPlainMapAndTheList(t *testing.T) {
	redistest.Slow(t)
	ids := append(testkit.Numbers(0, 12), "007", "18446744073709551616", "-1", "data: x", `a\nb`, `"`, "line\u2028break", "用户", " ")
	redistest.Each(t, func(t *testing.T, store *redistest.Server) {
		onSite(t, store, http1, func(t *testing.T, s *site) {
			const query = "event=course:*&last=1m"
			random := rand.New(rand.NewPCG(1, 2))
			var model testkit.Model
			var mirrors []*mirror
			time.Sleep(time.Second / 2)
			for round := range 15 {
				if round%5 == 0 {
					mirrors = append(mirrors, s.follow(query).mirror())
				}
				for range 7 {
					process, id := []*service{s.service, s.peer}[random.IntN(2)], ids[random.IntN(len(ids))]
					if event := []string{"course:1", "course:2", "course:3", "courses", ""}[random.IntN(5)]; event == "" {
						process.expect(204, "DELETE /v1/users/"+url.PathEscape(id), "")
						model.Erase("", id)
					} else {
						process.markAll(event, id)
						model.Add(event, time.Now(), id)
					}
				}
				time.Sleep(13 * time.Second) // past the grace period that an erase may start
				synctest.Wait()
				want := model.Users("course:*", time.Now().Add(-time.Minute).Truncate(time.Minute), testkit.Forever)
				if listed := slices.Sorted(slices.Values(s.expect(200, "GET /v1/active?"+query, "").IDs)); !slices.Equal(listed, want) {
					t.Fatalf("round %d: the list is %q, want %q", round, listed, want)
				}
				for i, m := range mirrors {
					if got := m.sorted(); !slices.Equal(got, want) {
						t.Fatalf("round %d: stream %d has %q, want %q", round, i, got, want)
					}
				}
			}
		})
	})
}

func TestALargeSnapshotComesInParts(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		want := testkit.Numbers(0, 20_001)
		s.markAll("active", want...)
		f := s.follow("")
		var got []string
		for _, more := range []bool{true, true, false} {
			part := f.next("snapshot")
			got = append(got, part.IDs...)
			if part.More != more {
				t.Fatalf("after %d users, more = %v", len(got), part.More)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("the parts have %d users, want %d in order", len(got), len(want))
		}
	})
}

func TestLargeChangesReachOnlyTheStreamsOfTheirView(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		users := map[string][]string{"a": testkit.Numbers(0, 2000), "b": testkit.Numbers(2000, 2000)}
		followers := map[*follower]string{}
		for _, event := range []string{"a", "b", "a", "b"} {
			f := s.follow("event=" + event)
			f.next("snapshot")
			followers[f] = event
		}
		time.Sleep(time.Second / 2)
		for event, ids := range users {
			s.markAll(event, ids...)
		}
		for f, event := range followers {
			if got := f.next("change"); !slices.Equal(got.Joined, users[event]) {
				t.Errorf("a stream of %s got %.80s", event, got.data)
			}
		}
	})
}

func TestTroubleLastsUntilTheNextChange(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.markAll("active", "7")
		f := s.follow("")
		f.next("snapshot")

		s.redis.Refuse()
		if got := f.next("trouble"); got.Error.Code != "redis_unavailable" || got.Error.Message == "" {
			t.Errorf("trouble = %s", got.data)
		}
		late := s.follow("")
		late.next("snapshot")
		late.next("trouble")
		s.send("GET /v1/active/changes?last=1m", "").expectRefusal(t, 503, "redis_unavailable", "")

		s.redis.Heal()
		for _, f := range []*follower{f, late} {
			if got := f.next("change").data; !strings.HasPrefix(got, `{"joined":[],"left":[],"count":1,`) {
				t.Errorf("after the trouble: %s", got)
			}
		}
	})
}

func TestAStreamThatCannotStartGetsAnOrdinaryError(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		for query, code := range map[string]string{
			"last=3h": "bad_window", "last=0s": "bad_window", "last=soon": "bad_window",
			"period=today": "bad_request", "max_age=1s": "bad_request", "event=a*b": "bad_request",
			"by=user": "bad_request", "by=": "bad_request", "id=": "bad_id", "id=ann&id=%00": "bad_id", "id=%zz": "bad_request",
			"connected=true&last=1m": "bad_window", strings.Repeat("id=7&", 1001): "limit_exceeded",
		} {
			s.send("GET /v1/active/changes?"+query, "").expectRefusal(t, 400, code, "")
		}
		s.redis.Hang(nil)
		began := time.Now()
		s.send("GET /v1/active/changes", "").expectRefusal(t, 503, "redis_unavailable", "")
		if took := time.Since(began); took > 5*time.Second {
			t.Errorf("the refusal took %v while Redis hung", took)
		}
	})
}

func TestViewsAreCappedAndFreedWithTheirStreams(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		f := s.follow("event=first")
		for i := range live.MaxViews - 1 {
			event, _ := s.agg.Event(fmt.Sprint("event:", i))
			defer event.Live(aggregator.Last(time.Minute)).Stop()
		}
		refusal := s.send("GET /v1/active/changes", "")
		refusal.expectRefusal(t, 429, "busy", "views")
		if refusal.header.Get("Retry-After") == "" {
			t.Error("the refusal has no Retry-After")
		}
		_ = f.body.Close()
		synctest.Wait()
		s.follow("").next("snapshot")
	})
}

func TestThousandsOfStreamsHoldNoSlotAndShareOnePoll(t *testing.T) {
	redistest.Slow(t)
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		load := func() int {
			time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute + time.Second/2)))
			s.sent.Reset()
			time.Sleep(10 * time.Second)
			return s.sent.RoundTrips()
		}
		const query = "event=*&last=1h" // which would be a heavy query
		open := func() {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/v1/active/changes?"+query, nil)
			go s.engine.ServeHTTP(httptest.NewRecorder(), request)
		}
		open()
		ofOne := load()
		const streams = 5000
		for range streams - 1 {
			open()
		}
		if ofAll := load(); ofAll >= 2*ofOne || ofAll == 0 {
			t.Errorf("%d streams took %d round trips, and one took %d", streams, ofAll, ofOne)
		}
		s.follow(query).next("snapshot")
		s.expect(200, "GET /v1/series", "")
		s.expect(200, "GET /v1/active/count?period=today", "")
	})
}
