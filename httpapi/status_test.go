package httpapi_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/api"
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
		usage, _ = s.expectStatus(nil)["usage"].(map[string]any)
		if usage == nil {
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

func TestTheStatusSaysWhenNoKeyMatchesTheBridge(t *testing.T) {
	s := newService(t, aggregator.WithZone(time.UTC), aggregator.WithBridge("active_users:", ""))
	s.expectActive("") // which waits until the keys have been read
	key := `"active_users:` + s.ns.Now().UTC().Format("2006-01-02T15:04") + `:00"`
	warnings := s.expect(200, "GET /v1/status", "").Warnings
	if !slices.ContainsFunc(warnings, func(w notice) bool { return w.Code == "bridge_unmatched" && strings.Contains(w.Message, key) }) {
		t.Errorf("warnings = %+v, want one that names %s", warnings, key)
	}
}

func (s *service) getWithStatsD(path string, counts api.StatsDCounts) string {
	hosting := &api.Hosting{StatsD: func() api.StatsDCounts { return counts }}
	return s.serve(httptest.NewRequestWithContext(hosting.Context(), http.MethodGet, path, nil)).text
}

func TestStatsDCountsAreInTheStatusAndTheMetrics(t *testing.T) {
	s := newService(t)
	counts := api.StatsDCounts{Datagrams: 9, Marks: 70, Ignored: 5, Refused: map[string]uint64{"sampled": 2, "oversized": 0}, Dropped: new(uint64(3))}
	want := `"statsd":{"datagrams":9,"marks":70,"ignored":5,"refused":{"oversized":0,"sampled":2},"dropped":3}`
	if status := s.getWithStatsD("/v1/status", counts); !strings.Contains(status, want) {
		t.Errorf("status = %s, want %s", status, want)
	}
	scraped := s.getWithStatsD("/metrics", counts)
	for _, sample := range []string{
		"statsd_datagrams_total 9", "statsd_marks_total 70", "statsd_ignored_total 5", "statsd_dropped_datagrams_total 3",
		`statsd_refused_total{cause="sampled"} 2`, `statsd_refused_total{cause="oversized"} 0`, "pending_marks 0",
	} {
		if !strings.Contains(scraped, "\nrollcall_"+sample+"\n") {
			t.Errorf("the metrics lack %s", sample)
		}
	}
}

func TestStatsDCountsThatAreNotKnownAreLeftOut(t *testing.T) {
	s := newService(t)
	want := `"statsd":{"datagrams":0,"marks":0,"ignored":0,"refused":{}}`
	if status := s.getWithStatsD("/v1/status", api.StatsDCounts{}); !strings.Contains(status, want) {
		t.Errorf("status = %s, want %s", status, want)
	}
	if strings.Contains(s.getWithStatsD("/metrics", api.StatsDCounts{}), "statsd_dropped") {
		t.Error("the metrics have dropped datagrams, of which the system does not tell")
	}
	for _, route := range []string{"GET /v1/status", "GET /metrics"} {
		if strings.Contains(s.expect(200, route, "").text, "statsd") {
			t.Errorf("%s tells of StatsD without a listener", route)
		}
	}
}

func TestStatusSaysWhetherConnectionsReachRedis(t *testing.T) {
	p, ns := rig.Embedded(t)
	s := serviceOn(t, p)
	p.Connect(1)
	ns.Advance(0)
	s.expectStatus(map[string]any{"connections": 1.0, "connection_trouble": nil})

	p.Hook.CutAll()
	p.Connect(2)
	ns.Advance(0)
	got := s.expectStatus(map[string]any{"connections": 2.0})
	if trouble, _ := got["connection_trouble"].(string); !strings.Contains(trouble, "cannot be reached") {
		t.Errorf("connection_trouble = %q", trouble)
	}
}
