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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// seeded returns an aggregator at a fixed time with marks given as time, ID, time, ID.
func seeded(t *testing.T, now, zoneName string, marks ...string) *aggregator.Aggregator {
	t.Helper()
	_, clock := clockAt(t, now)
	agg := start(t, redistest.Mini(t).Client(), clock, zone(t, zoneName), aggregator.WithKeep(aggregator.Keep{Days: 3000 * day}))
	for ; len(marks) > 0; marks = marks[2:] {
		must(t, agg.MarkStringAt(marks[1], at(t, marks[0])))
	}
	return agg
}

// beforeAndAfterFlush checks that pending and stored marks give the same answer.
func beforeAndAfterFlush(t *testing.T, agg *aggregator.Aggregator, check func()) {
	t.Helper()
	check()
	must(t, agg.Flush(ctx))
	check()
}

func wantPoints(t *testing.T, agg *aggregator.Aggregator, window aggregator.Window, step aggregator.Step, want ...string) {
	t.Helper()
	var points []string
	for _, p := range got(agg.Series(ctx, window, step))(t).Points {
		points = append(points, fmt.Sprintf("%s %v %d %v", p.From.Format("01-02T15:04Z07:00"), p.To.Sub(p.From).Hours(), p.Users, p.Partial))
	}
	if !slices.Equal(points, want) {
		t.Errorf("points = %q, want %q", points, want)
	}
}

func dates(t *testing.T, from, to string) aggregator.Window {
	t.Helper()
	return got(aggregator.ParseWindow("", from, to, ""))(t)
}

func TestISOWeeksAtYearEnds(t *testing.T) {
	agg := seeded(t, "2026-01-06T12:00:00Z", "UTC", "2025-12-29T00:00:00Z", "1", "2026-01-02T10:00:00Z", "2", "2021-01-01T10:00:00Z", "3")
	beforeAndAfterFlush(t, agg, func() {
		wantUsers(t, agg, aggregator.Period("2026-W01"), "1", "2")
		wantUsers(t, agg, aggregator.Period("2025-W01"))
		wantUsers(t, agg, aggregator.Period("2020-W53"), "3")
		wantPoints(t, agg, aggregator.Period("2026"), aggregator.Week, "12-29T00:00Z 168 2 false", "01-05T00:00Z 168 0 true")
		wantPoints(t, agg, aggregator.Period("2027"), aggregator.Month)
	})
}

func TestDaysAndHoursWhenClocksChange(t *testing.T) {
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
	_, clock := clockAt(t, "2026-03-20T12:00:30Z")
	agg := start(t, redistest.Mini(t).Client(), clock, aggregator.WithKeep(aggregator.Keep{Days: 40 * day}))
	for step, want := range map[aggregator.Step]int{aggregator.Minute: 120, aggregator.Hour: 24, "": 30, aggregator.Week: 7, aggregator.Month: 2} {
		points := got(agg.Series(ctx, aggregator.Window{}, step))(t).Points
		if expired := step == aggregator.Week || step == aggregator.Month; len(points) != want || points[0].Partial != expired || !points[want-1].Partial {
			t.Errorf("step %q: %d points, the first %+v", step, len(points), points[0])
		}
	}
	series := func(window aggregator.Window, step aggregator.Step) error {
		_, err := agg.Series(ctx, window, step)
		return err
	}
	must(t, series(twoHours, aggregator.Minute))
	wantError(t, series(aggregator.Last(3*time.Hour), aggregator.Minute), aggregator.ErrBadWindow, "minute tier", "--keep-minutes")
	wantError(t, series(aggregator.Last(9*day), aggregator.Hour), aggregator.ErrBadWindow, "hour tier", "--keep-hours")
	wantError(t, series(aggregator.Last(41*day), aggregator.Month), aggregator.ErrTooOld)
	wantError(t, series(twoHours, "year"), aggregator.ErrBadRequest, "year", "month")
	_, err := agg.Retention(ctx, twoHours, aggregator.RetentionOptions{Step: aggregator.Hour})
	wantError(t, err, aggregator.ErrBadRequest, "hour")

	long := start(t, redistest.Mini(t).Client(), aggregator.WithKeep(aggregator.Keep{Minutes: 30 * day, Days: 1000 * day}))
	_, err = long.Series(ctx, aggregator.Last(20*day), aggregator.Minute)
	wantError(t, err, aggregator.ErrLimitExceeded, "20000")
	_, err = long.Retention(ctx, allKept, aggregator.RetentionOptions{})
	wantError(t, err, aggregator.ErrLimitExceeded, "450")
}

func TestRetentionSkipsEmptyCohortsAndTheFuture(t *testing.T) {
	agg := seeded(t, "2026-03-05T12:00:00Z", "UTC",
		"2026-03-01T10:00:00Z", "1", "2026-03-01T10:00:00Z", "2", "2026-03-02T10:00:00Z", "1",
		"2026-03-03T10:00:00Z", "3", "2026-03-03T10:00:00Z", "ann", "2026-03-05T10:00:00Z", "5")
	must(t, got(agg.Event("buy"))(t).MarkStringAt("ann", at(t, "2026-03-04T10:00:00Z")))
	cells := func(table aggregator.Retention) (rows [][]int) {
		for _, cohort := range table.Cohorts {
			rows = append(rows, append([]int{cohort.Size}, cohort.Returned...))
		}
		return rows
	}
	beforeAndAfterFlush(t, agg, func() {
		table := got(agg.Retention(ctx, dates(t, "2026-03-01", "2026-03-05"), aggregator.RetentionOptions{OnlyNew: true}))(t)
		if want := [][]int{{2, 2, 1, 0, 0}, {0, 0, 0, 0}, {2, 2, 0}, {0, 0}}; !reflect.DeepEqual(cells(table), want) || table.Cohorts[0].Partial {
			t.Errorf("table = %+v, want %v", table, want)
		}
		if curve := table.Curve(); !slices.Equal(curve, []float64{1, 0.25, 0, 0}) {
			t.Errorf("curve = %v", curve)
		}
		table = got(agg.Retention(ctx, dates(t, "2026-03-03", "2026-03-09"), aggregator.RetentionOptions{ReturnEvent: "buy"}))(t)
		if want := [][]int{{2, 0, 1, 0}, {0, 0, 0}, {1, 0}}; !reflect.DeepEqual(cells(table), want) || !table.Cohorts[0].Partial {
			t.Errorf("table = %+v, want %v", table, want)
		}
		table = got(agg.Retention(ctx, dates(t, "2026-03-01", "2026-03-09"), aggregator.RetentionOptions{}))(t)
		if curve := table.Curve(); !slices.Equal(curve, []float64{1, 0.2, 0, 0}) {
			t.Errorf("curve = %v, want one without the running day", curve)
		}
	})
}

// periodsOf is the plain-map view of a log: users by the first day of their step.
func periodsOf(rows []logRow, location *time.Location, step aggregator.Step) map[string]map[string]bool {
	periods := map[string]map[string]bool{}
	for _, row := range rows {
		year, month, dayOfMonth := row.at.In(location).Date()
		switch step {
		case aggregator.Week:
			dayOfMonth -= (int(row.at.In(location).Weekday()) + 6) % 7
		case aggregator.Month:
			dayOfMonth = 1
		}
		first := time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		if periods[first] == nil {
			periods[first] = map[string]bool{}
		}
		periods[first][row.id] = true
	}
	return periods
}

func TestRealLogsMatchAPlainMapInEveryCountAndCell(t *testing.T) {
	for _, name := range []string{"movietweetings.csv", "wikipedia-readers.csv"} {
		for _, zoneName := range []string{"UTC", "America/New_York", "Asia/Kathmandu"} {
			t.Run(name+" "+zoneName, func(t *testing.T) {
				location := got(time.LoadLocation(zoneName))(t)
				agg, rows := loaded(t, name, location)
				byTime := func(a, b logRow) int { return a.at.Compare(b.at) }
				window := aggregator.Between(slices.MinFunc(rows, byTime).at, slices.MaxFunc(rows, byTime).at.Add(time.Second))
				for _, step := range []aggregator.Step{aggregator.Day, aggregator.Week, aggregator.Month} {
					checkHistory(t, agg, window, step, periodsOf(rows, location, step))
				}
			})
		}
	}
}

func checkHistory(t *testing.T, agg *aggregator.Aggregator, window aggregator.Window, step aggregator.Step, periods map[string]map[string]bool) {
	t.Helper()
	points := got(agg.Series(ctx, window, step))(t).Points
	stepsOf, covered := map[string][]int{}, 0
	for i, point := range points {
		users := periods[point.From.Format(time.DateOnly)]
		if point.Users != len(users) {
			t.Fatalf("the %s of %v has %d users, want %d", step, point.From, point.Users, len(users))
		}
		for id := range users {
			stepsOf[id] = append(stepsOf[id], i)
		}
		covered += min(len(users), 1)
	}
	if covered != len(periods) {
		t.Fatalf("the series covers %d of %d %ss", covered, len(periods), step)
	}
	for _, onlyNew := range []bool{false, true} {
		want := make([][]int, len(points))
		for i := range want {
			want[i] = make([]int, len(points)-i)
		}
		for _, active := range stepsOf {
			for n, cohort := range active {
				for _, later := range active[n:] {
					want[cohort][later-cohort]++
				}
				if onlyNew {
					break
				}
			}
		}
		cohorts := got(agg.Retention(ctx, window, aggregator.RetentionOptions{Step: step, OnlyNew: onlyNew}))(t).Cohorts
		if !slices.EqualFunc(cohorts, want, func(c aggregator.Cohort, cells []int) bool {
			return c.Size == cells[0] && slices.Equal(c.Returned, cells)
		}) {
			t.Fatalf("the table by %s (only new: %v) differs", step, onlyNew)
		}
	}
}

func TestLastSeenMatchesAPlainMap(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T12:40:30Z")
		location, now := got(time.LoadLocation("Asia/Kolkata"))(t), manual.Now()
		agg := start(t, s.Client(), clock, aggregator.WithZone(location), aggregator.WithKeep(aggregator.Keep{Hours: 2 * day, Days: 30 * day}))
		random, times := rand.New(rand.NewPCG(7, 7)), map[string][]time.Time{"nobody": nil, "99": nil}
		for i := range 600 {
			id := []string{strconv.Itoa(random.IntN(150) * 13_001), fmt.Sprint("u", random.IntN(150))}[i%2]
			when := now.Add(-time.Duration(random.Int64N(int64([]time.Duration{3 * time.Hour, 3 * day, 30 * day}[i%3]))))
			times[id] = append(times[id], when)
			if must(t, agg.MarkStringAt(id, when)); i == 450 {
				must(t, agg.Flush(ctx))
			}
		}
		for _, window := range []aggregator.Window{{}, aggregator.Last(95 * time.Minute), aggregator.Between(now.Add(-5*day), now.Add(-70*time.Minute))} {
			sightings := got(agg.LastSeen(ctx, window, keysOf(times)))(t)
			want := map[string]aggregator.Sighting{}
			for id, all := range times {
				all = slices.DeleteFunc(slices.Clone(all), func(when time.Time) bool { return when.Before(sightings.From) || !when.Before(sightings.To) })
				if len(all) == 0 {
					continue
				}
				last := slices.MaxFunc(all, time.Time.Compare).In(location)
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
