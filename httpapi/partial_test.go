package httpapi_test

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// onBothPartialRoutes gives test a route and the status of its success.
func onBothPartialRoutes(t *testing.T, test func(t *testing.T, route string, status int)) {
	t.Run("plain", func(t *testing.T) { test(t, "POST /v1/marks?partial=true", 202) })
	t.Run("sync", func(t *testing.T) { test(t, "POST /v1/marks?partial=true&sync=true", 200) })
}

// expectPartial takes each refusal as "item.index code".
func (r reply) expectPartial(t *testing.T, accepted int, refused ...string) {
	t.Helper()
	var got []string
	for _, id := range r.Refused {
		got = append(got, fmt.Sprintf("%d.%d %s", id.Item, id.Index, id.Code))
		if id.Message == "" {
			t.Errorf("%+v has no message", id)
		}
	}
	if r.Accepted != accepted || r.Refused == nil || !slices.Equal(got, refused) {
		t.Errorf("accepted %d and refused %q, want %d and %q", r.Accepted, got, accepted, refused)
	}
}

func TestPartialRepliesAreSpelledAsDocumented(t *testing.T) {
	onBothPartialRoutes(t, func(t *testing.T, route string, status int) {
		s := newService(t)
		const empty = `"code":"bad_id","message":"a user ID is empty: send 1 to 256 bytes"}]}`
		for body, want := range map[string]string{
			`{"ids":[7,"","u-9"]}`:        `{"accepted":2,"refused":[{"item":0,"index":1,` + empty,
			`[{"ids":[]},{"ids":[""]}]`:   `{"accepted":0,"refused":[{"item":1,"index":0,` + empty,
			`{"ids":[7]}`:                 `{"accepted":1,"refused":[]}`,
			`[]`:                          `{"accepted":0,"refused":[]}`,
			`{"ids":[],"event":"a{b}"}  `: `{"accepted":0,"refused":[]}`,
		} {
			if r := s.expect(status, route, body); r.text != want {
				t.Errorf("%s = %s, want %s", body, r.text, want)
			}
		}
		s.expectActive("", "7", "u-9")
		if r := s.expect(202, "POST /v1/marks?partial=false", `{"ids":[7]}`); r.text != `{"accepted":1}` {
			t.Errorf("without partial, the reply is %s", r.text)
		}
	})
}

func TestPartialBatchesAgreeWithAPlainMap(t *testing.T) {
	redistest.Slow(t)
	badIDs := []string{
		`null`, `true`, `false`, `1.5`, `1e3`, `""`, `"a\nb"`, `[]`, `[1,[2]]`, `{"ids":[3]}`, `"\ud83d"`, "\"\xff\"", `"` + strings.Repeat("x", 257) + `"`,
	}
	onBothPartialRoutes(t, func(t *testing.T, route string, status int) {
		s := newService(t, aggregator.WithMaxEvents(1))
		s.markAll("review", "0")
		fields := []struct{ json, event, code string }{
			{`"event":null`, "active", ""}, {`"event":"active"`, "active", ""}, {`"event":"review"`, "review", ""},
			{`"at":"` + s.ago(time.Hour) + `"`, "active", ""}, {`"event":"review","at":"` + s.ago(-time.Minute) + `"`, "review", ""},
			{`"event":"a{b}"`, "", "bad_request"}, {`"event":""`, "", "bad_request"}, {`"event":{"a":1}`, "", "bad_request"},
			{`"event":"\ud83d"`, "", "bad_request"}, {`"at":"noon"`, "", "bad_request"}, {`"at":17`, "", "bad_request"},
			{`"at":"0001-01-01T00:00:00Z"`, "", "too_old"}, {`"at":"` + s.ago(500*24*time.Hour) + `"`, "", "too_old"},
			{`"at":"` + s.ago(-time.Hour) + `"`, "", "in_future"},
			{`"event":"second"`, "", "limit_exceeded"},
		}
		var model testkit.Model
		model.Add("review", s.ns.Now(), "0")
		refusedByCode := map[string]uint64{}
		random := rand.New(rand.NewPCG(17, 0))
		for range 100 {
			var items, refused []string
			accepted := 0
			for item := range random.IntN(6) {
				field := fields[random.IntN(len(fields))]
				var ids []string
				for index := range random.IntN(6) {
					id, code := fmt.Sprint([]string{"", "u-"}[random.IntN(2)], random.IntN(5000)), field.code
					literal := `"` + id + `"`
					if random.IntN(3) == 0 {
						literal, code = badIDs[random.IntN(len(badIDs))], "bad_id"
					}
					ids = append(ids, literal)
					if code == "" {
						model.Add(field.event, s.ns.Now(), id)
						accepted++
					} else {
						refused = append(refused, fmt.Sprintf("%d.%d %s", item, index, code))
						refusedByCode[code]++
					}
				}
				layout := []string{`{"ids":[%s],%s}`, `{%[2]s,"ids":[%[1]s]}`}[random.IntN(2)]
				items = append(items, fmt.Sprintf(layout, strings.Join(ids, ","), field.json))
			}
			s.expect(status, route, "["+strings.Join(items, ",")+"]").expectPartial(t, accepted, refused...)
		}

		s.expect(200, "POST /v1/flush", "")
		for _, event := range model.Events() {
			got := s.expect(200, "GET /v1/active?period=all&event="+url.QueryEscape(event), "").IDs
			if err := testkit.SameUsers(got, model.Everybody(event)); err != nil {
				t.Errorf("%s has %v", event, err)
			}
		}
		s.expectRefused(aggregator.Refused{
			BadID: refusedByCode["bad_id"], BadRequest: refusedByCode["bad_request"], TooOld: refusedByCode["too_old"], InFuture: refusedByCode["in_future"],
			LimitExceeded: refusedByCode["limit_exceeded"],
		})
	})
}

func TestPartialSyncListsWhatTheFlushGivesUp(t *testing.T) {
	const route = "POST /v1/marks?partial=true&sync=true"
	t.Run("names", func(t *testing.T) {
		s := newService(t, aggregator.WithMaxNames(1))
		s.markAll("active", "ann")
		r := s.expect(200, route, `[{"ids":[1,null,"bob","ann"]},{"event":"review","ids":["eve",2]}]`)
		r.expectPartial(t, 3, "0.1 bad_id", "0.2 limit_exceeded", "1.0 limit_exceeded")
		s.expectActive("event=*", "1", "2", "ann")
		s.expectRefused(aggregator.Refused{BadID: 1, LimitExceeded: 2})
	})
	t.Run("events of another process", func(t *testing.T) {
		server := redistest.Mini(t)
		s, peer := serviceOnRedis(t, server, aggregator.WithMaxEvents(1)), serviceOnRedis(t, server)
		s.markAll("active", "1")
		peer.markAll("review", "2")
		s.expect(200, route, `[{"event":"second","ids":[3,4]},{"ids":[5]}]`).expectPartial(t, 1, "0.0 limit_exceeded", "0.1 limit_exceeded")
		peer.expectActive("event=*", "1", "2", "5")
		s.expectRefused(aggregator.Refused{LimitExceeded: 2})
	})
}

func TestAPartialBatchThatIsNotMarksIsRefusedWhole(t *testing.T) {
	s := newService(t)
	for _, body := range []string{
		``, `{"ids":[1,null]`, `{"ids":[1,nul]}`, `{"ids":[1]} x`, `[{"ids":[1]},7]`, `[{"ids":[1]},{}]`, `[{"ids":[1]},{"ids":2}]`,
		`{"ids":[1],"user":2}`, `{"ids":[1],"ids":[2]}`, `{"ids":[1,` + strings.Repeat("[", 1<<20),
	} {
		s.send("POST /v1/marks?partial=true", body).expectRefusal(t, 400, "bad_request", "")
	}
	s.send("POST /v1/marks?partial=true", `{"ids":[`+strings.Repeat(`"",`, 100_000)+`1]}`).expectRefusal(t, 413, "too_large", "100000")
	s.send("POST /v1/marks", "{\"ids\":[\"\xff\"]}").expectRefusal(t, 400, "bad_request", "UTF-8") // on a body from the pool
	s.expectActive("period=all")
}

func TestAPartialBatchThatCanBeSentAgainIsRefusedWhole(t *testing.T) {
	const body = `[{"ids":[1,null]},{"event":"review","ids":[2]}]`
	onBothPartialRoutes(t, func(t *testing.T, route string, _ int) {
		closed := newService(t)
		if err := closed.agg.Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		closed.send(route, body).expectRefusal(t, 503, "shutting_down", "")
		closed.expectRefused(aggregator.Refused{BadID: 1, Closed: 2})

		server := redistest.Mini(t)
		full := serviceOnRedis(t, server, aggregator.WithMaxBuffer(1<<20))
		server.Stop()
		full.expect(202, "POST /v1/marks", `{"ids":["u`+strings.Join(testkit.Numbers(0, 50_000), `","u`)+`"]}`)
		full.send(route, body).expectRefusal(t, 503, "buffer_full", "")
		full.expectRefused(aggregator.Refused{BadID: 1, BufferFull: 2})
	})
}

func TestPartialSyncLeavesMarksPendingThroughAnOutage(t *testing.T) {
	onSite(t, redistest.Mini(t), http1, func(t *testing.T, s *site) {
		s.redis.Refuse()
		for _, body := range []string{`{"ids":[1,null]}`, `{"ids":[2,null],"at":"2000-01-01T00:00:00Z"}`} {
			s.send("POST /v1/marks?partial=true&sync=true", body).expectRefusal(t, 503, "redis_unavailable", "")
		}
		s.redis.Heal()
		s.expect(200, "POST /v1/flush", "")
		s.peer.expectActive("", "1", "2")
		s.expectRefused(aggregator.Refused{BadID: 2})
	})
}

func TestTheReplyToTheMostBadIDsIsBounded(t *testing.T) {
	redistest.Slow(t)
	const most = 100_000
	longMessage := strings.Repeat("<", 64) // six bytes each in JSON
	for code, body := range map[string]string{
		"bad_id":      `{"ids":[` + strings.Repeat(`"`+strings.Repeat("\x7f", 64)+`",`, most-1) + `null]}`,
		"bad_request": `{"event":"` + longMessage + `*","ids":[` + strings.Repeat("1,", most-1) + `1]}`,
	} {
		r := newService(t).expect(202, "POST /v1/marks?partial=true", body)
		if len(r.Refused) != most || len(r.text) > 11<<20 {
			t.Fatalf("%s: %d refusals in %d bytes, want %d in at most 11 MiB", code, len(r.Refused), len(r.text), most)
		}
		explained, last := r.Refused[99], r.Refused[most-1]
		if len(explained.Message) < 64 || last.Index != most-1 || last.Code != code || last.Message == "" {
			t.Errorf("%s: the hundredth refusal is %+v, and the last %+v", code, explained, last)
		}
	}
}
