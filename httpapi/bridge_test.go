package httpapi_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

func TestTheStatusSaysWhenNoKeyMatchesTheBridge(t *testing.T) {
	s := newService(t, aggregator.WithZone(time.UTC), aggregator.WithBridge("active_users:", ""))
	s.expectActive("") // which waits until the keys have been read
	key := `"active_users:` + s.ns.Now().UTC().Format("2006-01-02T15:04") + `:00"`
	warnings := s.expect(200, "GET /v1/status", "").Warnings
	if !slices.ContainsFunc(warnings, func(w notice) bool { return w.Code == "bridge_unmatched" && strings.Contains(w.Message, key) }) {
		t.Errorf("warnings = %+v, want one that names %s", warnings, key)
	}
}
