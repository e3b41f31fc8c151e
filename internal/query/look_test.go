package query

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// lookCounter is a flusher at which every look ends, before it comes to Redis.
type lookCounter struct{ looks atomic.Int64 }

func (c *lookCounter) CatchUp(context.Context) error {
	c.looks.Add(1)
	return errors.New("no Redis")
}

func (*lookCounter) EraseNotice() string { return "" }

func TestTheBackgroundLooksTwiceWithinAnAgeUntilNobodyAsks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counter := &lookCounter{}
		e := &Engine{flusher: counter, now: time.Now}
		defer e.Close()
		wantLooks := func(within time.Duration, want int64) {
			t.Helper()
			time.Sleep(within)
			synctest.Wait()
			if looks := counter.looks.Swap(0); looks != want {
				t.Errorf("%d looks in %v, want %d", looks, within, want)
			}
		}

		e.noteAsked(shortestAge - 1)
		e.noteAsked(time.Hour)
		wantLooks(4*longestPeriod, 4)
		e.noteAsked(2 * time.Second)
		wantLooks(longestPeriod+20*time.Second, 21)
		wantLooks(time.Hour, 40)
		wantLooks(time.Hour, 0)

		e.noteAsked(time.Second)
		wantLooks(time.Second, 2)
		for _, looks := range []int64{100, 20 + 1 + 7, 10} { // until a minute after the last caller with the short age
			for range 10 {
				e.noteAsked(time.Hour)
				time.Sleep(longestPeriod - time.Millisecond)
				synctest.Wait()
				time.Sleep(time.Millisecond)
			}
			wantLooks(0, looks)
		}
		e.Close()
		e.noteAsked(time.Millisecond)
		wantLooks(time.Hour, 0)
	})
}
