package httpapi_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// expectStatus takes nil for a field that must be absent.
func (s *service) expectStatus(want map[string]any) map[string]any {
	s.t.Helper()
	var got map[string]any
	if err := json.Unmarshal([]byte(s.expect(200, "GET /v1/status", "").text), &got); err != nil {
		s.t.Fatal(err)
	}
	for field, value := range want {
		if !reflect.DeepEqual(got[field], value) {
			s.t.Errorf("%s = %v, want %v", field, got[field], value)
		}
	}
	return got
}

func TestStatus(t *testing.T) {
	s := newService(t)
	s.expect(202, "POST /v1/marks/1", "")
	s.expect(400, "POST /v1/marks", `{"ids":[2],"at":"2001-01-01T00:00:00Z"}`)
	got := s.expectStatus(map[string]any{
		"format": 2.0, "zone": "UTC", "utc_offset": "UTC+00:00", "keep": map[string]any{"minutes": "2h", "hours": "8d", "days": "400d"},
		"redis_reachable": true, "trouble": nil, "pending_marks": 1.0, "refusing": false,
		"last_flush": nil, "failed_flushes": 0.0, "repairs": 0.0, "spool_bytes": 0.0,
	})
	if tooOld := got["refused"].(map[string]any)["too_old"]; tooOld != 1.0 {
		t.Errorf("refused as too old = %v, want 1", tooOld)
	}

	s.expect(200, "POST /v1/flush", "")
	got = s.expectStatus(map[string]any{"pending_marks": 0.0, "pending_bytes": 0.0, "oldest_pending_seconds": 0.0})
	for _, field := range []string{"now", "last_flush"} {
		text, _ := got[field].(string)
		if at, err := time.Parse(time.RFC3339, text); err != nil || time.Since(at).Abs() > time.Minute {
			t.Errorf("%s = %v, want about now", field, got[field])
		}
	}
}

func TestStatusHasTheUsageBesideTheLimits(t *testing.T) {
	agg, _ := rig.Embedded(t, aggregator.WithMaxNames(77), aggregator.WithMaxEvents(5))
	s := serviceOn(t, agg)
	s.expect(200, "POST /v1/marks?sync=true", `{"ids":[1,"ann","bob"],"event":"review"}`)
	var usage map[string]any
	redistest.Eventually(t, time.Minute, func() error { // a slow machine may miss the status's half second
		if usage, _ = s.expectStatus(nil)["usage"].(map[string]any); usage == nil {
			return errors.New("the status has no usage")
		}
		return nil
	})
	for field, want := range map[string]float64{"names": 2, "max_names": 77, "events": 1, "max_events": 5} {
		if usage[field] != want {
			t.Errorf("%s = %v, want %v", field, usage[field], want)
		}
	}
}

func TestStatusLeavesTheUsageOutWhenRedisBeginsToHang(t *testing.T) {
	t.Parallel()
	whileRedisHangs(t, []string{"POST /v1/marks/ann?sync=true"}, func(t *testing.T, s *service) {
		start := time.Now()
		s.expectStatus(map[string]any{"zone": "UTC", "usage": nil})
		if took := time.Since(start); took > time.Second {
			t.Errorf("the status took %v", took)
		}
	})
}
