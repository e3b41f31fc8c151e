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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// removal is an operation, and what it does to the plain map.
type removal struct {
	name   string
	run    func(context.Context, *process) error
	effect func(*tenancy)
}

func erasing(event string, ids ...string) removal {
	return removal{
		fmt.Sprintf("erase %d from %q", len(ids), event),
		func(ctx context.Context, p *process) error {
			if event == "" {
				return p.ForgetMany(ctx, ids)
			}
			handle, _ := p.Event(event)
			return handle.Forget(ctx, ids...)
		},
		func(n *tenancy) { n.remove(event, ids...) },
	}
}

func dropping(event string) removal {
	return removal{"drop " + event, func(ctx context.Context, p *process) error { return p.DropEvent(ctx, event) }, func(n *tenancy) { n.remove(event) }}
}

var (
	// A few users of a page are looked for inside Redis, and many in the page as a whole.
	fewIDs  = []string{"3", "6", "user1", "stranger"}
	manyIDs = slices.Concat(spaced(0, 2, 700), names("user", 9), []string{"1000000", "1000000"})
)

func TestEachRemovalLeavesThePlainMap(t *testing.T) {
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := newTenancy(t, s)
		n.fill()
		n.wantModel(n.reader)
		p := n.open()
		for _, r := range []removal{erasing("tenant:1", fewIDs...), erasing("active", manyIDs...), dropping("tenant:1"), erasing("", manyIDs...)} {
			var done, total int64
			must(t, r.run(aggregator.ReportProgress(ctx, func(d, of int64) { done, total = d, of }), p))
			if done == 0 || done != total {
				t.Errorf("%s: the last progress was %d of %d", r.name, done, total)
			}
			r.effect(n)
			n.wantModel(n.reader)
		}
		n.wantEvents(n.reader, "active", "tenant:10")
		if have := n.storedNames(); !slices.Equal(have, []string{"user10", "user11", "user9"}) {
			t.Errorf("the dictionary has %q", have)
		}
		wantTTLsOnBuckets(t, p.rdb)
	})
}

func TestRemovalsKilledAtRandomPointsAndRunAgainEndInThePlainMap(t *testing.T) {
	redistest.Slow(t)
	s := redistest.Real(t)
	reclaiming := removal{"reclaim", func(ctx context.Context, p *process) error { _, err := p.Reclaim(ctx); return err }, func(*tenancy) {}}
	for seed := range 2 {
		random, n := rand.New(rand.NewPCG(uint64(seed), 14)), newTenancy(t, s)
		n.fill()
		n.mark(n.open(), "tenant:1", 0, names("visitor", 20)...)
		for _, r := range []removal{erasing("tenant:10", manyIDs...), erasing("", fewIDs...), dropping("tenant:1"), reclaiming, erasing("", manyIDs...)} {
			// Each run gets further, as a rule, and the last one to the end.
			for most, ended := 8, false; !ended; most *= 2 {
				p, ran := n.open(), random.IntN(2) == 0
				var trips atomic.Int64
				trips.Store(int64(random.IntN(most)))
				t.Logf("seed %d: %s is killed after %d round trips", seed, r.name, trips.Load())
				p.hook.set(func(commands []redis.Cmder, send func() error) error {
					left := trips.Add(-1)
					if left >= 0 {
						return send()
					} else if left == -1 && ran {
						_ = send()
					}
					return cut(commands)
				})
				ended = r.run(ctx, p) == nil
				p.stop()
			}
			r.effect(n)
			n.wantModel(n.reader)
		}
		n.wantEvents(n.reader, "active", "tenant:10")
		if have := n.storedNames(); !slices.Equal(have, []string{"user10", "user11", "user9"}) {
			t.Errorf("seed %d: the dictionary has %q", seed, have)
		}
	}
}

func TestAnyProcessFinishesARemovalThatWasCutShort(t *testing.T) {
	s := redistest.Real(t)
	for _, r := range []removal{erasing("tenant:1", "3", "6"), dropping("tenant:1")} {
		n := newTenancy(t, s)
		n.fill()
		p := n.open()
		p.dieAt("finish", 0)
		wantError(t, r.run(ctx, p), aggregator.ErrUnavailable)
		must(t, packerOf(s.Client(), n.prefix, n.clock.Now).FinishErasing(ctx))
		r.effect(n)
		n.mark(n.openCaughtUp(), "tenant:1", 0, "3")
		n.wantModel(n.reader)
		if left := redisKeys(t, n.reader.rdb, n.prefix+":*:erasing*"); len(left) > 0 {
			t.Errorf("%s has left %q", r.name, left)
		}
	}
}

func TestNoBufferReplayOrSpoolBringsBackADroppedEventOrAUserErasedFromOne(t *testing.T) {
	redistest.Slow(t)
	for _, r := range []removal{erasing("tenant:1", "7", "ann"), dropping("tenant:1")} {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			n, dir := newTenancy(t, redistest.Real(t)), t.TempDir()
			pending, replaying, stopped := n.open(), n.open(), n.open(aggregator.WithSpool(dir))
			stopped.hook.set(func(commands []redis.Cmder, _ func() error) error { return cut(commands) })
			for _, event := range []string{"tenant:1", "tenant:2"} {
				n.mark(replaying, event, 0, "7", "ann", "8")
				n.mark(pending, event, time.Minute, "7", "ann") // so that it has the ordinal and the registration cached
			}
			for _, event := range []string{"tenant:1", "tenant:2"} {
				n.take(pending, event, 2*time.Minute, "7", "ann", "bob")
				n.take(pending, event, day, "7", "ann") // for which it has to register
				n.take(stopped, event, 3*time.Minute, "7", "ann", "9")
			}
			must(t, stopped.Close(ctx))

			must(t, r.run(ctx, n.open()))
			r.effect(n)
			if active := got(got(pending.Event("tenant:1"))(t).Check(ctx, allKept, []string{"7", "ann"}))(t).Active; active["7"] || active["ann"] {
				t.Errorf("the process that holds their marks still answers %v", active)
			}
			must(t, pending.Flush(ctx))
			must(t, n.open(aggregator.WithSpool(dir)).Flush(ctx))
			for _, receipt := range redisKeys(t, n.reader.rdb, "*:receipt:*") {
				must(t, n.reader.rdb.Del(ctx, receipt).Err())
			}
			redistest.Eventually(t, time.Minute, func() error { return atLeast(replaying.Stats().Repairs, 1) })
			must(t, replaying.Flush(ctx))

			n.lossy = true // the back-fill cannot be sent again
			n.wantModel(n.reader)
			if strings.HasPrefix(r.name, "drop") {
				n.wantEvents(n.reader, "active", "tenant:2")
			}
		})
	}
}

func TestADroppedEventLeavesNoKeyFreesItsPlaceAndStartsAnew(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		n := newTenancy(t, s)
		p := n.open(aggregator.WithMaxEvents(1))
		typo := got(p.Event("tenant:typo"))(t)
		for _, age := range []time.Duration{0, day} {
			n.mark(p, "tenant:typo", age, append(crowd, "ann")...)
		}
		for range 100 { // enough for a filter
			must(t, typo.Mark(0))
		}
		n.wantModel(n.reader)
		// Long ago, since answers warn for the time of a refusal.
		refused := aggregator.Marks{Event: "tenant:1", At: n.clock.Now().Add(-2 * day), IDs: []string{"1"}}
		wantError(t, p.MarkBatch(refused), aggregator.ErrLimitExceeded)

		must(t, p.DropEvent(ctx, "tenant:typo"))
		n.remove("tenant:typo")
		n.wantModel(n.reader)
		n.wantEvents(n.reader, "active") // and its memory of the registry has not put the event back
		if left := redisKeys(t, p.rdb, "*typo*"); len(left) > 0 {
			t.Errorf("%q are left", left)
		}
		for _, selector := range []string{"tenant:typo", "tenant:*"} {
			if warnings := got(got(n.reader.Matching(selector))(t).Count(ctx, twoHours))(t).Warnings; len(warnings) != 1 || warnings[0].Code != "unknown_event" {
				t.Errorf("%s warns %v, want unknown_event", selector, warnings)
			}
		}
		n.mark(p, "tenant:1", 0, "1")
		must(t, p.DropEvent(ctx, "tenant:1"))
		must(t, p.DropEvent(ctx, "tenant:never"))

		must(t, typo.Mark(0)) // in the same minute, on the old handle
		must(t, p.Flush(ctx))
		wantUsers(t, got(n.reader.Event("tenant:typo"))(t), allKept, "0")
	})
}

func TestMarksDuringADropWaitAndThenStartTheEventAnew(t *testing.T) {
	n := newTenancy(t, redistest.Real(t))
	dropper, writer := n.open(), n.open()
	n.mark(writer, "tenant:1", 0, "1", "2")
	dropper.dieAt("clear", 0)
	wantError(t, dropper.DropEvent(ctx, "tenant:1"), aggregator.ErrUnavailable)
	if warnings := got(got(n.reader.Matching("tenant:*"))(t).Count(ctx, allKept))(t).Warnings; len(warnings) != 1 || warnings[0].Code != "dropping" {
		t.Errorf("an answer about the half-dropped event warns %v", warnings)
	}
	n.remove("tenant:1")
	n.mark(writer, "tenant:2", 0, "1") // by which it learns of the drop

	n.take(writer, "tenant:1", 0, "2", "3")
	n.take(writer, "tenant:2", 0, "4")
	wantError(t, writer.Flush(ctx), aggregator.ErrUnavailable, "being dropped", "tenant:1")
	wantUsers(t, got(n.reader.Event("tenant:2"))(t), allKept, "1", "4")
	must(t, packerOf(n.server.Client(), n.prefix, n.clock.Now).FinishErasing(ctx))
	must(t, writer.Flush(ctx))
	n.wantModel(n.reader)
}

func TestALateHelperRemovesNoMarkMadeAfterTheRemovalEnded(t *testing.T) {
	s := redistest.Real(t)
	for _, test := range []struct {
		removal
		lateStep string
	}{
		{dropping("tenant:1"), "begin"}, {dropping("tenant:1"), "delete"}, {erasing("tenant:1", "3"), "clear"}, {erasing("", "3"), "clear"},
	} {
		n := newTenancy(t, s)
		first, helper := n.open(), n.open()
		n.mark(first, "tenant:1", 0, crowd...)
		first.dieAt(test.lateStep, 0)
		wantError(t, test.run(ctx, first), aggregator.ErrUnavailable)
		finish := func() error { return packerOf(helper.rdb, n.prefix, n.clock.Now).FinishErasing(ctx) }
		_ = helper.during(t, test.lateStep, 0, finish, func() { // on a slow machine the held round trip times out
			must(t, packerOf(s.Client(), n.prefix, n.clock.Now).FinishErasing(ctx))
			test.effect(n)
			n.mark(n.openCaughtUp(), "tenant:1", 0, crowd...)
		})
		n.wantModel(n.reader)
	}
}

func TestOtherErasesKeepNoAbandonedOneWaiting(t *testing.T) {
	n := newTenancy(t, redistest.Real(t))
	first, second, helper := n.open(), n.open(), n.open()
	n.mark(first, "tenant:1", 0, "1", "2", "3", "4")
	must(t, packerOf(first.rdb, n.prefix, n.clock.Now).Fold(ctx, bitpage.AllLanes))
	first.dieAt("clear", 0)
	wantError(t, first.Forget(ctx, "1"), aggregator.ErrUnavailable)
	must(t, second.Forget(ctx, "2"))
	var attempts atomic.Int64
	helper.hook.set(func(commands []redis.Cmder, send func() error) error {
		if runsStep(commands, "clear", 0) && attempts.Add(1) < 100 { // another erase comes between each time
			if err := second.Forget(ctx, "3"); err != nil {
				t.Error(err)
			}
		}
		return send()
	})
	must(t, packerOf(helper.rdb, n.prefix, n.clock.Now).FinishErasing(ctx))
	if attempts.Load() > 10 {
		t.Errorf("it took %d attempts", attempts.Load())
	}
	n.remove("", "1", "2", "3")
	must(t, second.Forget(ctx, "3"))
	n.mark(second, "tenant:1", 0, "1")
	n.wantModel(n.reader)
}

func TestAnEraseThatWasCutShortInAnUnusedLaneHidesNoLaterMark(t *testing.T) {
	n := newTenancy(t, redistest.Real(t))
	p := n.open()
	p.dieAt("list", 1)
	wantError(t, p.Forget(ctx, "1000000"), aggregator.ErrUnavailable)
	n.mark(n.openCaughtUp(), "tenant:1", 0, "1000000")
	n.wantModel(n.reader)
}

func TestADamagedSheetEndsADropAndHoldsNothingBack(t *testing.T) {
	n := newTenancy(t, redistest.Real(t))
	p := n.open()
	n.mark(p, "tenant:1", 2*day, "1")
	sheet := n.spoilSheet()
	n.mark(p, "tenant:1", 2*day, "2") // which the fold has to park
	wantError(t, p.DropEvent(ctx, "tenant:1"), aggregator.ErrUnavailable, sheet, "drop it again")
	must(t, p.DropEvent(ctx, "tenant:2"))
	n.mark(n.openCaughtUp(), "tenant:1", 0, "3")

	must(t, p.rdb.Del(ctx, sheet).Err())
	must(t, p.DropEvent(ctx, "tenant:1"))
	n.remove("tenant:1")
	n.mark(p, "tenant:1", 2*day, "4")
	n.lossy = true
	n.wantModel(n.reader)
}

func TestErasesAtTheSameTimeShareAPass(t *testing.T) {
	rdb := redistest.Real(t).Client()
	hook := intercept(rdb)
	redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
		agg := start(t, rdb, aggregator.WithKeep(modelKeep))
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: spaced(0, 1, 21)}))
		var passes atomic.Int64
		gate := make(chan struct{})
		hook.set(func(commands []redis.Cmder, send func() error) error {
			if runsStep(commands, "begin", 0) && passes.Add(1) <= 2 {
				<-gate
			}
			return send()
		})
		var group sync.WaitGroup
		impatient, giveUp := context.WithCancel(ctx)
		for i, id := range spaced(0, 1, 20) {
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
		must(t, agg.Forget(ctx, "1"))
		if wantUsers(t, agg, twoHours, "20"); passes.Load() != 4 {
			t.Errorf("%d passes, want the first, the one that was given up, one for the other 18, and the last", passes.Load())
		}
	})
}

func TestALongListIsErasedInSeveralPassesAndReachesOtherBuffers(t *testing.T) {
	redistest.Slow(t)
	n := newTenancy(t, redistest.Real(t))
	p, pending := n.open(), n.open()
	ids := slices.Concat(spaced(0, 1, 11_000), names("user", 1500))
	n.mark(p, "tenant:1", 0, append(ids, "11000", "ann")...)
	n.take(pending, "tenant:1", 0, ids...)
	must(t, p.ForgetMany(ctx, ids))
	must(t, pending.Flush(ctx))
	wantUsers(t, got(n.reader.Event("tenant:1"))(t), allKept, "11000", "ann")
}

func TestRemovalsRefuseWhatTheyCannotDo(t *testing.T) {
	s := redistest.Mini(t)
	agg := start(t, s.Client())
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "x", IDs: []string{"1", "2", "ann"}}))
	wantError(t, agg.ForgetMany(ctx, []string{"1", ""}), aggregator.ErrBadID)
	wantError(t, got(agg.Matching("x*"))(t).Forget(ctx, "1"), aggregator.ErrBadRequest)
	for _, name := range []string{"", "x*", aggregator.DefaultEvent} {
		wantError(t, agg.DropEvent(ctx, name), aggregator.ErrBadRequest)
	}
	must(t, agg.ForgetMany(ctx, nil))
	wantUsers(t, got(agg.Event("x"))(t), twoHours, "1", "2", "ann")
}

func TestUsersLeaveLiveViewsAtOnceWhenErasedFromTheEventOrWhenItIsDropped(t *testing.T) {
	for _, selector := range []string{"tenant:1", "tenant:*"} {
		inFleet(t, 2, func(f *liveFleet) {
			c, other := f.follow(f.processes[0], selector), f.processes[1]
			f.deliver(other, "tenant:1", "1", "ann", "bob")
			f.pass(eraseMargin)
			f.model = model{}
			must(f.t, erasing("tenant:1", "1", "ann").run(ctx, other))
			if f.pass(twoFlushes); !slices.Equal(keysOf(c.users), []string{"bob"}) {
				f.t.Fatalf("%s has %v after the erase", selector, c.users)
			}
			must(f.t, other.DropEvent(ctx, "tenant:1"))
			if f.pass(twoFlushes); len(c.users) > 0 {
				f.t.Fatalf("%s has %v after the drop", selector, c.users)
			}
		})
	}
}

func TestRemovalsReachEveryShardOfACluster(t *testing.T) {
	redistest.Slow(t)
	agg := start(t, redistest.Cluster(t).Client(), aggregator.WithKeep(modelKeep))
	ids := slices.Concat(crowd, spaced(bitpage.Bits, bitpage.Bits, bitpage.SmallLanes), names("user", 40))
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: append(names("visitor", 40), ids...)}, aggregator.Marks{Event: "b", IDs: ids}))
	b := got(agg.Event("b"))(t)
	must(t, agg.DropEvent(ctx, "a"))
	must(t, b.Forget(ctx, ids[1:len(ids)-20]...))
	must(t, agg.ForgetMany(ctx, ids[len(ids)-19:]))
	if removed := got(agg.Reclaim(ctx))(t); removed != 60 {
		t.Errorf("%d names were reclaimed, want 40 visitors and 20 users", removed)
	}
	wantUsers(t, got(agg.Matching("*"))(t), allKept, "0", "user20")
}
