package aggregator_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
)

func TestAnIntegerAndItsTextAreOneUserAndRepeatsAreFree(t *testing.T) {
	type accountID uint64
	ids := []any{
		int8(-1), uint64(math.MaxUint64), 1, int64(math.MinInt64), accountID(1 << 63), int64(math.MaxInt64),
		int32(1 << 28), -(1 << 28), uint32(math.MaxUint32), "0268435456", "+268435456", "-0", "18446744073709551616",
	}
	for _, textFirst := range []bool{false, true} {
		_, clock := clockAt(t, "2026-03-20T10:00:00Z")
		agg := start(t, redistest.Real(t).Client(), clock, aggregator.WithFlushInterval(time.Hour))
		var want, got []string
		for _, id := range ids {
			text := fmt.Sprint(id)
			first, repeat := id, any(text)
			if want = append(want, text); textFirst {
				first, repeat = repeat, first
			}
			must(t, agg.MarkValue(first))
			must(t, agg.Flush(ctx))
			allocs := testing.AllocsPerRun(1000, func() { must(t, agg.MarkValue(repeat)) })
			if pending := agg.Stats().PendingMarks; allocs > 0 || pending > 0 {
				t.Errorf("%T %s after %T: %v allocations and %d new marks", repeat, text, first, allocs, pending)
			}
		}
		set, err := agg.Active(ctx, aggregator.Last(time.Minute))
		must(t, err)
		for id, err := range set.IDs(ctx) {
			must(t, err)
			got = append(got, id)
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("users = %q, want %q", got, want)
		}
	}
}
