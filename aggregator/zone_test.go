package aggregator_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// eveningInUTC is already the next day in Tokyo.
const eveningInUTC = "2026-03-08T20:00:00Z"

var startOfThatDay = map[string]string{"UTC": "2026-03-08T00:00:00Z", "Asia/Tokyo": "2026-03-09T00:00:00+09:00"}

// wantToday checks the zone that answers go by, and the users of that zone's day.
func wantToday(t *testing.T, agg *aggregator.Aggregator, zoneName string, ids ...string) {
	t.Helper()
	count := got(agg.Count(ctx, aggregator.Period("today")))(t)
	if !count.From.Equal(at(t, startOfThatDay[zoneName])) || count.Users != len(ids) {
		t.Fatalf("today has %d users from %s, want %d in %s", count.Users, count.From, len(ids), zoneName)
	}
	wantUsers(t, agg, aggregator.Period("today"), ids...)
}

// beforeTrip runs act once, before the nth round trip from now. It returns whether that has happened.
func beforeTrip(rdb redis.UniversalClient, nth int32, act func()) (happened func() bool) {
	var trips atomic.Int32
	intercept(rdb).set(func(_ []redis.Cmder, send func() error) error {
		if trips.Add(1) == nth {
			act()
		}
		return send()
	})
	return func() bool { return trips.Load() >= nth }
}

func TestANamespaceWithoutMarksChangesItsZone(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		_, clock := clockAt(t, eveningInUTC)
		rdb := s.Client()
		reader, writer, insistent := start(t, rdb, clock), start(t, rdb, clock), start(t, rdb, clock, zone(t, "UTC"))
		for _, agg := range []*aggregator.Aggregator{reader, writer, insistent} {
			wantToday(t, agg, "UTC")
		}
		must(t, writer.Forget(ctx, "nobody")) // which is no mark
		markAll(t, writer, "1", "ann")

		got(start(t, rdb, clock, zone(t, "Asia/Tokyo")).Settings(ctx))(t)
		markAll(t, insistent, "2")
		for range 3 {
			wantError(t, insistent.Flush(ctx), aggregator.ErrConflict, "--zone is UTC but Asia/Tokyo is recorded")
		}
		wantToday(t, reader, "Asia/Tokyo")
		must(t, writer.Flush(ctx))
		wantToday(t, reader, "Asia/Tokyo", "1", "ann")

		_, err := start(t, rdb, clock, zone(t, "UTC")).Settings(ctx)
		wantError(t, err, aggregator.ErrConflict, "--zone is UTC but Asia/Tokyo is recorded")
	})
}

func TestAProcessThatIsRefusedChangesNoZone(t *testing.T) {
	_, clock := clockAt(t, eveningInUTC)
	rdb := redistest.Real(t).Client()
	first := start(t, rdb, clock)
	wantToday(t, first, "UTC")
	_, err := start(t, rdb, clock, zone(t, "Asia/Tokyo"), aggregator.WithKeep(aggregator.Keep{Days: 30 * day})).Settings(ctx)
	wantError(t, err, aggregator.ErrConflict, "--keep-days")
	wantToday(t, first, "UTC")
}

func TestTwoNamesOfAZoneAgree(t *testing.T) {
	rdb := redistest.Real(t).Client()
	for recorded, other := range map[string]string{"UTC": "Etc/UTC", "Asia/Calcutta": "Asia/Kolkata"} {
		first := start(t, rdb, aggregator.WithPrefix(recorded), zone(t, recorded))
		must(t, first.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
		wantUsers(t, start(t, rdb, aggregator.WithPrefix(recorded), zone(t, other)), allKept, "1")

		target := start(t, rdb, aggregator.WithPrefix("copy of "+recorded), zone(t, other))
		must(t, target.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"2"}}))
		restore(t, target, backupOf(t, first))
		wantUsers(t, target, allKept, "1", "2")
	}
}

// Each of the two is let in between any two round trips of the other.
func TestAChangeOfZoneRacesWithAFirstWrite(t *testing.T) {
	_, clock := clockAt(t, eveningInUTC)
	server := redistest.Real(t)
	for _, interrupted := range []string{"write", "change"} {
		for _, id := range []string{"1", "ann"} {
			outcomes := map[string]int{}
			for trip, happened := int32(1), true; happened; trip++ {
				prefix := aggregator.WithPrefix(fmt.Sprint(interrupted, id, trip))
				writerClient, changerClient := server.Client(), server.Client()
				writer, changer := start(t, writerClient, clock, prefix), start(t, changerClient, clock, prefix, zone(t, "Asia/Tokyo"))
				got(writer.Settings(ctx))(t)
				markAll(t, writer, id)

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
				kill(writer)
				kill(changer)
				if !happened {
					break
				}

				must(t, writeErr)
				winner := "Asia/Tokyo"
				if errors.Is(changeErr, aggregator.ErrConflict) {
					winner = "UTC"
				} else {
					must(t, changeErr)
				}
				outcomes[winner]++
				judge := start(t, writerClient, clock, prefix)
				wantToday(t, judge, winner, id)
				wantUsers(t, judge, aggregator.Period("yesterday"))
				kill(judge)
			}
			if outcomes["UTC"] == 0 || (interrupted == "write" && outcomes["Asia/Tokyo"] == 0) {
				t.Errorf("interrupting the %s of %s gave only %v", interrupted, id, outcomes)
			}
		}
	}
}

func TestAChangeOfZoneThatAFailoverUndoesIsMadeAgain(t *testing.T) {
	_, clock := clockAt(t, eveningInUTC)
	server := redistest.Real(t)
	follower := start(t, server.Client(), clock)
	wantToday(t, follower, "UTC")
	server.Do("SAVE")
	changer := start(t, server.Client(), clock, zone(t, "Asia/Tokyo"))
	wantToday(t, changer, "Asia/Tokyo")
	server.Kill()
	server.Start()

	must(t, changer.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}))
	wantToday(t, follower, "Asia/Tokyo", "1")
}
