package aggregator_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestASegmentIsListedPageByPage(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-11T12:00:00Z", "UTC")
	lastWeek := at(t, "2026-03-03T10:00:00Z")
	testkit.Must(t, agg.MarkBatch(
		aggregator.Marks{At: lastWeek, IDs: []string{"1", "2", "3", "5000000", "ann", "bob", "cy"}},
		aggregator.Marks{At: lastWeek, Event: "review", IDs: []string{"1", "2", "9", "ann", "bob"}},
		aggregator.Marks{At: lastWeek, Event: "quiz", IDs: []string{"5000000"}},
		aggregator.Marks{IDs: []string{"2", "bob"}}))
	week := aggregator.Period("2026-W10")
	lapsed := aggregator.Segment{
		All:  []aggregator.Term{{Window: week}},
		Any:  []aggregator.Term{{Event: "review", Window: week}, {Event: "quiz", Window: week}},
		None: []aggregator.Term{{Window: aggregator.Period("2026-W11")}},
	}
	beforeAndAfterFlush(t, agg, func() {
		first := testkit.Get(agg.Segment(ctx, lapsed, aggregator.Paging{Limit: 2}))(t)
		second := testkit.Get(agg.Segment(ctx, aggregator.Segment{}, aggregator.Paging{Cursor: first.NextCursor}))(t)
		if ids := slices.Concat(first.IDs, second.IDs); !slices.Equal(ids, []string{"1", "5000000", "ann"}) || second.Count != 3 || second.NextCursor != "" {
			t.Errorf("pages %+v and %+v", first, second)
		}
	})
	_, err := agg.Segment(ctx, aggregator.Segment{None: lapsed.None}, aggregator.Paging{})
	testkit.WantError(t, err, aggregator.ErrBadRequest, "none")
	_, err = agg.Segment(ctx, aggregator.Segment{All: make([]aggregator.Term, 65)}, aggregator.Paging{})
	testkit.WantError(t, err, aggregator.ErrLimitExceeded, "64")
}

func TestSetsCombineAcrossAFlushThatGaveNamesOrdinals(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := rig.Start(t, s.Client())
		review := agg.In("review")
		agg.MarkAll(aggregator.DefaultEvent, "1", "2", "ann", "bob")
		before := testkit.Get(agg.Active(ctx, twoHours))(t)
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"2", "3", "bob", "cy"}}))
		testkit.Must(t, review.MarkString("dee"))
		after := testkit.Get(review.Active(ctx, twoHours))(t)

		either := testkit.Get(before.Or(ctx, after))(t)
		for _, test := range []struct {
			combine func(context.Context, *aggregator.Set) (*aggregator.Set, error)
			with    *aggregator.Set
			want    []string
		}{
			{before.And, after, []string{"2", "bob"}},
			{before.Or, after, []string{"1", "2", "3", "ann", "bob", "cy", "dee"}},
			{before.AndNot, after, []string{"1", "ann"}},
			{after.AndNot, before, []string{"3", "cy", "dee"}},
			{either.AndNot, after, []string{"1", "ann"}},
			{testkit.Get(before.AndNot(ctx, before))(t).Or, after, []string{"2", "3", "bob", "cy", "dee"}},
		} {
			set := testkit.Get(test.combine(ctx, test.with))(t)
			if ids := sorted(testkit.Get(rig.IDs(set))(t)); !slices.Equal(ids, test.want) || set.Count() != len(ids) {
				t.Errorf("got %d users %v, want %v", set.Count(), ids, test.want)
			}
		}
	})
}

func TestSetsThatCannotBeComparedAreRefused(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	agg := rig.Start(t, s.Client())
	read := func(agg *rig.Process, ids ...string) *aggregator.Set {
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}))
		return testkit.Get(agg.Active(ctx, twoHours))(t)
	}
	old := read(agg, "ann")
	_, err := old.And(ctx, read(rig.Start(t, s.Client(), aggregator.WithPrefix("other")), "ann"))
	testkit.WantError(t, err, aggregator.ErrIncomparable, "different aggregators")
	_, err = old.And(ctx, nil)
	testkit.WantError(t, err, aggregator.ErrIncomparable)

	testkit.Must(t, agg.Forget(ctx, "ann"))
	_, err = old.Or(ctx, read(agg, "ann"))
	testkit.WantError(t, err, aggregator.ErrIncomparable, "erased")

	old = read(agg, "ann")
	testkit.Must(t, s.Client().FlushAll(ctx).Err())
	read(rig.Start(t, s.Client()), testkit.Numbers(1<<40, 100)...) // others get the lost ordinals
	_, err = rig.IDs(old)
	testkit.WantError(t, err, aggregator.ErrIncomparable, "dictionary")
}
