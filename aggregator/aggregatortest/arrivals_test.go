package aggregatortest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/aggregator/aggregatortest"
	"github.com/rollcall/rollcall/internal/testkit"
)

// exampleT stands in for the *testing.T that an example does not have.
type exampleT struct {
	testing.TB
	cleanups []func()
}

func (*exampleT) Helper()                          {}
func (*exampleT) Context() context.Context         { return context.Background() }
func (*exampleT) Logf(format string, args ...any)  { fmt.Printf(format+"\n", args...) }
func (t *exampleT) Errorf(format string, a ...any) { t.Logf(format, a...) }
func (t *exampleT) Cleanup(cleanup func())         { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleT) end() {
	for _, cleanup := range slices.Backward(t.cleanups) {
		cleanup()
	}
}

func ExampleClock_AwaitConsumers() {
	t := &exampleT{} // in a test, its *testing.T
	defer t.end()
	agg, clock := aggregatortest.NewAt(t, time.Date(2026, time.March, 8, 12, 0, 0, 0, time.UTC))

	go func() { // the app's worker
		_ = agg.Arrivals(t.Context(), "curves", 30*time.Minute, func(_ context.Context, a aggregator.Arrival) error {
			fmt.Println(a.ID, "arrived at", a.At.Format(time.Kitchen))
			return nil
		})
	}()
	clock.AwaitConsumers(1)

	_ = agg.Mark(42)
	clock.Advance(10 * time.Minute) // the handler has run when this returns
	_ = agg.Mark(42)                // too soon to be an arrival
	clock.Advance(time.Hour)
	_ = agg.Mark(42)
	clock.Advance(0)
	// Output:
	// 42 arrived at 12:00PM
	// 42 arrived at 1:10PM
}

func TestAdvanceReturnsOnceEveryConsumerHasHandledItsArrivals(t *testing.T) {
	// So early in an hour and a day, a group that had paused would have to allow for a return in the rest of them.
	agg, clock := aggregatortest.NewAt(t, time.Date(2026, time.March, 8, 0, 5, 0, 0, time.UTC))
	var mu sync.Mutex
	handled := map[string][]string{}
	for _, group := range []string{"curves", "curves", "curves", "greetings"} {
		go func() {
			_ = agg.Arrivals(t.Context(), group, 0, func(_ context.Context, a aggregator.Arrival) error {
				mu.Lock()
				defer mu.Unlock()
				handled[group] = append(handled[group], a.ID)
				return nil
			})
		}()
	}
	clock.AwaitConsumers(4)

	ids := append(testkit.Numbers(0, 40), "ann")
	for _, step := range []time.Duration{time.Hour, 72 * time.Hour, 30 * 24 * time.Hour, 0} {
		testkit.Must(t, agg.MarkBatch(aggregator.Marks{IDs: ids}))
		clock.Advance(step)
		for _, group := range []string{"curves", "greetings"} {
			if len(handled[group]) != len(ids) || testkit.SameUsers(handled[group], ids) != nil {
				t.Errorf("by the end of Advance(%v), %s has handled %v", step, group, handled[group])
			}
		}
		clear(handled)
	}
}

func TestAFailedArrivalComesAgainWhenTheClockPassesItsLease(t *testing.T) {
	agg, clock := aggregatortest.New(t, aggregator.WithLogger(zap.NewNop()))
	calls := 0
	go func() {
		_ = agg.Arrivals(t.Context(), "curves", 0, func(context.Context, aggregator.Arrival) error {
			calls++
			if calls == 1 {
				return errors.New("the database is down")
			}
			return nil
		})
	}()
	clock.AwaitConsumers(1)
	testkit.Must(t, agg.Mark(42))
	for _, step := range []struct {
		by    time.Duration
		calls int
	}{{0, 1}, {59 * time.Second, 1}, {time.Second, 2}, {time.Hour, 2}} {
		clock.Advance(step.by)
		if calls != step.calls {
			t.Fatalf("after Advance(%v): %d calls, want %d", step.by, calls, step.calls)
		}
	}
}
