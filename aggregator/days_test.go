package aggregator_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestEventDaysAreThoseWithMarksThatAreKept(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		clock, option := clockAt(t, "2026-03-20T10:00:00Z")
		agg := rig.Start(t, s.Client(), option, zone(t, "Asia/Tokyo"), aggregator.WithKeep(aggregator.Keep{Days: 30 * day}))
		mark := func(event, when string, ids ...string) {
			testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: event, At: at(t, when), IDs: ids}))
		}
		wantDays := func(want map[string]string) {
			t.Helper()
			have := map[string]string{}
			for event, days := range testkit.Get(agg.EventDays(ctx))(t) {
				have[event] = days.First.Format("01-02T15Z07") + " " + days.Last.Format("01-02")
			}
			wantEqual(t, have, want)
		}
		wantDays(map[string]string{})
		mark("old", "2026-02-20T00:00:00Z", "1")
		mark("review", "2026-02-21T15:00:00Z", "ann")
		mark("review", "2026-03-05T14:59:00Z", testkit.Numbers(0, 2000)...)
		beforeAndAfterFlush(t, agg, func() { wantDays(map[string]string{"old": "02-20T00+09 02-20", "review": "02-22T00+09 03-05"}) })
		clock.Advance(5 * day)
		mark("review", "2026-03-21T00:00:00Z", "2")
		beforeAndAfterFlush(t, agg, func() { wantDays(map[string]string{"review": "02-23T00+09 03-21"}) })
	})
}

func TestStepsWellOutsideTheDataAreWarnedOf(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-20T12:00:00Z", "UTC", "2025-06-30T10:00:00Z", "1", "2025-09-01T10:00:00Z", "2")
	testkit.Must(t, agg.In("young").Mark(1))
	beforeAndAfterFlush(t, agg, func() {
		for _, c := range []struct {
			event  string
			window aggregator.Window
			step   aggregator.Step
			warns  bool
		}{
			{"active", allKept, aggregator.Day, true},
			{"act*", aggregator.Window{}, aggregator.Day, true},
			{"active", dates(t, "2025-06-30", "2025-09-02"), aggregator.Day, false},
			{"active", dates(t, "2025-06-30", "2025-09-02"), aggregator.Month, true},
			{"active", dates(t, "2025-06-30", "2025-09-01"), aggregator.Month, false},
			{"active", dates(t, "2025-05-31", "2025-09-08"), aggregator.Day, false},
			{"active", dates(t, "2025-05-30", "2025-09-02"), aggregator.Day, true},
			{"active", dates(t, "2025-06-30", "2025-09-09"), aggregator.Week, true},
			{"young", aggregator.Window{}, aggregator.Month, false},
			{"young", aggregator.Period("2026-03"), aggregator.Day, false},
			{"young", allKept, aggregator.Month, true},
		} {
			event := agg.In(c.event)
			for i, coverage := range []aggregator.Coverage{
				testkit.Get(event.Series(ctx, c.window, c.step))(t).Coverage, testkit.Get(event.RollingSeries(ctx, c.window, c.step, 40))(t).Coverage,
				testkit.Get(event.Frequency(ctx, c.window, c.step))(t).Coverage, testkit.Get(event.Lifecycle(ctx, c.window, c.step))(t).Coverage,
			} {
				if warns := len(coverage.Warnings) == 1 && coverage.Warnings[0].Code == "outside_data"; warns != c.warns {
					t.Errorf("query %d of %s by %s from %v to %v: %v", i, c.event, c.step, coverage.From, coverage.To, coverage.Warnings)
				}
			}
		}
	})
}

func TestTheWarningLeadsToTheTrueMeanOfARealLog(t *testing.T) {
	t.Parallel()
	agg, _ := loaded(t, "movietweetings.csv", time.UTC)
	for step, c := range map[aggregator.Step]struct {
		to string
		k  int
	}{aggregator.Week: {"2013-09-02", 12}, aggregator.Month: {"2013-09-01", 6}} { // September has one day
		options := aggregator.RetentionOptions{Step: step}
		year := testkit.Get(agg.Retention(ctx, aggregator.Period("2013"), options))(t)
		if cure := "ask from 2013-02-28 to " + c.to; len(year.Warnings) != 1 || !strings.HasSuffix(year.Warnings[0].Message, cure) {
			t.Fatalf("warnings = %v, want one that says to %s", year.Warnings, cure)
		}
		log := testkit.Get(agg.Retention(ctx, dates(t, "2013-02-28", c.to), options))(t)
		if log.Warnings != nil || log.Curve()[c.k] < 1.5*year.Curve()[c.k] {
			t.Errorf("after %d %ss, %v return within the log and %v within the year; warnings %v", c.k, step, log.Curve()[c.k], year.Curve()[c.k], log.Warnings)
		}
	}
}

func TestWhatReachesBeforeTheKeptDaysIsPartial(t *testing.T) {
	t.Parallel()
	for _, flushed := range []bool{false, true} {
		clock, option := clockAt(t, "2026-03-19T09:00:00Z")
		agg := rig.Start(t, redistest.Mini(t).Client(), option, aggregator.WithKeep(aggregator.Keep{Hours: day, Days: 4 * day}))
		for _, date := range []string{"15", "17", "18"} {
			testkit.Must(t, agg.MarkAt(1, at(t, "2026-03-"+date+"T10:00:00Z")))
		}
		late := agg.In("late")
		testkit.Must(t, late.MarkAt(1, at(t, "2026-03-18T10:00:00Z")))
		if flushed {
			testkit.Must(t, agg.Flush(ctx))
		}
		clock.Advance(day) // the 15th expires

		var partial []bool
		lifecycle, rolling := testkit.Get(agg.Lifecycle(ctx, allKept, ""))(t), testkit.Get(agg.RollingSeries(ctx, allKept, "", 3))(t)
		for i, point := range lifecycle.Points {
			partial = append(partial, point.Partial, rolling.Points[i].Partial)
		}
		if want := []bool{true, true, false, true, false, false, false, false, true, true}; !slices.Equal(partial, want) {
			t.Errorf("partial = %v, want %v", partial, want)
		}
		if lifecycle.Points[0].Dormant != 0 || lifecycle.Points[1].New != 1 || rolling.Points[0].Users != 0 {
			t.Errorf("the expired day counts in %+v or %+v", lifecycle.Points, rolling.Points)
		}
		if since := testkit.Get(late.Lifecycle(ctx, allKept, ""))(t).KnownSince; lifecycle.KnownSince.Day() != 16 || since.Day() != 18 {
			t.Errorf("known since %v and %v, want the oldest kept day and the event's first", lifecycle.KnownSince, since)
		}
		if testkit.Get(agg.Frequency(ctx, dates(t, "2026-03-16", "2026-03-20"), ""))(t).Partial || !testkit.Get(agg.Frequency(ctx, allKept, ""))(t).Partial {
			t.Error("only a frequency with the running day must be partial")
		}
	}
}
