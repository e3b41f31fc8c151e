package calendar

import (
	"slices"
	"testing"
	"time"
)

func TestClosedMonthsHaveTheDaysThatAreKeptAndOverEverywhere(t *testing.T) {
	zone := time.FixedZone("", 8*60*60)
	midnight := time.Date(2024, time.March, 1, 0, 0, 0, 0, zone)
	for _, c := range []struct {
		now  time.Time
		keep time.Duration
		want []Days
	}{
		{midnight, 70 * day, []Days{{20231222, 20231231}, {20240101, 20240131}, {20240201, 20240227}}},
		{midnight.Add(CloseAfter), 30 * day, []Days{{20240131, 20240131}, {20240201, 20240228}}},
		{midnight.Add(9*day + time.Hour), 5 * day, []Days{{20240305, 20240308}}},
		{midnight.Add(12 * time.Hour), time.Hour, nil},
	} {
		cal := Calendar{Zone: zone, Keep: Keep{Day: c.keep}}
		if got := cal.ClosedMonths(c.now); !slices.Equal(got, c.want) {
			t.Errorf("at %v with %v kept: %v, want %v", c.now, c.keep, got, c.want)
		}
	}
}
