package aggregator_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestReclaimFreesTheNamesOfExpiredUsers(t *testing.T) {
	s := redistest.Mini(t)
	n := newTenancy(t, s)
	p := n.open(aggregator.WithMaxNames(30))
	must(t, p.MarkBatchSync(ctx, aggregator.Marks{IDs: names("user", 30)}))
	must(t, packerOf(p.rdb, n.prefix, n.clock.Now).Fold(ctx, bitpage.AllLanes))
	p.stop()
	n.clock.Advance(5 * day)
	s.Mini.FastForward(5 * day)
	p = n.open(aggregator.WithMaxNames(30))
	n.mark(p, "tenant:1", 0, "user1")

	for _, want := range []int{29, 0} {
		if removed := got(n.open().Reclaim(ctx))(t); removed != want {
			t.Errorf("%d names were reclaimed, want %d", removed, want)
		}
	}
	n.mark(p, "tenant:1", 0, "ann", "user1", "user2")
	n.wantModel(n.reader)
	if have := n.storedNames(); !slices.Equal(have, []string{"ann", "user1", "user2"}) {
		t.Errorf("the dictionary has %q", have)
	}
}

// withDormantName leaves ann in the dictionary and in the writer's cache, but in no page.
func withDormantName(t *testing.T, s *redistest.Server, opts ...aggregator.Option) (n *tenancy, writer *process) {
	n = newTenancy(t, s)
	writer = n.open(opts...)
	must(t, writer.MarkBatchSync(ctx, aggregator.Marks{Event: "tenant:1", IDs: []string{"ann"}}))
	must(t, packerOf(writer.rdb, n.prefix, n.clock.Now).Fold(ctx, bitpage.AllLanes))
	must(t, writer.rdb.Del(ctx, redisKeys(t, writer.rdb, n.prefix+":*:sheet:*")...).Err()) // as their TTLs would
	return n, writer
}

func (n *tenancy) ordinalOf(name string) string {
	return n.reader.rdb.HGet(ctx, n.prefix+":{"+bitpage.LaneOf(name).String()+"}:ordinals", name).Val()
}

func TestANameThatBecomesActiveDuringAReclaimKeepsItsHistoryAndItsIdentity(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for _, step := range []string{"begin", "mark", "stamp", "remove"} {
			t.Run("before "+step, func(t *testing.T) {
				n, writer := withDormantName(t, s, aggregator.WithMaxNames(1)) // a full dictionary must not turn her away
				reclaimer, ordinal := n.open(), n.ordinalOf("ann")
				reclaim := func() error { _, err := reclaimer.Reclaim(ctx); return err }
				if reclaimer.during(t, step, bitpage.LaneOf("ann"), reclaim, func() { n.mark(writer, "tenant:1", 0, "ann") }) != nil {
					must(t, reclaim()) // on a slow machine the held round trip times out
				}
				n.mark(n.open(), "tenant:1", time.Minute, "ann")
				if n.wantModel(n.reader); n.ordinalOf("ann") != ordinal {
					t.Errorf("her ordinal went from %q to %q", ordinal, n.ordinalOf("ann"))
				}
			})
		}
	})
}

func TestARestoreKeepsANameThatAReclaimTakesBeforeItsRowsAreWritten(t *testing.T) {
	s := redistest.Real(t)
	source, n := newTenancy(t, s), newTenancy(t, s)
	source.mark(source.open(), "tenant:1", 0, "ann")
	var backup bytes.Buffer
	must(t, source.reader.Backup(ctx, &backup))
	p := n.open()
	restore := func() error { _, err := p.Restore(ctx, bytes.NewReader(backup.Bytes())); return err }
	if p.during(t, "unfolded", bitpage.LaneOf("ann"), restore, func() {
		if removed := got(n.reader.Reclaim(ctx))(t); removed != 1 {
			t.Errorf("%d names were reclaimed, want hers", removed)
		}
	}) != nil {
		must(t, restore()) // on a slow machine the held round trip times out
	}
	n.model, n.windows, n.events = source.model, source.windows, source.events
	n.wantModel(n.reader)
}

func TestAReclaimDoesNotGoByTheMarksOfAnother(t *testing.T) {
	n, writer := withDormantName(t, redistest.Real(t))
	first, second, lane := n.open(), n.open(), bitpage.LaneOf("ann")
	reclaim := func(p *process) func() error { return func() error { _, err := p.Reclaim(ctx); return err } }
	// Both have found her unused. She becomes active, which unmarks her, and then the second marks her again.
	_ = first.during(t, "remove", lane, reclaim(first), func() {
		_ = second.during(t, "begin", lane, reclaim(second), func() {
			n.mark(writer, "tenant:1", 0, "ann")
			second.dieAt("stamp", lane)
		})
	})
	n.wantModel(n.reader)
}

func TestASetListsAPendingUserWhoseNameIsReclaimed(t *testing.T) {
	n, writer := withDormantName(t, redistest.Real(t))
	n.take(writer, "tenant:1", 0, "ann")
	set := got(got(writer.Event("tenant:1"))(t).Active(ctx, allKept))(t)
	if removed := got(n.open().Reclaim(ctx))(t); removed != 1 {
		t.Fatalf("%d names were reclaimed, want hers", removed)
	}
	if ids := got(idsOf(set))(t); !slices.Equal(ids, []string{"ann"}) {
		t.Errorf("the set lists %q", ids)
	}
	must(t, writer.Flush(ctx))
	n.wantModel(n.reader)
}

func TestAReclaimRemovesNobodyWhoMayBeInADamagedKey(t *testing.T) {
	n := newTenancy(t, redistest.Real(t))
	p := n.open()
	n.mark(p, "tenant:1", 2*day, "ann")
	sheet := n.spoilSheet()
	_, err := p.Reclaim(ctx)
	if wantError(t, err, aggregator.ErrUnavailable, sheet); n.ordinalOf("ann") == "" {
		t.Error("her name is gone")
	}
}

func TestSetsFromEitherSideOfAReclaimAreNotCombined(t *testing.T) {
	n, writer := withDormantName(t, redistest.Real(t))
	reclaimer, lane := n.open(), bitpage.LaneOf("ann")
	active := func() *aggregator.Set { return got(got(writer.Event("tenant:1"))(t).Active(ctx, allKept))(t) }
	var before *aggregator.Set
	_ = reclaimer.during(t, "remove", lane, func() error { _, err := reclaimer.Reclaim(ctx); return err }, func() {
		n.take(writer, "tenant:1", 0, "ann")
		before = active()
		reclaimer.dieAt("finish", lane)
	})
	must(t, writer.Flush(ctx))
	if both, err := before.Or(ctx, active()); err != nil {
		wantError(t, err, aggregator.ErrIncomparable)
	} else if both.Count() != 1 {
		t.Errorf("she counts %d times", both.Count())
	}
}
