package aggregator_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnotherZonesDayIsRefusedOnceItsHoursHaveExpired(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		_, withClock := clockAt(t, "2026-02-22T12:00:00Z")
		agg := rig.Start(t, s.Client(), withClock)
		from, to := at(t, "2026-02-01T00:00:00-08:00"), at(t, "2026-02-02T00:00:00-08:00")
		for id, when := range map[string]time.Time{"before": from.Add(-time.Hour), "inside": from.Add(time.Hour), "after": to.Add(time.Hour)} {
			testkit.Must(t, agg.MarkStringAt(id, when))
		}
		testkit.Must(t, agg.Flush(ctx))

		window := aggregator.Between(from, to)
		for name, ask := range map[string]func(aggregator.Window) error{
			"count":  func(w aggregator.Window) error { return errorOf(agg.CountCached(ctx, w, time.Minute)) },
			"counts": func(w aggregator.Window) error { return errorOf(agg.CountEach(ctx, w, "*")) },
			"set":    func(w aggregator.Window) error { return errorOf(agg.Active(ctx, w)) },
			"list":   func(w aggregator.Window) error { return errorOf(agg.List(ctx, w, aggregator.Paging{})) },
			"at least": func(w aggregator.Window) error {
				return errorOf(agg.List(ctx, w.AtLeast(2, aggregator.Day), aggregator.Paging{}))
			},
			"check": func(w aggregator.Window) error { return errorOf(agg.IsActive(ctx, w, "before")) },
			"segment": func(w aggregator.Window) error {
				segment := aggregator.Segment{All: []aggregator.Term{{Window: allKept}}, None: []aggregator.Term{{Window: w}}}
				return errorOf(agg.Segment(ctx, segment, aggregator.Paging{}))
			},
			"watcher": func(w aggregator.Window) error {
				watcher := agg.Watch(w, time.Hour)
				defer watcher.Stop()
				<-watcher.Ready()
				return errorOf(watcher.Count())
			},
		} {
			t.Run(name, func(t *testing.T) {
				testkit.Must(t, ask(window.Widen())) // first, so that its answer is there to be reused wrongly
				testkit.WantError(t, ask(window), aggregator.ErrBadWindow, "widen=true",
					"from=2026-02-01T00:00:00Z to=2026-02-02T00:00:00Z", "from=2026-02-01T00:00:00Z to=2026-02-03T00:00:00Z")
			})
		}
		rig.WantUsers(t, agg, window.Widen(), "before", "inside", "after")
		rig.WantUsers(t, agg, aggregator.Between(from, time.Time{}), "before", "inside", "after")
		testkit.Must(t, errorOf(agg.LastSeen(ctx, window, []string{"inside"})))
		wantPoints(t, agg, window, aggregator.Day, "02-01T00:00Z 24 2 false", "02-02T00:00Z 24 1 false")
	})
}

func TestAListGoesOnAfterItsWindowWouldBeRefused(t *testing.T) {
	t.Parallel()
	clock, withClock := clockAt(t, "2026-03-20T12:00:00Z")
	agg := rig.Start(t, redistest.Mini(t).Client(), withClock)
	agg.MarkAll(aggregator.DefaultEvent, "1", "2")
	testkit.Must(t, agg.MarkAt(3, clock.Now().Add(-time.Minute)))
	window := aggregator.Between(clock.Now(), clock.Now().Add(time.Minute))
	clock.Advance(2 * time.Hour)
	first := testkit.Get(agg.List(ctx, window, aggregator.Paging{Limit: 1}))(t)

	clock.Advance(2 * time.Minute)
	testkit.WantError(t, errorOf(agg.List(ctx, window, aggregator.Paging{})), aggregator.ErrBadWindow)
	second := testkit.Get(agg.List(ctx, window, aggregator.Paging{Cursor: first.NextCursor}))(t)
	if ids := fmt.Sprint(first.IDs, second.IDs); ids != "[1] [2]" {
		t.Errorf("the pages are %s", ids)
	}
}

func TestAWindowIsNotRefusedByARetentionThatAnotherProcessHasRaised(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		clock, withClock := clockAt(t, "2026-03-20T12:00:00Z")
		changer, asker := rig.Start(t, s.Client(), withClock), rig.Start(t, s.Client(), withClock)
		testkit.Must(t, changer.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"ann"}}))
		window := aggregator.Between(clock.Now(), clock.Now().Add(time.Minute))
		rig.WantUsers(t, asker, window, "ann")

		testkit.Get(changer.SetKeep(ctx, aggregator.Keep{Minutes: 4 * time.Hour}, false))(t)
		clock.Advance(3 * time.Hour)
		rig.WantUsers(t, asker, window, "ann")
	})
}

func TestWidenLeavesTheDefaultWindowAlone(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-20T12:00:00Z", "UTC", "2026-03-20T11:58:00Z", "online", "2026-03-20T11:50:00Z", "gone")
	rig.WantUsers(t, agg, aggregator.Window{}.Widen(), "online")
}

func TestASegmentsTermNeedsAWindow(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-11T12:00:00Z", "UTC", "2026-03-10T10:00:00Z", "ann", "2026-03-10T10:00:00Z", "bob")
	testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: "staff", At: at(t, "2026-01-05T10:00:00Z"), IDs: []string{"bob"}}))
	yesterday := aggregator.Term{Window: aggregator.Period("yesterday")}
	for _, window := range []aggregator.Window{{}, aggregator.Window{}.Widen(), aggregator.Window{}.AtLeast(2, aggregator.Day)} {
		staff := aggregator.Term{Event: "staff", Window: window}
		for _, segment := range []aggregator.Segment{
			{All: []aggregator.Term{yesterday, staff}},
			{Any: []aggregator.Term{yesterday, staff}},
			{All: []aggregator.Term{yesterday}, None: []aggregator.Term{staff}},
		} {
			testkit.WantError(t, errorOf(agg.Segment(ctx, segment, aggregator.Paging{})), aggregator.ErrBadWindow, `"staff"`, "period=all")
		}
	}
	// Five minutes never hold two days' marks, so the list would be empty.
	testkit.WantError(t, errorOf(agg.List(ctx, aggregator.Window{}.AtLeast(2, aggregator.Day), aggregator.Paging{})), aggregator.ErrBadWindow)

	customers := aggregator.Segment{All: []aggregator.Term{yesterday}, None: []aggregator.Term{{Event: "staff", Window: allKept}}}
	if page := testkit.Get(agg.Segment(ctx, customers, aggregator.Paging{}))(t); fmt.Sprint(page.IDs) != "[ann]" {
		t.Errorf("without the staff: %q", page.IDs)
	}
}
