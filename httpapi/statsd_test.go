package httpapi_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rollcall/rollcall/internal/api"
)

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
