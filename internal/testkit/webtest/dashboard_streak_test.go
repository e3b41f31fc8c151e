package webtest

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
)

func TestAStreakFromTheOldestKeptDayIsALowerBound(t *testing.T) {
	keep := aggregator.Keep{Hours: 24 * time.Hour, Days: 3 * 24 * time.Hour}
	s := siteAtNoon(t, aggregator.WithKeep(keep))
	s.markDaysAgo("active", map[int]string{3: "1,2", 2: "1,2", 1: "1,3", 0: "1,2,3"})
	page := openTab(t, s.url+"#view=user")
	for id, streaks := range map[string]string{"1": "At least 4 days At least 4 days", "2": "1 day At least 2 days", "3": "2 days 2 days"} {
		page.submit("#user", id)
		page.awaitText(":is(#streak, #longest) .figure", streaks)
	}
	page.expectQuietConsole()
}
