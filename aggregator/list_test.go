package aggregator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestPagesNeitherRepeatNorSkipWhileNamesAreFlushed(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for flushAfter := range 7 {
			agg := rig.Start(t, s.Client(), aggregator.WithPrefix(fmt.Sprint("p", flushAfter)))
			want := testkit.Spaced(3, 700_000, 8)
			for i := range 24 {
				want = append(want, fmt.Sprint("user ", i))
				if i == 11 {
					testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
				}
			}
			agg.MarkAll(aggregator.DefaultEvent, want...)
			pages := 0
			ids := listAll(t, agg.In(aggregator.DefaultEvent), twoHours, 5, func() {
				pages++
				if pages > flushAfter {
					testkit.Must(t, agg.Flush(ctx))
				}
			})
			if !slices.Equal(ids[:8], want[:8]) || !slices.Equal(sorted(ids), sorted(want)) {
				t.Fatalf("with a flush after page %d: %q", flushAfter, ids)
			}
		}
	})
}

func TestACursorPinsItsEventAndEdgesUntilTheyExpire(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	manual, clock := clockAt(t, "2026-03-20T12:30:30Z")
	agg, other := rig.Start(t, s.Client(), clock), rig.Start(t, s.Client(), clock)
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", At: at(t, "2026-03-20T10:30:00Z"), IDs: []string{"1", "2"}}))
	first := testkit.Get(agg.In("review").List(ctx, twoHours, aggregator.Paging{Limit: 1}))(t)
	next := aggregator.Paging{Cursor: first.NextCursor}
	advance := func(d time.Duration) {
		manual.Advance(d)
		s.Mini.FastForward(d)
	}

	advance(10*time.Minute + 29*time.Second)
	second := testkit.Get(other.List(ctx, aggregator.Window{}, next))(t)
	if !slices.Equal(second.IDs, []string{"2"}) || second.Count != 2 || !second.From.Equal(first.From) || !second.To.Equal(first.To) {
		t.Errorf("after %+v came %+v", first, second)
	}
	_, err := agg.In("login").List(ctx, twoHours, next)
	testkit.WantError(t, err, aggregator.ErrBadRequest, "review", "login")

	advance(time.Second)
	_, err = other.List(ctx, aggregator.Window{}, next)
	testkit.WantError(t, err, aggregator.ErrBadWindow)
}

func TestBadPagingIsRefused(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	for paging, kind := range map[aggregator.Paging]error{
		{Limit: -1}:       aggregator.ErrBadRequest,
		{Limit: 100_001}:  aggregator.ErrLimitExceeded,
		{Cursor: "bogus"}: aggregator.ErrBadRequest,
	} {
		_, err := agg.List(ctx, twoHours, paging)
		testkit.WantError(t, err, kind)
	}
}
