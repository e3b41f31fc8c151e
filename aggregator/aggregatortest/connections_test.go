package aggregatortest_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
)

func TestAConnectionIsMarkedThroughALongAdvance(t *testing.T) {
	t.Parallel()
	start := time.Date(2026, time.March, 1, 12, 0, 30, 0, time.UTC)
	keep := aggregator.Keep{Minutes: time.Hour, Hours: 48 * time.Hour}
	agg, clock := aggregatortest.NewAt(t, start, aggregator.WithKeep(keep))
	disconnect := agg.Connect(42)
	clock.Advance(6 * 24 * time.Hour)
	disconnect()

	spans := map[aggregator.Step]time.Duration{
		aggregator.Minute: 50 * time.Minute, aggregator.Hour: 40 * time.Hour, aggregator.Day: 6 * 24 * time.Hour,
	}
	for step, span := range spans {
		series := testkit.Get(agg.Series(t.Context(), aggregator.Last(span), step))(t)
		if len(series.Points) < 6 || len(series.Warnings) > 0 {
			t.Errorf("by %s there are %d points and the warnings %v", step, len(series.Points), series.Warnings)
		}
		for _, point := range series.Points {
			if point.Users != 1 {
				t.Errorf("the %s from %v has %d users, want 1", step, point.From, point.Users)
			}
		}
	}

	clock.Advance(10 * time.Minute)
	if count := testkit.Get(agg.Count(t.Context(), aggregator.Last(5*time.Minute)))(t); count.Users != 0 {
		t.Errorf("%d users are active after the connection has ended", count.Users)
	}
}
