package httpapi_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestMarksAreListedBeforeAndAfterAFlush(t *testing.T) {
	s := newService(t)
	body := fmt.Sprintf(`[{"ids":[7],"at":%q}, {"ids":[1000,"5"],"at":null,"event":null}, {"at":%q,"ids":[5]}, {"ids":[]}]`,
		s.ago(30*time.Minute), s.ago(time.Hour))
	if r := s.expect(202, "POST /v1/marks", body); r.text != `{"accepted":4}` {
		t.Errorf("reply = %s, want 4 accepted", r.text)
	}
	s.expectActive("last=2h", "5", "7", "1000")
	s.expect(200, "POST /v1/flush", "")
	s.expectActive("last=2h", "5", "7", "1000")
	s.expectActive("", "5", "1000")
}

func TestZeroIsAUser(t *testing.T) {
	for route, body := range map[string]string{"POST /v1/marks/0": "", "POST /v1/marks": `{"ids":[0]}`} {
		s := newService(t)
		if r := s.expect(202, route, body); r.Accepted != 1 {
			t.Errorf("%s = %s, want 1 accepted", route, r.text)
		}
		s.expectActive("", "0")
	}
}

func TestIDsComeBackExactlyAsSent(t *testing.T) {
	s := newService(t)
	s.expect(202, "POST /v1/marks", `{"ids":[9007199254740992,9007199254740993,42,"42","042","<b>"]}`)
	s.expect(202, "POST /v1/marks/org%2F42", "")
	s.expect(200, "POST /v1/marks/a+b?sync=true", "")

	got := s.expect(200, "GET /v1/active", "").IDs
	slices.Sort(got)
	if want := []string{"042", "42", "9007199254740992", "9007199254740993", "<b>", "a+b", "org/42"}; !slices.Equal(got, want) {
		t.Errorf("active = %q, want %q", got, want)
	}
}

func TestEventsAreIndependent(t *testing.T) {
	s := newService(t)
	s.expect(202, "POST /v1/marks", `[{"ids":[1],"event":"review"},{"ids":[2]}]`)
	s.expect(202, "POST /v1/marks/3?event=review", "")
	s.expect(200, "POST /v1/marks/4?event=review&sync=true", "{}")
	s.expectActive("event=review", "1", "3", "4")
	s.expectActive("event=active", "2")
}

func TestRefusedRequestMarksNobody(t *testing.T) {
	s := newService(t)
	for _, c := range []struct{ target, body, code, mention string }{
		{"", `{"ids":[1,""]}`, "bad_id", "empty"},
		{"", `{"ids":[null]}`, "bad_id", "null"},
		{"", `{"ids":[1,null]}`, "bad_id", "null"},
		{"", `{"ids":[1,true]}`, "bad_id", "true"},
		{"", `{"ids":[1,1.5]}`, "bad_id", "1.5"},
		{"", `{"ids":[1,1e3]}`, "bad_id", "1e3"},
		{"", `{"ids":[1,"a\nb"]}`, "bad_id", `a\nb`},
		{"", `{"ids":[1,"` + strings.Repeat("x", 257) + `"]}`, "bad_id", "256"},
		{"", `{"ids":` + strings.Repeat("[", 1<<20), "bad_id", "["},
		{"", `[{"ids":[1]},{"ids":[""]}]`, "bad_id", "empty"},
		{"", `{}`, "bad_request", `"ids"`},
		{"", `{"ids":null}`, "bad_request", `"ids"`},
		{"", `{"ids":1}`, "bad_request", "array"},
		{"", ``, "bad_request", "empty"},
		{"", `[1]`, "bad_request", "object"},
		{"", `{"ids":[1]`, "bad_request", "JSON"},
		{"", `{"ids":[1}`, "bad_request", "JSON"},
		{"", `{"ids":[1,]}`, "bad_request", "JSON"},
		{"", `{"ids":[1]}{"ids":[2]}`, "bad_request", "one value"},
		{"", `{"ids":[1],"ids":[2]}`, "bad_request", "duplicate"},
		{"", `{"ids":[1],"IDs":[2]}`, "bad_request", `"IDs"`},
		{"", "{\"ids\":[1,\"\xff\"]}", "bad_request", "UTF-8"},
		{"", `{"ids":[1],"event":""}`, "bad_request", "event"},
		{"", `{"ids":[1],"event":"a{b}"}`, "bad_request", "a{b}"},
		{"", `{"ids":[1],"at":"noon"}`, "bad_request", "noon"},
		{"", `{"ids":[1],"at":1767323045}`, "bad_request", "RFC 3339"},
		{"", `{"ids":[1],"at":"0001-01-01T00:00:00Z"}`, "too_old", "0001"},
		{"", `[{"ids":[1]},{"ids":[2],"at":"` + s.ago(500*24*time.Hour) + `"}]`, "too_old", ""},
		{"", `[{"ids":[1]},{"ids":[2],"at":"` + s.ago(-365*24*time.Hour) + `"}]`, "in_future", ""},
		{"?event=review", `{"ids":[1]}`, "bad_request", `"event"`},
		{"?sync=maybe", `{"ids":[1]}`, "bad_request", "maybe"},
		{"?sync=true&sync=true", `{"ids":[1]}`, "bad_request", "once"},
		{"/", ``, "bad_id", "empty"},
		{"/1/2", ``, "bad_id", "%2F"},
		{"/%00", ``, "bad_id", "control"},
		{"/%FF", ``, "bad_id", "UTF-8"},
		{"/1?event=", ``, "bad_request", "empty"},
		{"/1?event=a%2Cb", ``, "bad_request", "a,b"},
		{"/1", `{"event":"review"}`, "bad_request", "no body"},
	} {
		t.Run(fmt.Sprintf("%s %.40s", c.target, c.body), func(t *testing.T) {
			s.send("POST /v1/marks"+c.target, c.body).expectRefusal(t, 400, c.code, c.mention)
		})
	}
	s.expectActive("period=all")
}

func TestARefusedRequestCountsAllItsIDs(t *testing.T) {
	redistest.Slow(t)
	for _, c := range []struct {
		target, body string
		want         aggregator.Refused
	}{
		{"", `[{"ids":[1,null]},{"ids":[2]}]`, aggregator.Refused{BadID: 3}},
		{"", `[{"ids":[1,1.5]},{"ids":[2]}]`, aggregator.Refused{BadID: 3}},
		{"", `[{"ids":[1,""]},{"ids":[2]}]`, aggregator.Refused{BadID: 3}},
		{"", `{"ids":[true,{"id":[1,2]},[3],4]}`, aggregator.Refused{BadID: 4}},
		{"", `[{"event":"a{b}","ids":[1,2]},{"ids":[3]}]`, aggregator.Refused{BadRequest: 3}},
		{"", `{"event":["a"],"ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"", `{"at":"noon","ids":[1,null]}`, aggregator.Refused{BadRequest: 2}},
		{"", `{"at":1767323045,"ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"", `{"at":"0001-01-01T00:00:00Z","ids":[1,2]}`, aggregator.Refused{TooOld: 2}},
		{"", `{"at":"2001-01-01T00:00:00Z","ids":[1,2]}`, aggregator.Refused{TooOld: 2}},
		{"", `{"time":{"s":1},"ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"", `{"ids":[1,2,`, aggregator.Refused{BadRequest: 2}},
		{"?sync=true", `{"event":"a*","ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"?event=review", `{"ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"?partial=maybe", `{"ids":[1,2]}`, aggregator.Refused{BadRequest: 2}},
		{"?partial=true", `{"ids":[1,null],"user":2}`, aggregator.Refused{BadRequest: 2}},
		{"?partial=true", `[{"ids":[1,null]},{"ids":[2`, aggregator.Refused{BadRequest: 3}},
		{"/1?event=a%7Bb%7D", ``, aggregator.Refused{BadRequest: 1}},
		{"/1?event=a%7Bb%7D&sync=true", ``, aggregator.Refused{BadRequest: 1}},
		{"/1?at=noon", ``, aggregator.Refused{BadRequest: 1}},
		{"/1?sync=maybe", ``, aggregator.Refused{BadRequest: 1}},
		{"/1?partial=true", ``, aggregator.Refused{BadRequest: 1}},
		{"/1", `{"event":"review"}`, aggregator.Refused{BadRequest: 1}},
		{"/1/2", ``, aggregator.Refused{BadID: 1}},
		{"/%00", ``, aggregator.Refused{BadID: 1}},
	} {
		t.Run(c.target+" "+c.body, func(t *testing.T) {
			s := newService(t)
			s.expect(400, "POST /v1/marks"+c.target, c.body)
			s.expect(400, "POST /v1/active/check", `{"ids":[null]}`) // which holds no marks
			s.expect(202, "POST /v1/marks", `{"ids":[9]}`)
			s.expectActive("period=all&event=*", "9")
			s.expectRefused(c.want)
		})
	}
}

func (s *service) expectRefused(want aggregator.Refused) {
	s.t.Helper()
	if got := s.agg.Stats().Refused; got != want {
		s.t.Errorf("refused marks = %+v, want %+v", got, want)
	}
}

func TestSizeLimits(t *testing.T) {
	s := newService(t)
	ids := func(count int) string { return `{"ids":[` + strings.Repeat("1,", count-1) + `1]}` }
	padded := func(size int) string { return ids(1) + strings.Repeat(" ", size-len(ids(1))) }

	for _, route := range []string{"POST /v1/marks", "POST /v1/active/check"} {
		s.send(route, ids(100_001)).expectRefusal(t, 413, "too_large", "100000")
		s.send(route, padded(8<<20+1)).expectRefusal(t, 413, "too_large", "8 MiB")
	}
	s.send("POST /v1/marks", "["+ids(50_000)+","+ids(50_001)+"]").expectRefusal(t, 413, "too_large", "IDs")
	unknownLength := io.MultiReader(strings.NewReader(padded(9 << 20)))
	s.serve(httptest.NewRequest(http.MethodPost, "/v1/marks", unknownLength)).expectRefusal(t, 413, "too_large", "8 MiB")
	s.expectActive("")

	s.expect(202, "POST /v1/marks", padded(8<<20))
	if r := s.expect(202, "POST /v1/marks", ids(100_000)); r.Accepted != 100_000 {
		t.Errorf("accepted %d, want 100000 with repeats", r.Accepted)
	}
}

func TestRoutesWorkUnderABasePath(t *testing.T) {
	s := newService(t)
	s.engine = gin.New()
	httpapi.Register(s.engine.Group("/:tenant/activity"), s.agg)
	s.expect(202, "POST /acme/activity/v1/marks/42", "")
	if r := s.expect(200, "GET /acme/activity/v1/active", ""); len(r.IDs) != 1 || r.IDs[0] != "42" {
		t.Errorf("active = %s, want 42", r.text)
	}
}

func serviceOnRedis(t *testing.T, server *redistest.Server, opts ...aggregator.Option) *service {
	t.Helper()
	return serviceOn(t, rig.Start(t, server.Client(), opts...))
}

func TestSyncMarksAreInRedisWhenAnswered(t *testing.T) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		writer, reader := serviceOnRedis(t, server), serviceOnRedis(t, server)
		writer.expect(200, "POST /v1/marks?sync=true", `{"ids":[1,2]}`)
		writer.expect(200, "POST /v1/marks/3?sync=true", "")
		reader.expectActive("", "1", "2", "3")
	})
}

func TestOutageFailsQueriesButNotMarks(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Mini(t)
	s := serviceOnRedis(t, server)
	s.expect(200, "POST /v1/marks/1?sync=true", "")
	server.Stop()

	s.expect(202, "POST /v1/marks/2", "")
	for _, route := range []string{"GET /v1/active/count", "POST /v1/flush", "POST /v1/marks/2?sync=true"} {
		r := s.send(route, "")
		r.expectRefusal(t, 503, "redis_unavailable", "")
		if r.header.Get("Retry-After") == "" {
			t.Errorf("%s lacks Retry-After", route)
		}
	}
	s.expect(200, "GET /healthz", "")
	if r := s.expect(200, "GET /readyz", ""); r.RedisReachable {
		t.Errorf("readyz = %s, want Redis unreachable", r.text)
	}

	server.Start()
	redistest.Eventually(t, time.Minute, func() error { return s.agg.Flush(t.Context()) })
	s.expectActive("", "1", "2")
	if r := s.expect(200, "GET /readyz", ""); !r.RedisReachable {
		t.Errorf("readyz = %s, want Redis reachable", r.text)
	}
}

func TestFullBufferRefusesMarksAndReadiness(t *testing.T) {
	t.Parallel()
	server := redistest.Mini(t)
	s := serviceOnRedis(t, server, aggregator.WithMaxBuffer(1<<20))
	server.Stop()

	var r reply
	for i := 0; i < 100_000 && r.status != 503; i++ {
		r = s.send(fmt.Sprintf("POST /v1/marks/%d?event=e%d", i%1000<<16, i/1000), "")
	}
	r.expectRefusal(t, 503, "buffer_full", "")
	s.send("GET /readyz", "").expectRefusal(t, 503, "buffer_full", "")
	s.expect(200, "GET /healthz", "")
}

func TestClosedAggregatorAnswers503(t *testing.T) {
	s := newService(t)
	if err := s.agg.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	s.send("POST /v1/marks/1", "").expectRefusal(t, 503, "shutting_down", "")
}
