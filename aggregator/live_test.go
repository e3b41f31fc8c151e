package aggregator_test

import (
	"context"
	"fmt"
	"iter"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/live"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func ready(live *aggregator.Live) *aggregator.Live {
	<-live.Ready()
	return live
}

// consume returns a consumer that takes a change only when it is called.
func consume(t *testing.T, live *aggregator.Live) (next func() (aggregator.Change, error)) {
	running, cancel := context.WithCancel(ctx)
	pull, stop := iter.Pull2(live.Changes(running))
	t.Cleanup(func() { cancel(); stop() })
	return func() (aggregator.Change, error) {
		t.Helper()
		change, err, more := pull()
		if !more {
			t.Fatal("the changes have ended without an error")
		}
		return change, err
	}
}

func TestAViewHasOwnMarksAtOnceWithoutIOOrAllocation(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		_, clock := clockAt(t, "2026-03-20T10:00:00Z")
		recorder, agg := redistest.Record(rdb), rig.Start(t, rdb, clock)
		live := ready(agg.Live(aggregator.Last(5 * time.Minute)))
		const uuid = "7d444840-9dc0-11d1-b245-5ffdce74fad2"
		agg.MarkAll(aggregator.DefaultEvent, "7", "ann", uuid, "-7", strconv.Itoa(math.MinInt64), "268435456")
		texts := map[string]bool{"7": true, "07": false, "ann": true, "Ann": false, uuid: true, "7D" + uuid[2:]: false, "8" + uuid[1:]: false, "-7": true, "-8": false}
		numbers := map[int64]bool{7: true, 0: false, -7: true, math.MinInt64: true, math.MaxInt64: false, 1 << 28: true, -1 << 28: false}
		recorder.Reset()
		const runs = 100
		allocations := testing.AllocsPerRun(runs, func() {
			for id, want := range texts {
				if has, err := live.Has(id); has != want || err != nil {
					t.Fatalf("Has(%q) = %t, %v", id, has, err)
				}
			}
			for id, want := range numbers {
				if has, err := live.HasInt(id); has != want || err != nil {
					t.Fatalf("HasInt(%d) = %t, %v", id, has, err)
				}
			}
		})
		if trips := recorder.RoundTrips(); allocations > 0 || trips >= runs { // background tasks may make a few
			t.Errorf("%v allocations a run, and %d round trips", allocations, trips)
		}
		_, err := live.Has("")
		testkit.WantError(t, err, aggregator.ErrBadID, "empty")
	})
}

func TestAViewRefusesAWindowThatDoesNotSuit(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	for word, window := range map[string]aggregator.Window{"slides": aggregator.Period("today"), "--keep-minutes": aggregator.Last(3 * time.Hour)} {
		live := ready(agg.Live(window))
		_, err := live.Has("7")
		testkit.WantError(t, err, aggregator.ErrBadWindow, word)
		_, err = consume(t, live)()
		testkit.WantError(t, err, aggregator.ErrBadWindow, word)
	}
}

func TestViewsAreCappedAndAStoppedOneMakesRoom(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	agg := rig.Start(t, redistest.Real(t).Client())
	open := func(event int) *aggregator.Live {
		return agg.In(smallEvent(event)).Live(aggregator.Last(time.Minute))
	}
	first := open(0)
	for event := 1; event < live.MaxViews; event++ {
		open(event)
	}
	_, err := ready(open(live.MaxViews)).Count()
	testkit.WantError(t, err, aggregator.ErrBusy, "100000 live views")

	shared := ready(open(0))
	first.Stop()
	_, err = first.Count()
	testkit.WantError(t, err, aggregator.ErrClosed, "stopped")
	testkit.Get(shared.Count())(t)
	shared.Stop()
	testkit.Get(ready(open(live.MaxViews)).Count())(t)
}

func TestAViewOfTooManyUsersEndsAndSparesTheOthers(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	agg := rig.Start(t, redistest.Real(t).Client())
	testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: "review", IDs: []string{"7"}}))
	for id := range int64(live.MaxUsers + 1) {
		testkit.Must(t, agg.Mark(id))
	}
	testkit.Must(t, agg.Flush(ctx))
	small := ready(agg.In("review").Live(aggregator.Last(time.Hour)))
	_, err := ready(agg.Live(aggregator.Last(time.Hour))).Count()
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "5000001 users", "shorter window")
	if !testkit.Get(small.HasInt(7))(t) {
		t.Error("the small view has lost its user")
	}
}

func TestASlowConsumerHoldsNobodyUpAndIsToldWhenItIsDropped(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	inFleet(t, 1, func(f *liveFleet) {
		p := f.processes[0]
		prompt := f.follow(p, aggregator.DefaultEvent)
		slow := consume(f.t, prompt.live)
		testkit.Get(slow())(f.t)
		// A consumer has more room until it has first caught up, and waited for a change.
		go func() {
			time.Sleep(time.Second)
			f.mark(p, aggregator.Marks{Event: aggregator.DefaultEvent, IDs: []string{"first"}})
		}()
		testkit.Get(slow())(f.t)
		f.pass(time.Second / 2)
		for id := range 258 {
			f.mark(p, aggregator.Marks{Event: aggregator.DefaultEvent, IDs: []string{strconv.Itoa(id)}})
			f.pass(time.Second)
			f.wantExact()
		}
		_, err := slow()
		testkit.WantError(f.t, err, aggregator.ErrBusy, "behind")
		snapshot := testkit.Get(consume(f.t, prompt.live)())(f.t)
		if !snapshot.Snapshot || len(snapshot.Joined) != len(prompt.users) {
			f.t.Errorf("a new start has %d users, want a snapshot of %d", len(snapshot.Joined), len(prompt.users))
		}
	})
}

func TestStoppingOrClosingEndsTheChanges(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	stopped, closed := agg.Live(twoHours), agg.Live(twoHours)
	ofStopped, ofClosed := consume(t, stopped), consume(t, closed)
	testkit.Get(ofStopped())(t)
	testkit.Get(ofClosed())(t)
	stopped.Stop()
	_, err := ofStopped()
	testkit.WantError(t, err, aggregator.ErrClosed, "stopped")
	testkit.Get(closed.Count())(t)

	testkit.Must(t, agg.Close(ctx))
	_, err = ofClosed()
	testkit.WantError(t, err, aggregator.ErrClosed)
	_, err = ready(agg.Live(twoHours)).Count()
	testkit.WantError(t, err, aggregator.ErrClosed)
}

func TestViewsWatchersAndAgedAnswersShareOnePoll(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		asker, other := f.processes[0], f.processes[1]
		const events, seconds = 100, 20
		window, recorder := aggregator.Last(5*time.Minute), redistest.Record(asker.Client)
		tripsFor := func(some int) int {
			f.passUntil(0) // so that the background tasks do the same in both
			handles := make([]*aggregator.Event, some)
			for i := range handles {
				handles[i] = asker.In(smallEvent(i))
				handles[i].Live(window)
				handles[i].Watch(window, time.Second)
			}
			for second := -3; second < seconds; second++ {
				if second == 0 {
					recorder.Reset()
				}
				for i := range events {
					testkit.Must(f.t, other.MarkBatch(aggregator.Marks{Event: smallEvent(i), IDs: []string{fmt.Sprint(1000*some + 3 + second)}}))
				}
				f.pass(time.Second)
				for _, event := range handles {
					testkit.Get(event.CountCached(ctx, window, 2*time.Second))(f.t)
					testkit.Get(event.CheckCached(ctx, window, []string{"7"}, 2*time.Second))(f.t)
				}
				testkit.Get(asker.CountEachCached(ctx, window, 2*time.Second, "course:*"))(f.t)
			}
			return recorder.RoundTrips()
		}
		if one, all := tripsFor(1), tripsFor(events); one < seconds || all > one+seconds/2 {
			f.t.Errorf("one of each took %d round trips, and %d of each took %d", one, events, all)
		}
	})
}
