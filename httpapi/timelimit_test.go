package httpapi_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// freezer holds up a client's commands from when it is frozen until it is thawed.
type freezer struct {
	frozen atomic.Bool
	thawed chan struct{}
}

func (f *freezer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *freezer) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return next }

func (f *freezer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if f.frozen.Load() {
			<-f.thawed
		}
		return next(ctx, commands)
	}
}

// frozenService has the user ann, in a Redis that has stopped answering.
func frozenService(t *testing.T) (s *service, thaw func()) {
	client, f := redistest.Real(t).Client(), &freezer{thawed: make(chan struct{})}
	client.AddHook(f)
	s = serviceOn(t, rig.Start(t, client, aggregator.WithFlushInterval(time.Second)))
	s.expect(200, "POST /v1/marks/ann?sync=true", "")
	f.frozen.Store(true)
	return s, func() { close(f.thawed) }
}

// sendLimited is send under a server with a WriteTimeout of 20ms.
func (s *service) sendLimited(ctx context.Context, route, body string) reply {
	method, target, _ := strings.Cut(route, " ")
	ctx = context.WithValue(ctx, http.ServerContextKey, &http.Server{WriteTimeout: 20 * time.Millisecond})
	return s.serve(httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)))
}

func TestEveryRouteThatWaitsForRedisNamesTheTimeLimit(t *testing.T) {
	t.Parallel()
	s, thaw := frozenService(t)
	defer thaw()
	for _, c := range []struct{ route, body, cure string }{
		{"GET /metrics", "", "check Redis"},
		{"GET /v1/active", "", "shorter window"},
		{"GET /v1/active/count?period=all", "", "shorter window"},
		{"POST /v1/active/check", `{"ids":[1]}`, "shorter window"},
		{"POST /v1/last-seen", `{"ids":[1]}`, "shorter window"},
		{"GET /v1/series", "", "shorter window"},
		{"GET /v1/retention", "", "shorter window"},
		{"GET /v1/activity?id=1", "", "shorter window"},
		{"GET /v1/frequency", "", "shorter window"},
		{"GET /v1/lifecycle", "", "shorter window"},
		{"POST /v1/segment", `{"all":[{"last":"5m"}]}`, "shorter window"},
		{"GET /v1/events", "", "check Redis"},
		{"POST /v1/marks/1?sync=true", "", "still pending"},
		{"POST /v1/marks?sync=true", `{"ids":[2]}`, "still pending"},
		{"POST /v1/flush", "", "still pending"},
		{"DELETE /v1/users/3", "", "safe to repeat"},
	} {
		t.Run(c.route, func(t *testing.T) {
			r := s.sendLimited(t.Context(), c.route, c.body)
			r.expectRefusal(t, 503, "redis_unavailable", "time limit of 20ms (its WriteTimeout)")
			if !strings.Contains(r.Error.Message, c.cure) || r.header.Get("Retry-After") == "" {
				t.Errorf("reply = %v %s, want Retry-After and %q", r.header, r.text, c.cure)
			}
		})
	}
}

func TestAnEraseOutlivesItsRequest(t *testing.T) {
	t.Parallel()
	hungUp, hangUp := context.WithCancel(t.Context())
	hangUp()
	for name, ctx := range map[string]context.Context{"the limit passes": t.Context(), "the client hangs up": hungUp} {
		t.Run(name, func(t *testing.T) {
			s, thaw := frozenService(t)
			r := s.sendLimited(ctx, "DELETE /v1/users/ann", "")
			thaw()
			r.expectRefusal(t, 503, "redis_unavailable", "not finished; it goes on in the background, and is safe to repeat")
			redistest.Eventually(t, time.Minute, func() error {
				if r := s.send("GET /v1/active?period=all", ""); r.status != 200 || r.Count != 0 {
					return fmt.Errorf("active = %s, want nobody", r.text)
				}
				return nil
			})
		})
	}
}
