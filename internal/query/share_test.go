package query

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall/rollcall/internal/fault"
)

func TestCallersShareTheNextRunAndNeverOneThatHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sharer[string, time.Time]
		var runs atomic.Int64
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				asked := time.Now()
				began, err := s.do(t.Context(), "key", func(context.Context) (time.Time, error) {
					defer time.Sleep(100 * time.Millisecond)
					runs.Add(1)
					return time.Now(), nil
				})
				if err != nil || began.Before(asked) {
					t.Errorf("asked at %v, answered by a run from %v: %v", asked, began, err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
		if runs.Load() != 2 || len(s.next) != 0 {
			t.Errorf("%d runs, %d keys left", runs.Load(), len(s.next))
		}
	})
}

func TestOneCallersCancellationSparesTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sharer[string, int]
		work := func(ctx context.Context) (int, error) {
			time.Sleep(100 * time.Millisecond)
			return 7, ctx.Err()
		}
		go func() { _, _ = s.do(t.Context(), "key", work) }()
		synctest.Wait()
		hasty, cancel := context.WithTimeout(t.Context(), 150*time.Millisecond)
		defer cancel()
		go func() {
			if _, err := s.do(hasty, "key", work); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the hasty caller got %v", err)
			}
		}()
		synctest.Wait()
		if value, err := s.do(t.Context(), "key", work); value != 7 || err != nil {
			t.Errorf("the patient caller got %d, %v", value, err)
		}
	})
}

func TestQueuedCallersDoNotSitThroughASecondTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sharer[string, int]
		hang := func(context.Context) (int, error) {
			time.Sleep(4 * time.Second)
			return 0, fault.ErrUnavailable
		}
		go func() { _, _ = s.do(t.Context(), "key", hang) }()
		synctest.Wait()
		began := time.Now()
		if _, err := s.do(t.Context(), "key", hang); !errors.Is(err, fault.ErrUnavailable) || time.Since(began) > 4*time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestAPanicIsAnErrorForThoseWhoShareTheRun(t *testing.T) {
	var s sharer[string, int]
	if _, err := s.do(t.Context(), "q", func(context.Context) (int, error) { panic("oops") }); err == nil || !strings.Contains(err.Error(), "oops") {
		t.Errorf("error = %v", err)
	}
	if value, err := s.do(t.Context(), "q", func(context.Context) (int, error) { return 7, nil }); value != 7 || err != nil {
		t.Errorf("the next run gave %d, %v", value, err)
	}
}
