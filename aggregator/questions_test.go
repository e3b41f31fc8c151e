package aggregator_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
)

var wednesday = time.Date(2026, 3, 11, 12, 30, 30, 0, time.UTC)

// storedAndPending returns an aggregator that has delivered some marks, and still holds another.
func storedAndPending(t *testing.T, stored []aggregator.Marks, pending aggregator.Marks) *aggregator.Aggregator {
	t.Helper()
	agg, _ := aggregatortest.NewAt(t, wednesday, aggregator.WithFlushInterval(time.Hour))
	testkit.Must(t, agg.MarkBatchSync(t.Context(), stored...))
	testkit.Must(t, agg.MarkBatch(pending))
	return agg
}

func markedAgo(ago time.Duration, ids ...string) aggregator.Marks {
	return aggregator.Marks{At: wednesday.Add(-ago), IDs: ids}
}

func TestCheckAnswersForEveryIDThatWasAsked(t *testing.T) {
	t.Parallel()
	agg := storedAndPending(t, []aggregator.Marks{markedAgo(0, "1", "2")}, markedAgo(0, "ada", "alan"))
	want := map[string]bool{"1": true, "3": false, "5000000": false, "ada": true, "grace": false}
	got, err := agg.Check(t.Context(), aggregator.Window{}, slices.Collect(maps.Keys(want)))
	if err != nil || !maps.Equal(got.Active, want) {
		t.Errorf("got %v, %v, want %v", got.Active, err, want)
	}
}

func TestSeriesAndRetentionGoStepByStep(t *testing.T) {
	t.Parallel()
	stored := []aggregator.Marks{markedAgo(30*day, "1"), markedAgo(2*day, "1", "2", "3"), markedAgo(day, "2", "4")}
	agg := storedAndPending(t, stored, markedAgo(0, "1", "4"))
	thisWeek := aggregator.Period("2026-W11")

	series, err := agg.Series(t.Context(), thisWeek, aggregator.Day)
	var points []string
	for _, point := range series.Points {
		points = append(points, fmt.Sprint(point.From.Weekday(), point.Users, point.Partial))
	}
	want := []string{"Monday 3 false", "Tuesday 2 false", "Wednesday 2 true"}
	if err != nil || !slices.Equal(points, want) {
		t.Errorf("points = %q, %v, want %q", points, err, want)
	}

	for onlyNew, want := range map[bool]string{false: "[[3 1 1] [2 1] [2]]", true: "[[2 1 0] [1 1] [0]]"} {
		retention, err := agg.Retention(t.Context(), thisWeek, aggregator.RetentionOptions{OnlyNew: onlyNew})
		var returned [][]int
		for _, cohort := range retention.Cohorts {
			returned = append(returned, cohort.Returned)
		}
		if err != nil || fmt.Sprint(returned) != want {
			t.Errorf("only new = %t: returned %v, %v, want %s", onlyNew, returned, err, want)
		}
	}
}

func TestLastSeenIsAsPreciseAsWhatIsKept(t *testing.T) {
	t.Parallel()
	stored := []aggregator.Marks{markedAgo(30*day, "1", "2", "3"), markedAgo(day, "2")}
	agg := storedAndPending(t, stored, markedAgo(10*time.Minute, "3"))
	sightings, err := agg.LastSeen(t.Context(), aggregator.Window{}, []string{"1", "2", "3", "4"})
	want := map[string]aggregator.Sighting{
		"1": {At: wednesday.Add(-30 * day).Truncate(day), Precision: aggregator.Day},
		"2": {At: wednesday.Add(-day).Truncate(time.Hour), Precision: aggregator.Hour},
		"3": {At: wednesday.Add(-10 * time.Minute).Truncate(time.Minute), Precision: aggregator.Minute},
	}
	if err != nil || !maps.Equal(sightings.Seen, want) {
		t.Errorf("seen = %v, %v, want %v", sightings.Seen, err, want)
	}
}
