package aggregator_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// seeded returns an aggregator at a fixed time with marks given as time, ID, time, ID.
func seeded(t *testing.T, now, zoneName string, marks ...string) *rig.Process {
	t.Helper()
	_, clock := clockAt(t, now)
	agg := rig.Start(t, redistest.Mini(t).Client(), clock, zone(t, zoneName), aggregator.WithKeep(aggregator.Keep{Days: 3000 * day}))
	for ; len(marks) > 0; marks = marks[2:] {
		testkit.Must(t, agg.MarkStringAt(marks[1], at(t, marks[0])))
	}
	return agg
}

// beforeAndAfterFlush checks that pending and stored marks give the same answer.
func beforeAndAfterFlush(t *testing.T, agg *rig.Process, check func()) {
	t.Helper()
	check()
	testkit.Must(t, agg.Flush(ctx))
	check()
}

func wantPoints(t *testing.T, agg *rig.Process, window aggregator.Window, step aggregator.Step, want ...string) {
	t.Helper()
	var points []string
	for _, p := range testkit.Get(agg.Series(ctx, window, step))(t).Points {
		points = append(points, fmt.Sprintf("%s %v %d %v", p.From.Format("01-02T15:04Z07:00"), p.To.Sub(p.From).Hours(), p.Users, p.Partial))
	}
	if !slices.Equal(points, want) {
		t.Errorf("points = %q, want %q", points, want)
	}
}

func dates(t *testing.T, from, to string) aggregator.Window {
	t.Helper()
	return testkit.Get(aggregator.ParseWindow("", from, to, ""))(t)
}

func TestISOWeeksAtYearEnds(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-01-06T12:00:00Z", "UTC", "2025-12-29T00:00:00Z", "1", "2026-01-02T10:00:00Z", "2", "2021-01-01T10:00:00Z", "3")
	beforeAndAfterFlush(t, agg, func() {
		rig.WantUsers(t, agg, aggregator.Period("2026-W01"), "1", "2")
		rig.WantUsers(t, agg, aggregator.Period("2025-W01"))
		rig.WantUsers(t, agg, aggregator.Period("2020-W53"), "3")
		wantPoints(t, agg, aggregator.Period("2026"), aggregator.Week, "12-29T00:00Z 168 2 false", "01-05T00:00Z 168 0 true")
		wantPoints(t, agg, aggregator.Period("2027"), aggregator.Month)
	})
}

func TestDaysAndHoursWhenClocksChange(t *testing.T) {
	t.Parallel()
	spring := seeded(t, "2026-03-10T12:00:00Z", "America/New_York", "2026-03-08T16:00:00Z", "1", "2026-03-09T04:30:00Z", "2")
	beforeAndAfterFlush(t, spring, func() {
		wantPoints(t, spring, dates(t, "2026-03-08", "2026-03-10"), aggregator.Day, "03-08T00:00-05:00 23 1 false", "03-09T00:00-04:00 24 1 false")
	})
	autumn := seeded(t, "2025-11-04T12:00:00Z", "America/New_York", "2025-11-02T05:30:00Z", "1", "2025-11-02T06:30:00Z", "2", "2025-11-03T04:30:00Z", "3")
	beforeAndAfterFlush(t, autumn, func() {
		wantPoints(t, autumn, aggregator.Period("2025-11-02"), aggregator.Day, "11-02T00:00-04:00 25 3 false")
		wantPoints(t, autumn, dates(t, "2025-11-02T05:10:00Z", "2025-11-02T06:10:00Z"), aggregator.Hour, "11-02T01:00-04:00 1 1 false", "11-02T01:00-05:00 1 1 false")
	})
	nepal := seeded(t, "2026-03-10T12:20:00Z", "Asia/Kathmandu", "2026-03-10T12:14:59Z", "1", "2026-03-10T12:15:00Z", "2", "2026-03-10T12:20:00Z", "3")
	beforeAndAfterFlush(t, nepal, func() {
		wantPoints(t, nepal, aggregator.Last(time.Hour), aggregator.Hour, "03-10T17:00+05:45 1 1 false", "03-10T18:00+05:45 1 2 true")
	})
	lordHowe := seeded(t, "2026-04-05T12:00:00Z", "Australia/Lord_Howe", "2026-04-04T14:50:00Z", "1", "2026-04-04T15:10:00Z", "2")
	beforeAndAfterFlush(t, lordHowe, func() {
		wantPoints(t, lordHowe, dates(t, "2026-04-04T14:30:00Z", "2026-04-04T15:20:00Z"), aggregator.Hour, "04-05T01:00+11:00 1 1 false", "04-05T01:30+10:30 0.5 1 false")
	})
}

func TestSeriesDefaultsAndRefusals(t *testing.T) {
	t.Parallel()
	_, clock := clockAt(t, "2026-03-20T12:00:30Z")
	agg := rig.Start(t, redistest.Mini(t).Client(), clock, aggregator.WithKeep(aggregator.Keep{Days: 40 * day}))
	for step, want := range map[aggregator.Step]int{aggregator.Minute: 120, aggregator.Hour: 24, "": 30, aggregator.Week: 7, aggregator.Month: 2} {
		points := testkit.Get(agg.Series(ctx, aggregator.Window{}, step))(t).Points
		if expired := step == aggregator.Week || step == aggregator.Month; len(points) != want || points[0].Partial != expired || !points[want-1].Partial {
			t.Errorf("step %q: %d points, the first %+v", step, len(points), points[0])
		}
	}
	series := func(window aggregator.Window, step aggregator.Step) error {
		_, err := agg.Series(ctx, window, step)
		return err
	}
	testkit.Must(t, series(twoHours, aggregator.Minute))
	testkit.WantError(t, series(aggregator.Last(3*time.Hour), aggregator.Minute), aggregator.ErrBadWindow, "minute tier", "--keep-minutes")
	testkit.WantError(t, series(aggregator.Last(9*day), aggregator.Hour), aggregator.ErrBadWindow, "hour tier", "--keep-hours")
	testkit.WantError(t, series(aggregator.Last(41*day), aggregator.Month), aggregator.ErrTooOld)
	testkit.WantError(t, series(twoHours, "year"), aggregator.ErrBadRequest, "year", "month")
	_, err := agg.Retention(ctx, twoHours, aggregator.RetentionOptions{Step: aggregator.Hour})
	testkit.WantError(t, err, aggregator.ErrBadRequest, "hour")

	long := rig.Start(t, redistest.Mini(t).Client(), aggregator.WithKeep(aggregator.Keep{Minutes: 30 * day, Days: 1000 * day}))
	_, err = long.Series(ctx, aggregator.Last(20*day), aggregator.Minute)
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "20000")
	_, err = long.Retention(ctx, allKept, aggregator.RetentionOptions{})
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "450")
}

func TestRetentionSkipsEmptyCohortsAndTheFuture(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-05T12:00:00Z", "UTC",
		"2026-03-01T10:00:00Z", "1", "2026-03-01T10:00:00Z", "2", "2026-03-02T10:00:00Z", "1",
		"2026-03-03T10:00:00Z", "3", "2026-03-03T10:00:00Z", "ann", "2026-03-05T10:00:00Z", "5")
	testkit.Must(t, agg.In("buy").MarkStringAt("ann", at(t, "2026-03-04T10:00:00Z")))
	cells := func(table aggregator.Retention) (rows [][]int) {
		for _, cohort := range table.Cohorts {
			rows = append(rows, append([]int{cohort.Size}, cohort.Returned...))
		}
		return rows
	}
	beforeAndAfterFlush(t, agg, func() {
		table := testkit.Get(agg.Retention(ctx, dates(t, "2026-03-01", "2026-03-05"), aggregator.RetentionOptions{OnlyNew: true}))(t)
		if want := [][]int{{2, 2, 1, 0, 0}, {0, 0, 0, 0}, {2, 2, 0}, {0, 0}}; !reflect.DeepEqual(cells(table), want) || table.Cohorts[0].Partial {
			t.Errorf("table = %+v, want %v", table, want)
		}
		if curve := table.Curve(); !slices.Equal(curve, []float64{1, 0.25, 0, 0}) {
			t.Errorf("curve = %v", curve)
		}
		table = testkit.Get(agg.Retention(ctx, dates(t, "2026-03-03", "2026-03-09"), aggregator.RetentionOptions{ReturnEvent: "buy"}))(t)
		if want := [][]int{{2, 0, 1, 0}, {0, 0, 0}, {1, 0}}; !reflect.DeepEqual(cells(table), want) || !table.Cohorts[0].Partial {
			t.Errorf("table = %+v, want %v", table, want)
		}
		table = testkit.Get(agg.Retention(ctx, dates(t, "2026-03-01", "2026-03-09"), aggregator.RetentionOptions{}))(t)
		if curve := table.Curve(); !slices.Equal(curve, []float64{1, 0.2, 0, 0}) {
			t.Errorf("curve = %v, want one without the running day", curve)
		}
	})
}

func TestRealLogsMatchAPlainMapInEveryCountAndCell(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"movietweetings.csv", "wikipedia-readers.csv"} {
		for _, zoneName := range []string{"UTC", "America/New_York", "Asia/Kathmandu"} {
			t.Run(name+" "+zoneName, func(t *testing.T) {
				location := testkit.Get(time.LoadLocation(zoneName))(t)
				agg, rows := loaded(t, name, location)
				model := modelOf(rows)
				byTime := func(a, b logRow) int { return a.at.Compare(b.at) }
				window := aggregator.Between(slices.MinFunc(rows, byTime).at, slices.MaxFunc(rows, byTime).at.Add(time.Second))
				for _, step := range []aggregator.Step{aggregator.Day, aggregator.Week, aggregator.Month} {
					checkHistory(t, agg, window, step, model.Steps("*", model.Edges(string(step), location)))
				}
			})
		}
	}
}

func checkHistory(t *testing.T, agg *rig.Process, window aggregator.Window, step aggregator.Step, steps testkit.Steps) {
	t.Helper()
	points := testkit.Get(agg.Series(ctx, window, step))(t).Points
	if len(points) != steps.Len() {
		t.Fatalf("the series has %d %ss, want %d", len(points), step, steps.Len())
	}
	for i, want := range steps.Rolling(1) {
		if !points[i].From.Equal(steps.Edges[i]) || points[i].Users != want {
			t.Fatalf("the %s of %v is %+v, want %d users", step, steps.Edges[i], points[i], want)
		}
	}
	for _, onlyNew := range []bool{false, true} {
		want := steps.Retention(onlyNew, false)
		cohorts := testkit.Get(agg.Retention(ctx, window, aggregator.RetentionOptions{Step: step, OnlyNew: onlyNew}))(t).Cohorts
		if !slices.EqualFunc(cohorts, want, func(c aggregator.Cohort, cells []int) bool {
			return c.Size == cells[0] && slices.Equal(c.Returned, cells)
		}) {
			t.Fatalf("the table by %s (only new: %v) differs", step, onlyNew)
		}
	}
}

func TestLastSeenMatchesAPlainMap(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T12:40:30Z")
		location, now := testkit.Get(time.LoadLocation("Asia/Kolkata"))(t), manual.Now()
		agg := rig.Start(t, s.Client(), clock, aggregator.WithZone(location), aggregator.WithKeep(aggregator.Keep{Hours: 2 * day, Days: 30 * day}))
		random := rand.New(rand.NewPCG(7, 7))
		var model testkit.Model
		for i := range 600 {
			id := []string{strconv.Itoa(random.IntN(150) * 13_001), fmt.Sprint("u", random.IntN(150))}[i%2]
			when := now.Add(-time.Duration(random.Int64N(int64([]time.Duration{3 * time.Hour, 3 * day, 30 * day}[i%3]))))
			model.Add(aggregator.DefaultEvent, when, id)
			testkit.Must(t, agg.MarkStringAt(id, when))
			if i == 450 {
				testkit.Must(t, agg.Flush(ctx))
			}
		}
		for _, window := range []aggregator.Window{{}, aggregator.Last(95 * time.Minute), aggregator.Between(now.Add(-5*day), now.Add(-70*time.Minute))} {
			sightings := testkit.Get(agg.LastSeen(ctx, window, append(model.Everybody("*"), "nobody", "99")))(t)
			want := map[string]aggregator.Sighting{}
			for id, latest := range model.LastSeen("*", sightings.From, sightings.To) {
				last := latest.In(location)
				startOf := func(hour, minute int) time.Time {
					return time.Date(last.Year(), last.Month(), last.Day(), hour, minute, 0, 0, location)
				}
				switch minute, hour := startOf(last.Hour(), last.Minute()), startOf(last.Hour(), 0); {
				case now.Sub(minute.Add(time.Minute)) < 2*time.Hour:
					want[id] = aggregator.Sighting{At: minute, Precision: aggregator.Minute}
				case now.Sub(hour.Add(time.Hour)) < 2*day:
					want[id] = aggregator.Sighting{At: hour, Precision: aggregator.Hour}
				default:
					want[id] = aggregator.Sighting{At: startOf(0, 0), Precision: aggregator.Day}
				}
			}
			if len(want) < 20 || !maps.EqualFunc(sightings.Seen, want, func(a, b aggregator.Sighting) bool { return a.At.Equal(b.At) && a.Precision == b.Precision }) {
				t.Fatalf("in %+v:\n%v\nwant\n%v", sightings.Coverage, sightings.Seen, want)
			}
		}
	})
}
