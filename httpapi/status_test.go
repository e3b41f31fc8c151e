package httpapi_test

import (
	"encoding/json"
	"reflect"
	"testing"
	"time"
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
		"format": 2.0, "zone": "UTC", "keep": map[string]any{"minutes": "2h", "hours": "8d", "days": "400d"},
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
