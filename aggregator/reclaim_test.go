package aggregator_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestReclaimFreesTheNamesOfExpiredUsers(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Mini(t)
	ns := forRemovals(t, s)
	p := ns.Start(aggregator.WithMaxNames(30))
	testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Names("user", 0, 30)}))
	ns.Fold()
	p.Kill()
	ns.Advance(5 * day)
	p = ns.Start(aggregator.WithMaxNames(30))
	ns.Deliver(p, "tenant:1", 0, "user1")

	for _, want := range []int{29, 0} {
		if removed := testkit.Get(ns.Start().Reclaim(ctx))(t); removed != want {
			t.Errorf("%d names were reclaimed, want %d", removed, want)
		}
	}
	ns.Deliver(p, "tenant:1", 0, "ann", "user1", "user2")
	ns.WantModel(ns.Reader())
	if have := storedNames(t, ns); !slices.Equal(have, []string{"ann", "user1", "user2"}) {
		t.Errorf("the dictionary has %q", have)
	}
}

// withDormantName leaves ann in the dictionary and in the writer's cache, but in no page.
func withDormantName(t *testing.T, s *redistest.Server, opts ...aggregator.Option) (ns *rig.Namespace, writer *rig.Process) {
	ns = forRemovals(t, s)
	writer = ns.Start(opts...)
	testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{Event: "tenant:1", IDs: []string{"ann"}}))
	ns.Fold()
	testkit.Must(t, writer.Client.Del(ctx, ns.Keys("*:sheet:*")...).Err()) // as their TTLs would
	return ns, writer
}

func ordinalOf(ns *rig.Namespace, name string) string {
	return ns.Client.HGet(ctx, ns.Prefix+":{"+bitpage.LaneOf(name).String()+"}:ordinals", name).Val()
}

func TestANameThatBecomesActiveDuringAReclaimKeepsItsHistoryAndItsIdentity(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for _, step := range []string{"begin", "list", "stopWriters", "remove"} {
			t.Run("before "+step, func(t *testing.T) {
				ns, writer := withDormantName(t, s, aggregator.WithMaxNames(1)) // a full dictionary must not turn her away
				reclaimer, ordinal := ns.Start(), ordinalOf(ns, "ann")
				reclaim := func() error { _, err := reclaimer.Reclaim(ctx); return err }
				if during(t, reclaimer, step, bitpage.LaneOf("ann"), reclaim, func() { ns.Deliver(writer, "tenant:1", 0, "ann") }) != nil {
					testkit.Must(t, reclaim()) // on a slow machine the held round trip times out
				}
				ns.Deliver(ns.Start(), "tenant:1", time.Minute, "ann")
				ns.WantModel(ns.Reader())
				if ordinalOf(ns, "ann") != ordinal {
					t.Errorf("her ordinal went from %q to %q", ordinal, ordinalOf(ns, "ann"))
				}
			})
		}
	})
}

func TestARestoreKeepsANameThatAReclaimTakesBeforeItsRowsAreWritten(t *testing.T) {
	t.Parallel()
	ns := forRemovals(t, redistest.Real(t))
	source := ns.Start(aggregator.WithPrefix("source"))
	ns.Deliver(source, "tenant:1", 0, "ann")
	var backup bytes.Buffer
	testkit.Must(t, source.Backup(ctx, &backup))

	p := ns.Start()
	restore := func() error { _, err := p.Restore(ctx, bytes.NewReader(backup.Bytes())); return err }
	if during(t, p, "unfolded", bitpage.LaneOf("ann"), restore, func() {
		if removed := testkit.Get(ns.Reader().Reclaim(ctx))(t); removed != 1 {
			t.Errorf("%d names were reclaimed, want hers", removed)
		}
	}) != nil {
		testkit.Must(t, restore()) // on a slow machine the held round trip times out
	}

	ns.WantModel(ns.Reader())
}

func TestAReclaimDoesNotGoByTheMarksOfAnother(t *testing.T) {
	t.Parallel()
	ns, writer := withDormantName(t, redistest.Real(t))
	first, second, lane := ns.Start(), ns.Start(), bitpage.LaneOf("ann")
	reclaim := func(p *rig.Process) func() error { return func() error { _, err := p.Reclaim(ctx); return err } }
	// Both have found her unused. She becomes active, which unmarks her, and then the second marks her again.
	_ = during(t, first, "remove", lane, reclaim(first), func() {
		_ = during(t, second, "begin", lane, reclaim(second), func() {
			ns.Deliver(writer, "tenant:1", 0, "ann")
			dieAt(t, second, "stopWriters", lane)
		})
	})
	ns.WantModel(ns.Reader())
}

func TestASetListsAPendingUserWhoseNameIsReclaimed(t *testing.T) {
	t.Parallel()
	ns, writer := withDormantName(t, redistest.Real(t))
	ns.Mark(writer, "tenant:1", 0, "ann")
	set := testkit.Get(writer.In("tenant:1").Active(ctx, allKept))(t)
	if removed := testkit.Get(ns.Start().Reclaim(ctx))(t); removed != 1 {
		t.Fatalf("%d names were reclaimed, want hers", removed)
	}
	if ids := testkit.Get(rig.IDs(set))(t); !slices.Equal(ids, []string{"ann"}) {
		t.Errorf("the set lists %q", ids)
	}
	testkit.Must(t, writer.Flush(ctx))
	ns.WantModel(ns.Reader())
}

func TestAReclaimRemovesNobodyWhoMayBeInADamagedKey(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	s.Breaks(redistest.SoundValues)
	ns := forRemovals(t, s)
	p := ns.Start()
	ns.Deliver(p, "tenant:1", 2*day, "ann")
	sheet := spoilSheet(t, ns)
	_, err := p.Reclaim(ctx)
	testkit.WantError(t, err, aggregator.ErrUnavailable, sheet)
	if ordinalOf(ns, "ann") == "" {
		t.Error("her name is gone")
	}
}

func TestSetsFromEitherSideOfAReclaimAreNotCombined(t *testing.T) {
	t.Parallel()
	ns, writer := withDormantName(t, redistest.Real(t))
	reclaimer, lane := ns.Start(), bitpage.LaneOf("ann")
	active := func() *aggregator.Set { return testkit.Get(writer.In("tenant:1").Active(ctx, allKept))(t) }
	var before *aggregator.Set
	_ = during(t, reclaimer, "remove", lane, func() error { _, err := reclaimer.Reclaim(ctx); return err }, func() {
		ns.Mark(writer, "tenant:1", 0, "ann")
		before = active()
		dieAt(t, reclaimer, "finish", lane)
	})
	testkit.Must(t, writer.Flush(ctx))
	if both, err := before.Or(ctx, active()); err != nil {
		testkit.WantError(t, err, aggregator.ErrIncomparable)
	} else if both.Count() != 1 {
		t.Errorf("she counts %d times", both.Count())
	}
}
