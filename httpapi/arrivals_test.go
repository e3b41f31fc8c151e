package httpapi_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/httpapi"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const noArrivals = `{"arrivals":[]}`

func arrivalsService(t *testing.T, middleware ...gin.HandlerFunc) (*service, *aggregatortest.Clock) {
	agg, clock := aggregatortest.NewAt(t, time.Date(2026, time.March, 8, 12, 0, 30, 0, time.UTC))
	s := &service{t: t, engine: gin.New(), agg: agg}
	s.engine.Use(middleware...)
	httpapi.Register(s.engine, agg)
	return s, clock
}

// take requires arrivals of these users at noon, and returns the body that acknowledges them.
func (s *service) take(target, body string, want ...string) (ack string) {
	s.t.Helper()
	var reply struct {
		Arrivals []struct{ ID, At, Token string }
	}
	text := s.expect(http.StatusOK, "POST /v1/arrivals/"+target, body).text
	testkit.Must(s.t, json.Unmarshal([]byte(text), &reply))
	var ids, tokens []string
	for _, arrival := range reply.Arrivals {
		if arrival.At == "2026-03-08T12:00:00Z" {
			ids = append(ids, arrival.ID)
		}
		tokens = append(tokens, arrival.Token)
	}
	if reply.Arrivals == nil || len(tokens) != len(want) || testkit.SameUsers(ids, want) != nil {
		s.t.Fatalf("POST %s = %s, want %q", target, text, want)
	}
	return string(testkit.Get(json.Marshal(map[string][]string{"ack": tokens}))(s.t))
}

func TestArrivalsComeAgainUntilTheyAreAcknowledged(t *testing.T) {
	s, clock := arrivalsService(t)
	s.take("curves?event=review&gap=20m&lease=10s", "")
	s.expect(http.StatusOK, "POST /v1/marks?sync=true", `[{"event":"review","ids":[7,"<ann>"]},{"ids":[8]}]`)
	clock.Advance(0)
	first := s.take("curves?limit=1", "{}", "7")
	s.take("curves", first, "<ann>")
	s.take("curves", `{"ack":null}`)

	clock.Advance(10 * time.Second)
	last := s.take("curves", "", "<ann>")
	s.expect(http.StatusOK, "POST /v1/marks/9?event=review&sync=true", "")
	clock.Advance(0)
	s.take("curves?limit=0&wait=1h", last)
	s.take("curves?limit=0", last) // safe to repeat
	clock.Advance(10 * time.Second)
	s.take("curves", "", "9")

	for range 2 {
		s.expect(http.StatusNoContent, "DELETE /v1/arrivals/curves", "")
	}
	clock.Advance(time.Minute)
	s.take("curves?gap=5m", "")
}

func TestBadRequestsForArrivalsAreRefusedAndCreateNoGroup(t *testing.T) {
	s, _ := arrivalsService(t)
	s.take("curves", "")
	for _, c := range []struct{ target, body, mention string }{
		{"curves?gap=20m", "", "30m"},
		{"curves?event=review", "", "active"},
		{"curves?lease=5s", "", "lease"},
		{"", "", "group"},
		{"a/b", "", "%2F"},
		{"new?gap=0s", "", "positive"},
		{"new?gap=soon", "", "soon"},
		{"new?gap=2h", "", "minutes"},
		{"new?lease=-1s", "", "positive"},
		{"new?wait=-1s", "", "wait"},
		{"new?limit=0", "", "only acknowledges"},
		{"new?limit=-1", "", "limit"},
		{"new?limit=10001", "", "limit"},
		{"new?last=5m", "", "unknown parameter"},
		{"new", `{"gap":"5m"}`, "unknown field"},
		{"new", `{"ack":"1-0"}`, "an array"},
		{"new", `{"ack":[1]}`, "a string"},
		{"new", `{"ack":["no token"]}`, "token"},
		{"new", `{"ack":[]} {}`, "one value"},
	} {
		if r := s.send("POST /v1/arrivals/"+c.target, c.body); r.status != http.StatusBadRequest || !strings.Contains(r.Error.Message, c.mention) {
			t.Errorf("%s %s = %d %s, want 400 that mentions %q", c.target, c.body, r.status, r.text, c.mention)
		}
	}
	s.send("POST /v1/arrivals/new", `{"ack":[`+strings.Repeat(`"1-0",`, 10_000)+`"1-0"]}`).
		expectRefusal(t, http.StatusRequestEntityTooLarge, "too_large", "split")
	if groups := testkit.Get(s.agg.ArrivalGroups(t.Context()))(t); len(groups) != 1 {
		t.Errorf("groups = %+v, want only curves", groups)
	}
}

// poll sends a request in the background, and gives its status and its body.
func poll(url string) <-chan string {
	result := make(chan string, 1)
	go func() {
		response, err := http.Post(url, "", nil)
		if err != nil {
			result <- err.Error()
			return
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		result <- fmt.Sprint(response.StatusCode, " ", string(body))
	}()
	return result
}

func TestLongPollsOutlastTheTimeLimitTakeNoSlotAndEndAtShutdown(t *testing.T) {
	const timeout, polls = 2 * time.Second, 12 // more than the gate has slots
	s, clock := arrivalsService(t)
	s.take("curves", "")
	server := httptest.NewUnstartedServer(s.engine)
	server.Config.ReadTimeout, server.Config.WriteTimeout = timeout, timeout
	server.Start()
	defer server.Close()
	replies := make(chan string, polls)
	for range polls {
		go func() { replies <- <-poll(server.URL + "/v1/arrivals/curves?wait=1h") }()
	}
	select {
	case reply := <-replies:
		t.Fatalf("a poll has ended early with %s", reply)
	case <-time.After(timeout + timeout/10):
	}
	s.expect(http.StatusOK, "GET /v1/series", "")

	testkit.Must(t, s.agg.Mark(42))
	clock.Advance(0)
	if reply := <-replies; !strings.HasPrefix(reply, `200 {"arrivals":[{"id":"42",`) {
		t.Errorf("the first reply is %s", reply)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	testkit.Must(t, server.Config.Shutdown(ctx))
	for range polls - 1 {
		if reply := <-replies; reply != "200 "+noArrivals {
			t.Errorf("at shutdown, the reply is %s", reply)
		}
	}
}

func TestOnlySoManyPollsWaitAtOnce(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	const most, route = 1024, "/v1/arrivals/curves?wait=1m"
	client := redistest.Real(t).Client()
	redistest.ScriptClock(client)
	redistest.UnderFakeTime(t, client).Run(func(t *testing.T) {
		s := serviceOn(t, rig.Start(t, client))
		s.take("curves", "")
		replies := make(chan reply, most+1)
		startPoll := func() (hangUp func()) {
			ctx, cancel := context.WithCancel(t.Context())
			go func() { replies <- s.serve(httptest.NewRequestWithContext(ctx, http.MethodPost, route, nil)) }()
			synctest.Wait()
			return cancel
		}
		var hangUp func()
		for range most {
			hangUp = startPoll()
		}
		if len(replies) > 0 {
			t.Fatalf("a poll within the limit has ended with %s", (<-replies).text)
		}

		began := time.Now()
		s.send("POST "+route, "").expectRefusal(t, http.StatusTooManyRequests, "busy", "1024 requests are waiting")
		if waited := time.Since(began); waited > 0 {
			t.Errorf("the refusal came after %v", waited)
		}
		s.take("curves", "") // which does not wait

		hangUp()
		<-replies
		startPoll()
		for range most {
			if r := <-replies; r.text != noArrivals || time.Since(began) < time.Minute {
				t.Fatalf("after %v, a poll has ended with %s", time.Since(began), r.text)
			}
		}
		s.take("curves?wait=1s", "") // since those that have ended hold no place
	})
}

func TestAPollWhoseDeadlineCannotBeMovedAnswersInTime(t *testing.T) {
	t.Parallel()
	s, _ := arrivalsService(t, func(c *gin.Context) { c.Writer = struct{ gin.ResponseWriter }{c.Writer} })
	s.take("curves", "")
	server := httptest.NewUnstartedServer(s.engine)
	server.Config.WriteTimeout = 3 * time.Second
	server.Start()
	defer server.Close()
	if reply := <-poll(server.URL + "/v1/arrivals/curves?wait=1m"); reply != "200 "+noArrivals {
		t.Errorf("the reply is %s", reply)
	}
}

func TestTheStatusAndTheMetricsShowEachGroup(t *testing.T) {
	s, clock := arrivalsService(t)
	for _, route := range []string{"GET /v1/status", "GET /metrics"} {
		if text := s.expect(http.StatusOK, route, "").text; strings.Contains(text, "arrival") {
			t.Errorf("without groups, %s = %s", route, text)
		}
	}
	s.take("curves?gap=20m", "")
	s.expect(http.StatusOK, "POST /v1/marks?sync=true", `{"ids":[1,2,3]}`)
	clock.Advance(0)
	s.take("curves?limit=1", "", "1")

	const want = `"arrival_groups":[{"name":"curves","event":"active","gap":"20m","lease":"1m","waiting":2,"unacknowledged":1,"position":"2026-03-08T12:00:`
	if text := s.expect(http.StatusOK, "GET /v1/status", "").text; !strings.Contains(text, want) {
		t.Errorf("the status is %s, want %s", text, want)
	}
	scraped := s.expect(http.StatusOK, "GET /metrics", "").text
	for _, line := range []string{
		`rollcall_arrival_group_info{event="active",gap="20m",group="curves",lease="1m"} 1`,
		`rollcall_arrivals_waiting{group="curves"} 2`,
		`rollcall_arrivals_unacknowledged{group="curves"} 1`,
		`rollcall_arrivals_position_timestamp_seconds{group="curves"} 1.7729712`,
	} {
		if !strings.Contains(scraped, line) {
			t.Errorf("the metrics lack %s", line)
		}
	}
}

func TestARedisUserWithoutStreamsLosesOnlyArrivals(t *testing.T) {
	server := redistest.Real(t)
	serviceOn(t, rig.Start(t, server.Client())).take("curves", "")
	server.Do("ACL", "SETUSER", "old", "on", ">secret", "~*", "+@all", "-@stream")
	client := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "old", Password: "secret"})
	t.Cleanup(func() { _ = client.Close() })
	s := serviceOn(t, rig.Start(t, client))
	s.expect(http.StatusOK, "POST /v1/marks/7?sync=true", "")

	s.send("POST /v1/arrivals/curves", "").expectRefusal(t, http.StatusServiceUnavailable, "redis_unavailable", "docs/redis.acl")
	err := s.agg.Arrivals(t.Context(), "curves", 0, func(context.Context, aggregator.Arrival) error { return nil })
	testkit.WantError(t, err, aggregator.ErrUnavailable, "docs/redis.acl")
	if status := s.expect(http.StatusOK, "GET /v1/status", ""); !status.RedisReachable || strings.Contains(status.text, "trouble") {
		t.Errorf("the status is %s", status.text)
	}
	if scraped := s.expect(http.StatusOK, "GET /metrics", "").text; !strings.Contains(scraped, `rollcall_active_users{event="active"} 1`) {
		t.Errorf("the metrics are %s", scraped)
	}
}
