package aggregator_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// eveningInUTC is already the next day in Tokyo.
const eveningInUTC = "2026-03-08T20:00:00Z"

var startOfThatDay = map[string]string{"UTC": "2026-03-08T00:00:00Z", "Asia/Tokyo": "2026-03-09T00:00:00+09:00"}

// wantToday checks the zone that answers go by, and the users of that zone's day.
func wantToday(t *testing.T, agg *rig.Process, zoneName string, ids ...string) {
	t.Helper()
	count := testkit.Get(agg.Count(ctx, aggregator.Period("today")))(t)
	if !count.From.Equal(at(t, startOfThatDay[zoneName])) || count.Users != len(ids) {
		t.Fatalf("today has %d users from %s, want %d in %s", count.Users, count.From, len(ids), zoneName)
	}
	rig.WantUsers(t, agg, aggregator.Period("today"), ids...)
}

// beforeTrip runs act once, before the nth round trip from now. It returns whether that has happened.
func beforeTrip(rdb redis.UniversalClient, nth int32, act func()) (happened func() bool) {
	var trips atomic.Int32
	redistest.Intercept(rdb).Set(func(_ []redis.Cmder, send func() error) error {
		if trips.Add(1) == nth {
			act()
		}
		return send()
	})
	return func() bool { return trips.Load() >= nth }
}

func TestANamespaceWithoutMarksChangesItsZone(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		_, clock := clockAt(t, eveningInUTC)
		rdb := s.Client()
		reader, writer, insistent := rig.Start(t, rdb, clock), rig.Start(t, rdb, clock), rig.Start(t, rdb, clock, zone(t, "UTC"))
		for _, agg := range []*rig.Process{reader, writer, insistent} {
			wantToday(t, agg, "UTC")
		}
		testkit.Must(t, writer.Forget(ctx, "nobody")) // which is no mark
		writer.MarkAll(aggregator.DefaultEvent, "1", "ann")

		testkit.Get(rig.Start(t, rdb, clock, zone(t, "Asia/Tokyo")).Settings(ctx))(t)
		insistent.MarkAll(aggregator.DefaultEvent, "2")
		for range 3 {
			testkit.WantError(t, insistent.Flush(ctx), aggregator.ErrConflict, "--zone is UTC but Asia/Tokyo is recorded")
		}
		wantToday(t, reader, "Asia/Tokyo")
		testkit.Must(t, writer.Flush(ctx))
		wantToday(t, reader, "Asia/Tokyo", "1", "ann")

		_, err := rig.Start(t, rdb, clock, zone(t, "UTC")).Settings(ctx)
		testkit.WantError(t, err, aggregator.ErrConflict, "--zone is UTC but Asia/Tokyo is recorded")
	})
}

func TestAProcessThatIsRefusedChangesNoZone(t *testing.T) {
	t.Parallel()
	_, clock := clockAt(t, eveningInUTC)
	rdb := redistest.Real(t).Client()
	first := rig.Start(t, rdb, clock)
	wantToday(t, first, "UTC")
	_, err := rig.Start(t, rdb, clock, zone(t, "Asia/Tokyo"), aggregator.WithKeep(aggregator.Keep{Days: 30 * day})).Settings(ctx)
	testkit.WantError(t, err, aggregator.ErrConflict, "--keep-days")
	wantToday(t, first, "UTC")
}

func TestTwoNamesOfAZoneAgree(t *testing.T) {
	t.Parallel()
	rdb := redistest.Real(t).Client()
	for recorded, other := range map[string]string{"UTC": "Etc/UTC", "Asia/Calcutta": "Asia/Kolkata"} {
		first := rig.Start(t, rdb, aggregator.WithPrefix(recorded), zone(t, recorded))
		testkit.Must(t, first.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
		rig.WantUsers(t, rig.Start(t, rdb, aggregator.WithPrefix(recorded), zone(t, other)), allKept, "1")

		target := rig.Start(t, rdb, aggregator.WithPrefix("copy of "+recorded), zone(t, other))
		testkit.Must(t, target.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
		restore(t, target, backupOf(t, first))
		rig.WantUsers(t, target, allKept, "1", "2")
	}
}

// Each of the two is let in between any two round trips of the other.
func TestAChangeOfZoneRacesWithAFirstWrite(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	_, clock := clockAt(t, eveningInUTC)
	server := redistest.Real(t)
	for _, interrupted := range []string{"write", "change"} {
		for _, id := range []string{"1", "ann"} {
			outcomes := map[string]int{}
			for trip, happened := int32(1), true; happened; trip++ {
				prefix := aggregator.WithPrefix(fmt.Sprint(interrupted, id, trip))
				writerClient, changerClient := server.Client(), server.Client()
				writer, changer := rig.Start(t, writerClient, clock, prefix), rig.Start(t, changerClient, clock, prefix, zone(t, "Asia/Tokyo"))
				testkit.Get(writer.Settings(ctx))(t)
				writer.MarkAll(aggregator.DefaultEvent, id)

				var writeErr, changeErr error
				write := func() { writeErr = writer.Flush(ctx) }
				change := func() { _, changeErr = changer.Settings(ctx) }
				hooked, outer, inner := writerClient, write, change
				if interrupted == "change" {
					hooked, outer, inner = changerClient, change, write
				}
				hasHappened := beforeTrip(hooked, trip, inner)
				outer()
				happened = hasHappened()
				writer.Kill()
				changer.Kill()
				if !happened {
					break
				}

				testkit.Must(t, writeErr)
				winner := "Asia/Tokyo"
				if errors.Is(changeErr, aggregator.ErrConflict) {
					winner = "UTC"
				} else {
					testkit.Must(t, changeErr)
				}
				outcomes[winner]++
				judge := rig.Start(t, writerClient, clock, prefix)
				wantToday(t, judge, winner, id)
				rig.WantUsers(t, judge, aggregator.Period("yesterday"))
				judge.Kill()
			}
			if outcomes["UTC"] == 0 || (interrupted == "write" && outcomes["Asia/Tokyo"] == 0) {
				t.Errorf("interrupting the %s of %s gave only %v", interrupted, id, outcomes)
			}
		}
	}
}

func TestAChangeOfZoneThatAFailoverUndoesIsMadeAgain(t *testing.T) {
	t.Parallel()
	_, clock := clockAt(t, eveningInUTC)
	server := redistest.Real(t)
	follower := rig.Start(t, server.Client(), clock)
	wantToday(t, follower, "UTC")
	server.Do("SAVE")
	changer := rig.Start(t, server.Client(), clock, zone(t, "Asia/Tokyo"))
	wantToday(t, changer, "Asia/Tokyo")
	server.Kill()
	server.Start()

	testkit.Must(t, changer.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	wantToday(t, follower, "Asia/Tokyo", "1")
}
