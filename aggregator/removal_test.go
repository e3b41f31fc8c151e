package aggregator_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// removal is an operation, and what it does to the plain map.
type removal struct {
	name   string
	run    func(context.Context, *rig.Process) error
	effect func(*testkit.Model)
}

func erasing(event string, ids ...string) removal {
	return removal{
		fmt.Sprintf("erase %d from %q", len(ids), event),
		func(ctx context.Context, p *rig.Process) error {
			if event == "" {
				return p.ForgetMany(ctx, ids)
			}
			handle, _ := p.Event(event)
			return handle.Forget(ctx, ids...)
		},
		func(m *testkit.Model) { m.Erase(event, ids...) },
	}
}

func dropping(event string) removal {
	return removal{
		"drop " + event,
		func(ctx context.Context, p *rig.Process) error { return p.DropEvent(ctx, event) },
		func(m *testkit.Model) { m.Drop(event) },
	}
}

var (
	// A few users of a page are looked for inside Redis, and many in the page as a whole.
	fewIDs  = []string{"3", "6", "user1", "stranger"}
	manyIDs = slices.Concat(testkit.Spaced(0, 2, 700), testkit.Names("user", 0, 9), []string{"1000000", "1000000"})
)

func TestEachRemovalLeavesThePlainMap(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := forRemovals(t, s)
		fillEveryForm(t, ns)
		ns.WantModel(ns.Reader())
		p := ns.Start()
		for _, r := range []removal{erasing("tenant:1", fewIDs...), erasing("active", manyIDs...), dropping("tenant:1"), erasing("", manyIDs...)} {
			var done, total int64
			testkit.Must(t, r.run(aggregator.ReportProgress(ctx, func(d, of int64) { done, total = d, of }), p))
			if done == 0 || done != total {
				t.Errorf("%s: the last progress was %d of %d", r.name, done, total)
			}
			r.effect(ns.Model)
			ns.WantModel(ns.Reader())
		}
		wantEvents(t, ns.Reader(), "active", "tenant:10")
		if have := storedNames(t, ns); !slices.Equal(have, []string{"user10", "user11", "user9"}) {
			t.Errorf("the dictionary has %q", have)
		}
	})
}

func TestRemovalsKilledAtRandomPointsAndRunAgainEndInThePlainMap(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	reclaiming := removal{"reclaim", func(ctx context.Context, p *rig.Process) error { _, err := p.Reclaim(ctx); return err }, func(*testkit.Model) {}}
	for seed := range 2 {
		random, ns := rand.New(rand.NewPCG(uint64(seed), 14)), forRemovals(t, s)
		fillEveryForm(t, ns)
		ns.Deliver(ns.Start(), "tenant:1", 0, testkit.Names("visitor", 0, 20)...)
		for _, r := range []removal{erasing("tenant:10", manyIDs...), erasing("", fewIDs...), dropping("tenant:1"), reclaiming, erasing("", manyIDs...)} {
			// Each run gets further, as a rule, and the last one to the end.
			for most, ended := 8, false; !ended; most *= 2 {
				p, ran := ns.Start(), random.IntN(2) == 0
				trips := random.IntN(most)
				t.Logf("seed %d: %s is killed after %d round trips", seed, r.name, trips)
				p.Hook.CutAfter(trips, ran)
				ended = r.run(ctx, p) == nil
				p.Kill()
			}
			r.effect(ns.Model)
			ns.WantModel(ns.Reader())
		}
		wantEvents(t, ns.Reader(), "active", "tenant:10")
		if have := storedNames(t, ns); !slices.Equal(have, []string{"user10", "user11", "user9"}) {
			t.Errorf("seed %d: the dictionary has %q", seed, have)
		}
	}
}

func TestAnyProcessFinishesARemovalThatWasCutShort(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	for _, r := range []removal{erasing("tenant:1", "3", "6"), dropping("tenant:1")} {
		ns := forRemovals(t, s)
		fillEveryForm(t, ns)
		p := ns.Start()
		dieAt(t, p, "finish", 0)
		testkit.WantError(t, r.run(ctx, p), aggregator.ErrUnavailable)
		testkit.Must(t, ns.AdminOn(s.Client()).FinishErasing(ctx))
		r.effect(ns.Model)
		ns.Deliver(startCaughtUp(t, ns), "tenant:1", 0, "3")
		ns.WantModel(ns.Reader())
		if left := ns.Keys("*:erasing*"); len(left) > 0 {
			t.Errorf("%s has left %q", r.name, left)
		}
	}
}

func TestNoBufferReplayOrSpoolBringsBackADroppedEventOrAUserErasedFromOne(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	for _, r := range []removal{erasing("tenant:1", "7", "ann"), dropping("tenant:1")} {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			ns, dir := forRemovals(t, redistest.Real(t)), t.TempDir()
			pending, replaying, stopped := ns.Start(), ns.Start(), ns.Start(aggregator.WithSpool(dir))
			stopped.Hook.CutAll()
			for _, event := range []string{"tenant:1", "tenant:2"} {
				ns.Deliver(replaying, event, 0, "7", "ann", "8")
				ns.Deliver(pending, event, time.Minute, "7", "ann") // so that it has the ordinal and the registration cached
			}
			for _, event := range []string{"tenant:1", "tenant:2"} {
				ns.Mark(pending, event, 2*time.Minute, "7", "ann", "bob")
				ns.Mark(pending, event, day, "7", "ann") // for which it has to register
				ns.Mark(stopped, event, 3*time.Minute, "7", "ann", "9")
			}
			testkit.Must(t, stopped.Close(ctx))

			testkit.Must(t, r.run(ctx, ns.Start()))
			r.effect(ns.Model)
			if active := testkit.Get(pending.In("tenant:1").Check(ctx, allKept, []string{"7", "ann"}))(t).Active; active["7"] || active["ann"] {
				t.Errorf("the process that holds their marks still answers %v", active)
			}
			testkit.Must(t, pending.Flush(ctx))
			testkit.Must(t, ns.Start(aggregator.WithSpool(dir)).Flush(ctx))
			for _, receipt := range redistest.Keys(t, ns.Client, "*:receipt:*") {
				testkit.Must(t, ns.Client.Del(ctx, receipt).Err())
			}
			redistest.Eventually(t, time.Minute, func() error { return atLeast(replaying.Stats().Repairs, 1) })
			testkit.Must(t, replaying.Flush(ctx))

			ns.Tolerated = []string{"data_lost"} // the back-fill cannot be sent again
			ns.WantModel(ns.Reader())
			if strings.HasPrefix(r.name, "drop") {
				wantEvents(t, ns.Reader(), "active", "tenant:2")
			}
		})
	}
}

func TestADroppedEventLeavesNoKeyFreesItsPlaceAndStartsAnew(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := forRemovals(t, s)
		p := ns.Start(aggregator.WithMaxEvents(1))
		typo := p.In("tenant:typo")
		for _, age := range []time.Duration{0, day} {
			ns.Deliver(p, "tenant:typo", age, append(crowd, "ann")...)
		}
		for range 100 { // enough for a filter
			testkit.Must(t, typo.Mark(0))
		}
		ns.WantModel(ns.Reader())
		// Long ago, since the answers about the time of a refusal warn.
		refused := aggregator.Marks{Event: "tenant:1", At: ns.Clock.Now().Add(-2 * day), IDs: []string{"1"}}
		testkit.WantError(t, p.MarkBatch(refused), aggregator.ErrLimitExceeded)
		ns.Tolerated = []string{"refused"}

		testkit.Must(t, p.DropEvent(ctx, "tenant:typo"))
		ns.Model.Drop("tenant:typo")
		ns.WantModel(ns.Reader())
		wantEvents(t, ns.Reader(), "active") // and its memory of the registry has not put the event back
		if left := redistest.Keys(t, p.Client, "*typo*"); len(left) > 0 {
			t.Errorf("%q are left", left)
		}
		for _, selector := range []string{"tenant:typo", "tenant:*"} {
			if warnings := testkit.Get(ns.Reader().In(selector).Count(ctx, twoHours))(t).Warnings; len(warnings) != 1 || warnings[0].Code != "unknown_event" {
				t.Errorf("%s warns %v, want unknown_event", selector, warnings)
			}
		}
		ns.Deliver(p, "tenant:1", 0, "1")
		testkit.Must(t, p.DropEvent(ctx, "tenant:1"))
		testkit.Must(t, p.DropEvent(ctx, "tenant:never"))

		testkit.Must(t, typo.Mark(0)) // in the same minute, on the old handle
		testkit.Must(t, p.Flush(ctx))
		rig.WantUsers(t, ns.Reader().In("tenant:typo"), allKept, "0")
	})
}

func TestMarksDuringADropWaitAndThenStartTheEventAnew(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	dropper, writer := ns.Start(), ns.Start()
	ns.Deliver(writer, "tenant:1", 0, "1", "2")
	dieAt(t, dropper, "clear", 0)
	testkit.WantError(t, dropper.DropEvent(ctx, "tenant:1"), aggregator.ErrUnavailable)
	if warnings := testkit.Get(ns.Reader().In("tenant:*").Count(ctx, allKept))(t).Warnings; len(warnings) != 1 || warnings[0].Code != "dropping" {
		t.Errorf("an answer about the half-dropped event warns %v", warnings)
	}
	if found := testkit.Get(ns.Reader().Shortfalls(ctx))(t); len(found) == 0 || found[0].Code != "dropping" || found[0].Event != "tenant:1" {
		t.Errorf("shortfalls = %+v, want the drop first", found)
	}
	ns.Model.Drop("tenant:1")
	ns.Deliver(writer, "tenant:2", 0, "1") // by which it learns of the drop

	ns.Mark(writer, "tenant:1", 0, "2", "3")
	ns.Mark(writer, "tenant:2", 0, "4")
	testkit.WantError(t, writer.Flush(ctx), aggregator.ErrUnavailable, "being dropped", "tenant:1")
	rig.WantUsers(t, ns.Reader().In("tenant:2"), allKept, "1", "4")
	testkit.Must(t, ns.AdminOn(ns.Client).FinishErasing(ctx))
	testkit.Must(t, writer.Flush(ctx))
	ns.WantModel(ns.Reader())
}

func TestALateHelperRemovesNoMarkMadeAfterTheRemovalEnded(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	for _, test := range []struct {
		removal
		lateStep string
	}{
		{dropping("tenant:1"), "begin"}, {dropping("tenant:1"), "delete"}, {erasing("tenant:1", "3"), "clear"}, {erasing("", "3"), "clear"},
	} {
		ns := forRemovals(t, s)
		first, helper := ns.Start(), ns.Start()
		ns.Deliver(first, "tenant:1", 0, crowd...)
		dieAt(t, first, test.lateStep, 0)
		testkit.WantError(t, test.run(ctx, first), aggregator.ErrUnavailable)
		finish := func() error { return ns.AdminOn(helper.Client).FinishErasing(ctx) }
		_ = during(t, helper, test.lateStep, 0, finish, func() { // on a slow machine the held round trip times out
			testkit.Must(t, ns.AdminOn(s.Client()).FinishErasing(ctx))
			test.effect(ns.Model)
			ns.Deliver(startCaughtUp(t, ns), "tenant:1", 0, crowd...)
		})
		ns.WantModel(ns.Reader())
	}
}

func TestOtherErasesKeepNoAbandonedOneWaiting(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	first, second, helper := ns.Start(), ns.Start(), ns.Start()
	ns.Deliver(first, "tenant:1", 0, "1", "2", "3", "4")
	ns.Fold()
	dieAt(t, first, "clear", 0)
	testkit.WantError(t, first.Forget(ctx, "1"), aggregator.ErrUnavailable)
	testkit.Must(t, second.Forget(ctx, "2"))
	var attempts atomic.Int64
	helper.Hook.Set(func(commands []redis.Cmder, send func() error) error {
		if runsStep(commands, "clear", 0) && attempts.Add(1) < 100 { // another erase comes between each time
			if err := second.Forget(ctx, "3"); err != nil {
				t.Error(err)
			}
		}
		return send()
	})
	testkit.Must(t, ns.AdminOn(helper.Client).FinishErasing(ctx))
	if attempts.Load() > 10 {
		t.Errorf("it took %d attempts", attempts.Load())
	}
	ns.Model.Erase("", "1", "2", "3")
	testkit.Must(t, second.Forget(ctx, "3"))
	ns.Deliver(second, "tenant:1", 0, "1")
	ns.WantModel(ns.Reader())
}

func TestAnEraseThatWasCutShortInAnUnusedLaneHidesNoLaterMark(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	p := ns.Start()
	dieAt(t, p, "list", 1)
	testkit.WantError(t, p.Forget(ctx, "1000000"), aggregator.ErrUnavailable)
	ns.Deliver(startCaughtUp(t, ns), "tenant:1", 0, "1000000")
	ns.WantModel(ns.Reader())
}

func TestADamagedSheetEndsADropAndHoldsNothingBack(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	p := ns.Start()
	ns.Deliver(p, "tenant:1", 2*day, "1")
	sheet := spoilSheet(t, ns)
	ns.Deliver(p, "tenant:1", 2*day, "2") // which the fold has to park
	testkit.WantError(t, p.DropEvent(ctx, "tenant:1"), aggregator.ErrUnavailable, sheet, "drop it again")
	testkit.Must(t, p.DropEvent(ctx, "tenant:2"))
	ns.Deliver(startCaughtUp(t, ns), "tenant:1", 0, "3")

	testkit.Must(t, p.Client.Del(ctx, sheet).Err())
	testkit.Must(t, p.DropEvent(ctx, "tenant:1"))
	ns.Model.Drop("tenant:1")
	ns.Deliver(p, "tenant:1", 2*day, "4")
	ns.Tolerated = []string{"data_lost"}
	ns.WantModel(ns.Reader())
}

func TestErasesAtTheSameTimeShareAPass(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	rdb := redistest.Real(t).Client()
	hook := redistest.Intercept(rdb)
	redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
		agg := rig.Start(t, rdb, aggregator.WithKeep(modelKeep))
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Numbers(0, 21)}))
		var passes atomic.Int64
		gate := make(chan struct{})
		hook.Set(func(commands []redis.Cmder, send func() error) error {
			if runsStep(commands, "begin", 0) && passes.Add(1) <= 2 {
				<-gate
			}
			return send()
		})
		var group sync.WaitGroup
		impatient, giveUp := context.WithCancel(ctx)
		for i, id := range testkit.Numbers(0, 20) {
			group.Go(func() {
				if i == 1 { // who runs the second pass, for all the others too
					_ = agg.Forget(impatient, id)
				} else if err := agg.Forget(ctx, id); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		gate <- struct{}{}
		synctest.Wait()
		giveUp()
		synctest.Wait()
		close(gate)
		group.Wait()
		testkit.Must(t, agg.Forget(ctx, "1"))
		rig.WantUsers(t, agg, twoHours, "20")
		if passes.Load() != 4 {
			t.Errorf("%d passes, want the first, the one that was given up, one for the other 18, and the last", passes.Load())
		}
	})
}

func TestALongListIsErasedInSeveralPassesAndReachesOtherBuffers(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	ns := forRemovals(t, redistest.Real(t))
	p, pending := ns.Start(), ns.Start()
	ids := slices.Concat(testkit.Numbers(0, 11_000), testkit.Names("user", 0, 1500))
	ns.Deliver(p, "tenant:1", 0, append(ids, "11000", "ann")...)
	ns.Mark(pending, "tenant:1", 0, ids...)
	testkit.Must(t, p.ForgetMany(ctx, ids))
	testkit.Must(t, pending.Flush(ctx))
	rig.WantUsers(t, ns.Reader().In("tenant:1"), allKept, "11000", "ann")
}

func TestRemovalsRefuseWhatTheyCannotDo(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	agg := rig.Start(t, s.Client())
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "x", IDs: []string{"1", "2", "ann"}}))
	testkit.WantError(t, agg.ForgetMany(ctx, []string{"1", ""}), aggregator.ErrBadID)
	testkit.WantError(t, agg.In("x*").Forget(ctx, "1"), aggregator.ErrBadRequest)
	for _, name := range []string{"", "x*", aggregator.DefaultEvent} {
		testkit.WantError(t, agg.DropEvent(ctx, name), aggregator.ErrBadRequest)
	}
	testkit.Must(t, agg.ForgetMany(ctx, nil))
	rig.WantUsers(t, agg.In("x"), twoHours, "1", "2", "ann")
}

func TestUsersLeaveLiveViewsAtOnceWhenErasedFromTheEventOrWhenItIsDropped(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, selector := range []string{"tenant:1", "tenant:*"} {
		inFleet(t, 2, func(f *liveFleet) {
			c, other := f.follow(f.processes[0], selector), f.processes[1]
			f.deliver(other, "tenant:1", "1", "ann", "bob")
			f.pass(eraseMargin)
			f.model.Drop("tenant:1")
			testkit.Must(f.t, erasing("tenant:1", "1", "ann").run(ctx, other))
			f.pass(twoFlushes)
			if !slices.Equal(keysOf(c.users), []string{"bob"}) {
				f.t.Fatalf("%s has %v after the erase", selector, c.users)
			}
			testkit.Must(f.t, other.DropEvent(ctx, "tenant:1"))
			f.pass(twoFlushes)
			if len(c.users) > 0 {
				f.t.Fatalf("%s has %v after the drop", selector, c.users)
			}
		})
	}
}

func TestRemovalsReachEveryShardOfACluster(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	agg := rig.Start(t, redistest.Cluster(t).Client(), aggregator.WithKeep(modelKeep))
	ids := slices.Concat(crowd, testkit.Spaced(bitpage.Bits, bitpage.Bits, bitpage.SmallLanes), testkit.Names("user", 0, 40))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: append(testkit.Names("visitor", 0, 40), ids...)}, aggregator.Marks{Event: "b", IDs: ids}))
	b := agg.In("b")
	testkit.Must(t, agg.DropEvent(ctx, "a"))
	testkit.Must(t, b.Forget(ctx, ids[1:len(ids)-20]...))
	testkit.Must(t, agg.ForgetMany(ctx, ids[len(ids)-19:]))
	if removed := testkit.Get(agg.Reclaim(ctx))(t); removed != 60 {
		t.Errorf("%d names were reclaimed, want 40 visitors and 20 users", removed)
	}
	rig.WantUsers(t, agg.In("*"), allKept, "0", "user20")
}
