package aggregator_test

import (
	"context"
	"slices"
	"testing"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestASegmentIsListedPageByPage(t *testing.T) {
	agg := seeded(t, "2026-03-11T12:00:00Z", "UTC")
	lastWeek := at(t, "2026-03-03T10:00:00Z")
	must(t, agg.MarkBatch(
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
		first := got(agg.Segment(ctx, lapsed, aggregator.Paging{Limit: 2}))(t)
		second := got(agg.Segment(ctx, aggregator.Segment{}, aggregator.Paging{Cursor: first.NextCursor}))(t)
		if ids := slices.Concat(first.IDs, second.IDs); !slices.Equal(ids, []string{"1", "5000000", "ann"}) || second.Count != 3 || second.NextCursor != "" {
			t.Errorf("pages %+v and %+v", first, second)
		}
	})
	_, err := agg.Segment(ctx, aggregator.Segment{None: lapsed.None}, aggregator.Paging{})
	wantError(t, err, aggregator.ErrBadRequest, "none")
	_, err = agg.Segment(ctx, aggregator.Segment{All: make([]aggregator.Term, 65)}, aggregator.Paging{})
	wantError(t, err, aggregator.ErrLimitExceeded, "64")
}

func TestSetsCombineAcrossAFlushThatGaveNamesOrdinals(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client())
		review := got(agg.Event("review"))(t)
		markAll(t, agg, "1", "2", "ann", "bob")
		before := got(agg.Active(ctx, twoHours))(t)
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", IDs: []string{"2", "3", "bob", "cy"}}))
		must(t, review.MarkString("dee"))
		after := got(review.Active(ctx, twoHours))(t)

		either := got(before.Or(ctx, after))(t)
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
			{got(before.AndNot(ctx, before))(t).Or, after, []string{"2", "3", "bob", "cy", "dee"}},
		} {
			set := got(test.combine(ctx, test.with))(t)
			if ids := sorted(got(idsOf(set))(t)); !slices.Equal(ids, test.want) || set.Count() != len(ids) {
				t.Errorf("got %d users %v, want %v", set.Count(), ids, test.want)
			}
		}
	})
}

func TestSetsThatCannotBeComparedAreRefused(t *testing.T) {
	s := redistest.Real(t)
	agg := start(t, s.Client())
	read := func(agg *aggregator.Aggregator, ids ...string) *aggregator.Set {
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}))
		return got(agg.Active(ctx, twoHours))(t)
	}
	old := read(agg, "ann")
	_, err := old.And(ctx, read(start(t, s.Client(), aggregator.WithPrefix("other")), "ann"))
	wantError(t, err, aggregator.ErrIncomparable, "different aggregators")
	_, err = old.And(ctx, nil)
	wantError(t, err, aggregator.ErrIncomparable)

	must(t, agg.Forget(ctx, "ann"))
	_, err = old.Or(ctx, read(agg, "ann"))
	wantError(t, err, aggregator.ErrIncomparable, "erased")

	old = read(agg, "ann")
	must(t, s.Client().FlushAll(ctx).Err())
	read(start(t, s.Client()), spaced(1<<40, 1, 100)...) // others get the lost ordinals
	_, err = idsOf(old)
	wantError(t, err, aggregator.ErrIncomparable, "dictionary")
}
