package aggregator_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestAnIntegerAndItsTextAreOneUserAndRepeatsAreFree(t *testing.T) {
	type accountID uint64
	ids := []any{
		int8(-1), uint64(math.MaxUint64), 1, int64(math.MinInt64), accountID(1 << 63), int64(math.MaxInt64),
		int32(1 << 28), -(1 << 28), uint32(math.MaxUint32), "0268435456", "+268435456", "-0", "18446744073709551616",
	}
	for _, textFirst := range []bool{false, true} {
		_, clock := clockAt(t, "2026-03-20T10:00:00Z")
		agg := rig.Start(t, redistest.Real(t).Client(), clock, aggregator.WithFlushInterval(time.Hour))
		var want, got []string
		for _, id := range ids {
			text := fmt.Sprint(id)
			first, repeat := id, any(text)
			want = append(want, text)
			if textFirst {
				first, repeat = repeat, first
			}
			testkit.Must(t, agg.MarkValue(first))
			testkit.Must(t, agg.Flush(ctx))
			allocs := testing.AllocsPerRun(1000, func() { testkit.Must(t, agg.MarkValue(repeat)) })
			if pending := agg.Stats().PendingMarks; allocs > 0 || pending > 0 {
				t.Errorf("%T %s after %T: %v allocations and %d new marks", repeat, text, first, allocs, pending)
			}
		}
		set, err := agg.Active(ctx, aggregator.Last(time.Minute))
		testkit.Must(t, err)
		for id, err := range set.IDs(ctx) {
			testkit.Must(t, err)
			got = append(got, id)
		}
		slices.Sort(want)
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("users = %q, want %q", got, want)
		}
	}
}

func TestAPlaceholderIsNobodyUnlessItIsExact(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		manual, clock := clockAt(t, "2026-03-20T10:00:00Z")
		agg := rig.Start(t, s.Client(), clock)
		unused := agg.In("unused")
		ids := []string{"undefined", "ann", "00000000-0000-0000-0000-000000000000"}
		markInEveryWay := func() {
			before := agg.Stats().Refused.BadID
			testkit.Must(t, agg.MarkString("undefined"))
			testkit.Must(t, agg.MarkValue("undefined"))
			testkit.Must(t, agg.MarkStringAt("undefined", manual.Now()))
			testkit.Must(t, unused.MarkString("undefined"))
			testkit.Must(t, agg.MarkBatch(aggregator.Marks{IDs: ids}))
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: ids}))
			if refused := agg.Stats().Refused.BadID - before; refused != 8 {
				t.Errorf("%d marks were refused, want 8", refused)
			}
		}
		markInEveryWay()
		rig.WantUsers(t, agg, twoHours, "ann")
		if events := testkit.Get(agg.Events(ctx))(t); slices.Contains(events, "unused") || ids[0] != "undefined" {
			t.Errorf("events = %q, and the caller's IDs are %q", events, ids)
		}

		// In the same minute, neither kind of mark passes for a repeat of the other.
		testkit.Must(t, agg.MarkBatch(aggregator.Marks{IDs: []string{"undefined"}, Exact: true}))
		rig.WantUsers(t, agg, twoHours, "ann", "undefined")
		markInEveryWay()
		rig.WantUsers(t, agg, twoHours, "ann", "undefined")
	})
}

func TestRepeatsAndPlaceholdersAllocateNothing(t *testing.T) {
	_, clock := clockAt(t, "2026-03-20T10:00:00Z")
	agg := rig.Start(t, redistest.Mini(t).Client(), clock)
	for _, name := range []string{aggregator.DefaultEvent, "review"} {
		event := agg.In(name)
		for _, id := range []any{"null", 1234567, int64(1) << 60, "3f2504e0-4f89-41d3-9a0c-0305e82c3301", "ann", "00000000-0000-0000-0000-000000000000"} {
			mark := func() { testkit.Must(t, event.MarkValue(id)) }
			for range 100 { // a quiet event has no filter
				mark()
			}
			if allocations := testing.AllocsPerRun(1000, mark); allocations > 0 {
				t.Errorf("%v in %s: %v allocations", id, name, allocations)
			}
		}
	}
}
