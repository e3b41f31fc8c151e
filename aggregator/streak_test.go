package aggregator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	eastmostZone = "Pacific/Kiritimati" // UTC+14
	westmostZone = "Pacific/Pago_Pago"  // UTC-11
)

func zoneNamed(t testing.TB, name string) *time.Location {
	return testkit.Get(time.LoadLocation(name))(t)
}

// learner is a user in some zone, and a plain map of the dates on which they have studied.
type learner struct {
	id      string
	zone    *time.Location
	studied map[string]bool
}

// stepOf returns the first date of the step that holds a time's date, as a midnight in UTC.
func stepOf(step aggregator.Step, t time.Time) time.Time {
	year, month, date := t.Date()
	switch step {
	case aggregator.Week:
		date -= (int(t.Weekday()) + 6) % 7
	case aggregator.Month:
		date = 1
	}
	return time.Date(year, month, date, 0, 0, 0, 0, time.UTC)
}

// want returns the learner's steps, and their present and longest streak.
func (l *learner) want(step aggregator.Step, now time.Time) (active []string, streak, longest int) {
	steps := map[time.Time]bool{}
	for text := range l.studied {
		date, _ := time.Parse(time.DateOnly, text)
		steps[stepOf(step, date)] = true
	}
	before := func(start time.Time) time.Time { return stepOf(step, start.AddDate(0, 0, -1)) }
	runUpTo := func(start time.Time) (length int) {
		for ; steps[start]; start = before(start) {
			length++
		}
		return length
	}
	for start := range steps {
		active = append(active, start.Format(time.DateOnly))
		longest = max(longest, runUpTo(start))
	}
	running := stepOf(step, now.In(l.zone))
	return sorted(active), max(runUpTo(running), runUpTo(before(running))), longest
}

func (l *learner) check(t *testing.T, p *rig.Process, step aggregator.Step, now time.Time) {
	t.Helper()
	got := testkit.Get(p.In("studied").ActivityIn(ctx, aggregator.Window{}, step, l.id, l.zone))(t)
	var dates []string
	for _, start := range got.Active {
		date, isMidnight := strings.CutSuffix(start.In(l.zone).Format(time.DateTime), " 00:00:00")
		if !isMidnight || start.Location() != l.zone {
			t.Fatalf("a step starts at %v, which is no midnight of %v", start, l.zone)
		}
		dates = append(dates, date)
	}
	active, streak, longest := l.want(step, now)
	if !slices.Equal(dates, active) || got.Streak != streak || got.LongestStreak != longest {
		t.Fatalf("at %v, %s has the %ss %v and the streaks %d and %d; want %v, %d and %d",
			now.In(l.zone), l.id, step, dates, got.Streak, got.LongestStreak, active, streak, longest)
	}
}

// instantsAroundMidnights returns the last second and the first of each day of the zones, in order.
func instantsAroundMidnights(from time.Time, days int, zones []*time.Location) (instants []time.Time) {
	for _, zone := range zones {
		year, month, date := from.In(zone).Date()
		for n := 1; n <= days; n++ {
			midnight := time.Date(year, month, date+n, 0, 0, 0, 0, zone).UTC()
			instants = append(instants, midnight.Add(-time.Second), midnight)
		}
	}
	slices.SortFunc(instants, time.Time.Compare)
	return slices.Compact(instants)
}

func TestStreaksInTheUsersOwnDayMatchAPlainMap(t *testing.T) {
	t.Parallel()
	// Los Angeles changes its clocks on 8 March and 1 November, and Auckland on 5 April. Each of them is a Sunday.
	const spring, autumn, april = "2026-03-05T20:00:00Z", "2026-10-29T20:00:00Z", "2026-04-02T01:00:00Z"
	for seed, test := range []struct{ namespace, began string }{
		{"Asia/Shanghai", spring}, {"UTC", autumn}, {eastmostZone, autumn}, {westmostZone, spring},
		{"America/Los_Angeles", spring}, {"Pacific/Auckland", april},
	} {
		t.Run(test.namespace, func(t *testing.T) {
			t.Parallel()
			var server *redistest.Server
			if seed == 0 {
				server = redistest.Mini(t)
			} else {
				server = redistest.Real(t)
			}
			followLearners(t, server, zoneNamed(t, test.namespace), at(t, test.began), uint64(seed))
		})
	}
}

// followLearners goes from midnight to midnight. At each it asks with marks pending, delivered, or folded and packed.
func followLearners(t *testing.T, s *redistest.Server, zone *time.Location, began time.Time, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 26))
	ns := rig.New(t, s, rig.Config{Now: began, Zone: zone, Keep: aggregator.Keep{Days: 40 * day}})
	writer, reader := ns.Start(), ns.Start()
	zones := []*time.Location{zone}
	var learners []*learner
	for i, name := range []string{eastmostZone, westmostZone, "America/Los_Angeles"} {
		zones = append(zones, zoneNamed(t, name))
		id := pick(random, fmt.Sprint(i), "learner in "+name)
		learners = append(learners, &learner{id: id, zone: zones[i+1], studied: map[string]bool{}})
	}
	study := func(l *learner, when time.Time) {
		testkit.Must(t, writer.In("studied").MarkStringOn(l.id, when.In(l.zone)))
		l.studied[when.In(l.zone).Format(time.DateOnly)] = true
	}
	for _, l := range learners {
		for ago := range 14 {
			study(l, began.In(l.zone).AddDate(0, 0, -ago))
		}
	}

	for _, now := range instantsAroundMidnights(began, 5, zones) {
		ns.Advance(now.Sub(ns.Now()))
		for _, l := range learners {
			if random.IntN(7) == 0 { // so that about a third of the days are missed
				study(l, now)
			}
			l.check(t, writer, aggregator.Day, now)
		}
		testkit.Must(t, writer.Flush(ctx))
		if random.IntN(8) == 0 {
			ns.Summarize()
		}
		for _, l := range learners {
			l.check(t, reader, pick(random, aggregator.Day, aggregator.Day, aggregator.Week, aggregator.Month), now)
		}
	}
	cold := ns.Start()
	for _, l := range learners {
		l.check(t, cold, aggregator.Day, ns.Now())
	}
}

func TestAStreakEndsAtTheUsersMidnightAndNotAtTheNamespaces(t *testing.T) {
	t.Parallel()
	losAngeles := zoneNamed(t, "America/Los_Angeles")
	lesson := time.Date(2026, 3, 7, 7, 0, 0, 0, losAngeles)
	ns := rig.New(t, redistest.Mini(t), rig.Config{Now: lesson, Zone: zoneNamed(t, "Asia/Shanghai")})
	p := ns.Start()
	for ago := range 14 {
		testkit.Must(t, p.MarkOn(42, lesson.AddDate(0, 0, -ago)))
	}
	wantStreaks := func(own, namespaces int) {
		t.Helper()
		there := testkit.Get(p.ActivityIn(ctx, aggregator.Window{}, aggregator.Day, "42", losAngeles))(t)
		here := testkit.Get(p.Activity(ctx, aggregator.Window{}, aggregator.Day, "42"))(t)
		if there.Streak != own || here.Streak != namespaces {
			t.Errorf("at %v the streak is %d, and %d without the zone; want %d and %d",
				ns.Now().In(losAngeles), there.Streak, here.Streak, own, namespaces)
		}
	}
	wantStreaks(14, 14)
	testkit.Must(t, p.Flush(ctx))
	ns.Advance(time.Date(2026, 3, 8, 23, 59, 59, 0, losAngeles).Sub(lesson))
	wantStreaks(14, 0)
	ns.Advance(time.Second)
	wantStreaks(0, 0)
}

func TestAZoneSaysWhichDatesAWindowHas(t *testing.T) {
	t.Parallel()
	// It is the 11th in the east, the 10th in UTC, and the 9th in the west. The oldest kept day is 28 February.
	now := at(t, "2026-03-10T10:30:00Z")
	ns := rig.New(t, redistest.Mini(t), rig.Config{Now: now, Keep: aggregator.Keep{Days: 10 * day}})
	p := ns.Start()
	for ago := -1; ago <= 10; ago++ {
		testkit.Must(t, p.MarkOn(1, now.AddDate(0, 0, -ago)))
	}
	dates := testkit.Get(aggregator.ParseWindow("", "2026-03-02", "2026-03-04", ""))(t)
	for _, test := range []struct {
		zone     string
		window   aggregator.Window
		from, to string
		streak   int
	}{
		{eastmostZone, aggregator.Window{}, "02-28", "03-12", 12},
		{westmostZone, aggregator.Window{}, "02-28", "03-10", 10},
		{eastmostZone, aggregator.Period("all"), "02-28", "03-12", 12},
		{eastmostZone, aggregator.Period("today"), "03-11", "03-12", 1},
		{westmostZone, aggregator.Period("today"), "03-09", "03-10", 1},
		{westmostZone, aggregator.Period("yesterday"), "03-08", "03-09", 1},
		{westmostZone, aggregator.Period("2026-03"), "03-01", "03-10", 9},
		{westmostZone, aggregator.Period("2026-03-10"), "03-10", "03-11", 0},
		{eastmostZone, aggregator.Last(2 * day), "03-09", "03-12", 3},
		{westmostZone, aggregator.Last(10 * day), "02-28", "03-10", 10},
		{westmostZone, dates, "03-02", "03-04", 2},
		{eastmostZone, aggregator.Between(now.Add(-time.Hour), time.Time{}), "03-10", "03-12", 2},
	} {
		got := testkit.Get(p.ActivityIn(ctx, test.window, aggregator.Day, "1", zoneNamed(t, test.zone)))(t)
		from, to := got.From.Format("01-02"), got.To.Format("01-02")
		if from != test.from || to != test.to || got.Streak != test.streak {
			t.Errorf("%+v: a streak of %d from %s to %s", test, got.Streak, from, to)
		}
	}

	west := zoneNamed(t, westmostZone)
	for _, test := range []struct {
		window aggregator.Window
		step   aggregator.Step
		zone   *time.Location
		kind   error
		says   string
	}{
		{aggregator.Window{}, aggregator.Hour, west, aggregator.ErrBadRequest, "leave the zone out"},
		{aggregator.Window{}, aggregator.Day, nil, aggregator.ErrBadRequest, "nil"},
		{aggregator.Window{}, aggregator.Day, time.Local, aggregator.ErrBadRequest, "Local"},
		{aggregator.Period("2026-02-27"), aggregator.Day, west, aggregator.ErrTooOld, "2026-02-28"},
		{aggregator.Last(12 * time.Minute), aggregator.Month, west, aggregator.ErrBadWindow, "m is minutes"},
		{aggregator.Connected(), aggregator.Day, west, aggregator.ErrBadWindow, "no history"},
	} {
		_, err := p.ActivityIn(ctx, test.window, test.step, "1", test.zone)
		testkit.WantError(t, err, test.kind, test.says)
	}
}
