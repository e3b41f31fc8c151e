package aggregator_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// sightingKeep lets minutes, hours and days expire within a test, and has whole months.
var sightingKeep = aggregator.Keep{Minutes: 20 * time.Minute, Hours: 3 * time.Hour, Days: 45 * day}

// wantSightings compares last seen with the model. The namespace must have sightingKeep.
func wantSightings(t *testing.T, ns *rig.Namespace, p *rig.Process, selector string, window aggregator.Window, ids []string) {
	t.Helper()
	got := testkit.Get(p.In(selector).LastSeen(ctx, window, ids))(t)
	latest := ns.Model.LastSeen(selector, got.From, got.To)
	want := map[string]aggregator.Sighting{}
	for _, id := range ids {
		minute := latest[id].In(got.From.Location())
		hour := minute.Add(-time.Duration(minute.Minute()) * time.Minute)
		switch {
		case minute.IsZero():
		case ns.Now().Sub(minute.Add(time.Minute)) < sightingKeep.Minutes:
			want[id] = aggregator.Sighting{At: minute, Precision: aggregator.Minute}
		case ns.Now().Sub(hour.Add(time.Hour)) < sightingKeep.Hours:
			want[id] = aggregator.Sighting{At: hour, Precision: aggregator.Hour}
		default:
			want[id] = aggregator.Sighting{At: hour.Add(-time.Duration(hour.Hour()) * time.Hour), Precision: aggregator.Day}
		}
	}
	same := func(a, b aggregator.Sighting) bool { return a.At.Equal(b.At) && a.Precision == b.Precision }
	if !maps.EqualFunc(got.Seen, want, same) {
		maps.DeleteFunc(got.Seen, func(id string, seen aggregator.Sighting) bool { return same(seen, want[id]) })
		t.Fatalf("at %v, %s from %v to %v has the wrong %v, want %v", ns.Now(), selector, got.From, got.To, got.Seen, want)
	}
}

// askUntilCached asks for last seen until that takes one round trip.
func askUntilCached(t *testing.T, ns *rig.Namespace, p *rig.Process, trips *redistest.Recorder, selector string, ids []string) {
	t.Helper()
	for range 20 {
		trips.Reset()
		wantSightings(t, ns, p, selector, aggregator.Window{}, ids)
		if trips.RoundTrips() == 1 {
			return
		}
	}
	t.Fatalf("last seen still takes %d round trips", trips.RoundTrips())
}

func TestLastSeenIsTheSameOnEveryPathAsTimePasses(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		zone := testkit.Get(time.LoadLocation("Asia/Kolkata"))(t)
		ns := rig.New(t, s, rig.Config{Keep: sightingKeep, Zone: zone})
		writer, asker := ns.Start(), ns.Start()
		uncached := ns.Start(aggregator.WithCacheSize(1))
		random := rand.New(rand.NewPCG(24, 1))
		crowd := rig.Crowd(0)
		users := slices.Concat(crowd[:40], testkit.Spaced(990_000, 101, 20))
		steps := 25
		if s.Mini == nil { // miniredis is too slow for eight more lanes
			users = append(users, testkit.UUIDs(0, 30)...)
			steps = 70
		}
		some := func(count int) (ids []string) {
			for range count {
				ids = append(ids, users[random.IntN(len(users))])
			}
			return ids
		}
		upTo := func(most time.Duration) time.Duration { return time.Duration(random.Int64N(int64(most))) }
		anyAge := func() time.Duration {
			return upTo([]time.Duration{30 * time.Minute, 4 * time.Hour, 45 * day}[random.IntN(3)])
		}
		anyEvent := func() string { return []string{"team:a", "team:b"}[random.IntN(2)] }

		for range 30 {
			ns.Mark(writer, anyEvent(), anyAge(), some(2)...)
		}
		ns.Deliver(writer, "team:a", 45*day, crowd...)
		began := ns.Now()
		for range steps {
			ns.Pass(upTo([]time.Duration{2 * time.Minute, 40 * time.Minute}[random.IntN(2)]))
			ns.Deliver(writer, anyEvent(), 0, some(2)...)
			ns.Deliver(writer, anyEvent(), anyAge(), some(2)...)
			switch random.IntN(12) {
			case 0: // too many for the journal to list, and too few of the users to hide the others' history
				ns.Deliver(writer, "team:a", anyAge(), slices.Concat(testkit.Numbers(2000, 1001), some(3))...)
			case 1:
				ns.Fold()
			case 2:
				id := some(1)[0]
				testkit.Must(t, writer.Forget(ctx, id))
				ns.Model.Erase("", id)
			}
			window := []aggregator.Window{
				aggregator.Last(time.Minute + anyAge()/2), aggregator.Between(began.Add(-40*day), began.Add(-10*time.Minute)),
			}[random.IntN(2)]
			selector := []string{"team:a", "team:*"}[random.IntN(2)]
			wantSightings(t, ns, uncached, selector, window, some(5))
			ns.Mark(asker, anyEvent(), anyAge(), some(1)...)
			for _, selector := range []string{"team:a", "team:*"} {
				wantSightings(t, ns, asker, selector, window, some(1+random.IntN(20)))
				wantSightings(t, ns, asker, selector, aggregator.Window{}, append(some(60), "nobody", "77777"))
			}
		}
	})
}

// lapsedUsers returns a namespace in which user 1 was last seen 40 days ago, 2 has never come, and others came daily.
func lapsedUsers(t *testing.T) (ns *rig.Namespace, asker *rig.Process, trips *redistest.Recorder) {
	ns = rig.New(t, redistest.Real(t), rig.Config{Keep: sightingKeep})
	writer := ns.Start()
	for ago := range 44 {
		ns.Mark(writer, "review", time.Duration(ago)*day, rig.Crowd(100)...)
	}
	ns.Deliver(writer, "review", 40*day, "1")
	writer.Kill() // so that its tasks do not count as the asker's
	asker = ns.Start()
	testkit.Get(asker.Settings(ctx))(t)
	return ns, asker, redistest.RecordCalls(asker.Client)
}

func TestCachedSightingsSurviveChangesAndTime(t *testing.T) {
	t.Parallel()
	ns, asker, trips := lapsedUsers(t)
	ids := []string{"1", "2", "100", "5000"}
	askUntilCached(t, ns, asker, trips, "review", ids)
	writer := ns.Start()

	ns.Deliver(writer, "review", 5*time.Minute, testkit.Numbers(5000, 1001)...) // too many for the journal to list
	trips.Reset()
	wantSightings(t, ns, asker, "review", aggregator.Window{}, ids)
	if sent := len(trips.Commands()); sent > 10 {
		t.Errorf("a change without its users took %d commands, want only its three buckets read", sent)
	}

	ns.Deliver(writer, "review", 10*day, "1")
	for range 16 { // until the minutes and hours of those marks have expired, and it is another day
		ns.Advance(50 * time.Minute)
		wantSightings(t, ns, asker, "review", aggregator.Last(20*day), ids)
		trips.Reset()
		wantSightings(t, ns, asker, "review", aggregator.Window{}, ids)
		if trips.RoundTrips() > 1 {
			t.Fatalf("at %v last seen took %d round trips", ns.Now(), trips.RoundTrips())
		}
	}
}

func TestCachedSightingsHaveWhatAFastClockHasWritten(t *testing.T) {
	t.Parallel()
	ns, asker, trips := lapsedUsers(t)
	ahead := ns.Now().Add(30 * time.Minute)
	ns.Start(rig.WithClock(config.NewManualClock(ahead))).Deliver("review", "2")
	ns.Model.Add("review", ahead, "2")
	askUntilCached(t, ns, asker, trips, "review", []string{"1", "3"})

	wantSightings(t, ns, asker, "review", aggregator.Last(time.Hour), []string{"2"})
	ns.Advance(31 * time.Minute)
	wantSightings(t, ns, asker, "review", aggregator.Window{}, []string{"2"})
}

func TestLastSeenWithAMaximumAgeNeedsNoRedisOnceItIsCached(t *testing.T) {
	t.Parallel()
	ns, asker, _ := lapsedUsers(t)
	ids := []string{"1", "2", "100", "ann"}
	ask := func() aggregator.Sightings {
		return testkit.Get(asker.In("review").LastSeenCached(ctx, aggregator.Window{}, ids, time.Hour))(t)
	}
	for range 5 {
		ask()
	}
	asOf := ns.Now()
	ns.Advance(time.Minute)
	ns.Deliver(asker, "review", 0, "2")
	ns.Mark(asker, "review", 0, "ann")
	want := testkit.Get(asker.In("review").LastSeen(ctx, aggregator.Window{}, ids))(t)

	asker.Hook.CutAll()
	got := ask()
	if len(got.Seen) != len(ids) || !maps.Equal(got.Seen, want.Seen) || got.AsOf.Before(asOf) || got.AsOf.After(ns.Now()) {
		t.Errorf("got %v as of %v, want %v", got.Seen, got.AsOf, want.Seen)
	}
}

func TestSightingsThatDoNotFitTheCacheAreNotReadAgainAndAgain(t *testing.T) {
	t.Parallel()
	ns, writer, _ := lapsedUsers(t)
	for ago := range 8 {
		ns.Deliver(writer, "review", time.Duration(ago)*day, testkit.Spaced(1000+ago, 16, 5000)...)
	}
	writer.Kill()
	withCostMeterOn(t, ns.Redis.(*redistest.Server), func(t *testing.T, m costMeter) {
		asker := m.start(ns.Options(aggregator.WithCacheSize(64 << 10))...)
		askTenTimes := func() {
			for range 10 {
				wantSightings(t, ns, asker, "review", aggregator.Window{}, []string{"1", "2"})
			}
		}
		askTenTimes()
		if bytes := m.costOf(askTenTimes).bytesRead; bytes > 80_000 {
			t.Errorf("ten answers took %d bytes, want no more than the eight large days have", bytes)
		}
	})
}

func TestACalendarThatIsAskedForOftenComesFromTheCache(t *testing.T) {
	t.Parallel()
	ns, asker, trips := lapsedUsers(t)
	ns.Deliver(ns.Reader(), "review", 3*day, "1") // into a sheet, beside the day's own keys
	ns.Fold()
	for call := range 60 {
		id := []string{"1", "2", "100"}[call%3]
		trips.Reset()
		activity := testkit.Get(asker.In("review").Activity(ctx, aggregator.Window{}, aggregator.Day, id))(t)
		if want := []int{2, 0, 44}[call%3]; len(activity.Active) != want {
			t.Fatalf("user %s was active on %v, want %d days", id, activity.Active, want)
		}
		if call == 1 && trips.RoundTrips() == 1 {
			t.Error("the first calendar has fetched all the pages")
		}
	}
	if trips.RoundTrips() != 1 {
		t.Errorf("a calendar still takes %d round trips", trips.RoundTrips())
	}
}

func TestASearchThatNarrowsToAFewUsersLeavesTheCountsWhole(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := rig.New(t, s, rig.Config{Keep: sightingKeep, Zone: time.UTC})
		writer, asker := ns.Start(), ns.Start()
		dayOf := func(ago int) aggregator.Window {
			start := ns.Now().UTC().Truncate(day).AddDate(0, 0, -ago)
			return aggregator.Between(start, start.Add(day))
		}
		ns.Deliver(writer, "team:a", 3*day, testkit.Numbers(101, 100)...)
		ns.Deliver(writer, "team:a", 2*day, testkit.Numbers(1, 35)...)
		ns.Fold()
		testkit.Get(asker.In("t*").Count(ctx, dayOf(2)))(t)
		testkit.Get(asker.In("team:*").LastSeen(ctx, aggregator.Window{}, testkit.Numbers(1, 40)))(t)
		if got := testkit.Get(asker.In("team:*").Count(ctx, dayOf(3)))(t); got.Users != 100 {
			t.Errorf("count is %d, want 100", got.Users)
		}
	})
}
