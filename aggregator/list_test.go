package aggregator_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestPagesNeitherRepeatNorSkipWhileNamesAreFlushed(t *testing.T) {
	redistest.Slow(t)
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		for flushAfter := range 7 {
			agg := start(t, s.Client(), aggregator.WithPrefix(fmt.Sprint("p", flushAfter)))
			want := spaced(3, 700_000, 8)
			for i := range 24 {
				if want = append(want, fmt.Sprint("user ", i)); i == 11 {
					must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: want}))
				}
			}
			markAll(t, agg, want...)
			pages := 0
			ids := listAll(t, got(agg.Event(aggregator.DefaultEvent))(t), twoHours, 5, func() {
				if pages++; pages > flushAfter {
					must(t, agg.Flush(ctx))
				}
			})
			if !slices.Equal(ids[:8], want[:8]) || !slices.Equal(sorted(ids), sorted(want)) {
				t.Fatalf("with a flush after page %d: %q", flushAfter, ids)
			}
		}
	})
}

func TestACursorPinsItsEventAndEdgesUntilTheyExpire(t *testing.T) {
	s := redistest.Mini(t)
	manual, clock := clockAt(t, "2026-03-20T12:30:30Z")
	agg, other := start(t, s.Client(), clock), start(t, s.Client(), clock)
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "review", At: at(t, "2026-03-20T10:30:00Z"), IDs: []string{"1", "2"}}))
	first := got(got(agg.Event("review"))(t).List(ctx, twoHours, aggregator.Paging{Limit: 1}))(t)
	next := aggregator.Paging{Cursor: first.NextCursor}
	advance := func(d time.Duration) {
		manual.Advance(d)
		s.Mini.FastForward(d)
	}

	advance(10*time.Minute + 29*time.Second)
	second := got(other.List(ctx, aggregator.Window{}, next))(t)
	if !slices.Equal(second.IDs, []string{"2"}) || second.Count != 2 || !second.From.Equal(first.From) || !second.To.Equal(first.To) {
		t.Errorf("after %+v came %+v", first, second)
	}
	_, err := got(agg.Event("login"))(t).List(ctx, twoHours, next)
	wantError(t, err, aggregator.ErrBadRequest, "review", "login")

	advance(time.Second)
	_, err = other.List(ctx, aggregator.Window{}, next)
	wantError(t, err, aggregator.ErrBadWindow)
}

func TestBadPagingIsRefused(t *testing.T) {
	agg := start(t, redistest.Mini(t).Client())
	for paging, kind := range map[aggregator.Paging]error{
		{Limit: -1}:       aggregator.ErrBadRequest,
		{Limit: 100_001}:  aggregator.ErrLimitExceeded,
		{Cursor: "bogus"}: aggregator.ErrBadRequest,
	} {
		_, err := agg.List(ctx, twoHours, paging)
		wantError(t, err, kind)
	}
}
