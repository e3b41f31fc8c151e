package httpapi_test

import (
	"sync"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// whileRedisHangs runs test under a fake clock, once Redis has answered the given routes.
func whileRedisHangs(t *testing.T, first []string, test func(*testing.T, *service)) {
	client := redistest.Real(t).Client()
	fake := redistest.UnderFakeTime(t, client)
	fake.Run(func(t *testing.T) {
		s := serviceOn(t, rig.Start(t, client, aggregator.WithFlushInterval(time.Second)))
		for _, route := range first {
			s.expect(200, route, "")
		}
		fake.Hang(nil)
		test(t, s)
	})
}

func TestStatusAnswersWhileRedisHangs(t *testing.T) {
	t.Parallel()
	whileRedisHangs(t, nil, func(t *testing.T, s *service) {
		start := time.Now()
		got := s.expectStatus(map[string]any{"zone": nil, "keep": nil, "redis_reachable": false})
		if took := time.Since(start); got["trouble"] == nil || took > 2*time.Second {
			t.Errorf("after %v: trouble = %v, want it named at once", took, got["trouble"])
		}
	})
}

func TestHungRedisFailsRequestsWithinFiveSeconds(t *testing.T) {
	t.Parallel()
	whileRedisHangs(t, []string{"POST /v1/marks/1?sync=true"}, func(t *testing.T, s *service) {
		s.expect(202, "POST /v1/marks/2", "")
		var clients sync.WaitGroup
		for route, body := range map[string]string{
			"GET /v1/active/count": "", "GET /v1/active?period=today": "", "POST /v1/active/check": `{"ids":[1]}`,
			"POST /v1/flush": "", "POST /v1/marks/3?sync=true": "",
		} {
			clients.Go(func() {
				start := time.Now()
				s.send(route, body).expectRefusal(t, 503, "redis_unavailable", "")
				if took := time.Since(start); took > 5*time.Second {
					t.Errorf("%s took %v", route, took)
				}
			})
		}
		clients.Wait()
	})
}
