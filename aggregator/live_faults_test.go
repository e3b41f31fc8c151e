package aggregator_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// inPair gives a process that follows a view of the selector, and another.
func inPair(t *testing.T, selector string, test func(f *liveFleet, c *follower, watcher, other *rig.Process)) {
	inFleet(t, 2, func(f *liveFleet) {
		test(f, f.follow(f.processes[0], selector), f.processes[0], f.processes[1])
	})
}

func (f *liveFleet) deliver(p *rig.Process, event string, ids ...string) {
	f.t.Helper()
	f.mark(p, aggregator.Marks{Event: event, IDs: ids})
	f.pass(twoFlushes)
	f.wantExact()
}

func TestAFailoverThatLosesAWholeEventMakesNobodyLeave(t *testing.T) {
	t.Parallel()
	for name, second := range map[string]int{"within a minute": 20, "as the minute turns": 59} {
		t.Run(name, func(t *testing.T) {
			inPair(t, "course:*", func(f *liveFleet, _ *follower, _, other *rig.Process) {
				f.deliver(other, "course:1", "1")
				f.passUntil(second - 3)
				promote := f.replicate()
				f.deliver(other, "course:2", "2")
				f.passUntil(second)
				f.promoteUnnoticedBy(other, promote)
			})
		})
	}
}

func TestTheDropOfOneEventDoesNotExplainALossInAnotherOfThePattern(t *testing.T) {
	t.Parallel()
	inPair(t, "course:*", func(f *liveFleet, _ *follower, _, other *rig.Process) {
		f.deliver(other, "course:1", "1")
		f.passUntil(40)
		f.deliver(other, "course:2", "2")
		f.pass(eraseMargin)
		f.model.Drop("course:1")
		testkit.Must(f.t, other.DropEvent(ctx, "course:1"))
		f.pass(pastGrace)

		// Only this later mark keeps the user in the window by the time that Redis loses it.
		f.pass(liveWindow - 20*time.Second)
		f.passUntil(55)
		promote := f.replicate()
		f.deliver(other, "course:2", "2")
		f.passUntil(59)
		f.promoteUnnoticedBy(other, promote)
	})
}

// promoteUnnoticedBy makes sure that the views poll before the process sends its marks again.
func (f *liveFleet) promoteUnnoticedBy(p *rig.Process, promote func()) {
	f.t.Helper()
	heal := f.cutOff(p)
	promote()
	f.pass(twoFlushes)
	heal()
	f.pass(pastGrace)
	f.wantExact()
}

func TestALossThatNoCacheShowsMakesNobodyLeave(t *testing.T) {
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		watcher, other := f.processes[0], f.processes[1]
		watcher.Kill()
		watcher = rig.Start(f.t, watcher.Client, aggregator.WithFlushInterval(time.Second), aggregator.WithCacheSize(1))
		f.follow(watcher, aggregator.DefaultEvent)
		f.deliver(other, aggregator.DefaultEvent, "1")
		promote := f.replicate()
		f.deliver(other, aggregator.DefaultEvent, "2")
		f.promoteUnnoticedBy(other, promote)
	})
}

func TestAUserWhoWasErasedAndCameBackStaysThroughAFailover(t *testing.T) {
	t.Parallel()
	inPair(t, aggregator.DefaultEvent, func(f *liveFleet, _ *follower, _, other *rig.Process) {
		f.deliver(other, aggregator.DefaultEvent, "1", "2")
		f.pass(eraseMargin)
		f.forget(other, "2")
		f.pass(30 * time.Second)
		promote := f.replicate()
		f.deliver(other, aggregator.DefaultEvent, "2")
		f.promoteUnnoticedBy(other, promote)
	})
}

func TestAUserErasedDuringALongOutageLeavesAtItsEnd(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	inFleet(t, 2, func(f *liveFleet) {
		watcher, other := f.processes[0], f.processes[1]
		c := f.follow(watcher, aggregator.DefaultEvent)
		f.deliver(other, aggregator.DefaultEvent, "1", "2")
		heal := f.cutOff(watcher)
		f.pass(eraseMargin)
		f.forget(other, "2")
		f.pass(150 * time.Second)
		heal()
		f.pass(twoFlushes)
		if c.users["2"] || !c.users["1"] {
			f.t.Errorf("users = %v, want the expired user 1 held, and the erased user 2 gone", c.users)
		}
	})
}

func TestUsersLeaveThoughOneFaultFollowsAnother(t *testing.T) {
	t.Parallel()
	inFleet(t, 1, func(f *liveFleet) {
		p := f.processes[0]
		c := f.follow(p, aggregator.DefaultEvent)
		f.deliver(p, aggregator.DefaultEvent, "1")
		f.pass(110 * time.Second)
		for range 9 { // Redis answers for 36 seconds in all
			heal := f.cutOff(p)
			f.pass(time.Second)
			heal()
			f.pass(4 * time.Second)
		}
		if c.users["1"] {
			f.t.Error("a user is still online, long after their last minute has left the window")
		}
	})
}

func TestACheckIsExactWhileItsViewHoldsUsers(t *testing.T) {
	t.Parallel()
	inFleet(t, 1, func(f *liveFleet) {
		p := f.processes[0]
		c := f.follow(p, aggregator.DefaultEvent)
		f.deliver(p, aggregator.DefaultEvent, "1", "ann")
		f.pass(time.Minute)
		f.deliver(p, aggregator.DefaultEvent, "2")
		heal := f.cutOff(p)
		f.passUntil(0)
		heal()
		f.pass(twoFlushes)
		if !c.users["1"] {
			f.t.Fatal("the view does not hold the user who has expired")
		}
		p.MarkAll(aggregator.DefaultEvent, "ann", "3")
		presence := testkit.Get(p.CheckCached(ctx, aggregator.Last(liveWindow), []string{"1", "2", "3", "ann", "bob"}, 5*time.Second))(f.t)
		wantEqual(f.t, presence.Active, map[string]bool{"1": false, "2": true, "3": true, "ann": true, "bob": false})
	})
}
