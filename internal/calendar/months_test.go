package calendar_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/calendar"
)

func TestTheStartThatARefusalNamesGivesThatManyMonths(t *testing.T) {
	c := calendar.Calendar{Zone: time.UTC, Keep: calendar.DefaultKeep}
	now := time.Date(2026, 3, 31, 12, 0, 0, 0, time.UTC)
	month, _ := calendar.ParseStep("month", calendar.Day)
	_, _, err := c.Steps(calendar.Last(12*time.Minute), month, now, 100)
	if err == nil || !strings.Contains(err.Error(), "from=2025-04-01") {
		t.Fatalf("the error is %v", err)
	}
	window, _ := calendar.ParseWindow("", "2025-04-01", "", "")
	if points, _, err := c.Steps(window, month, now, 100); len(points) != 12 {
		t.Errorf("got %d months, %v", len(points), err)
	}
}
