package flush

import (
	"errors"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/ident"
	"github.com/rollcall/rollcall/internal/store"
)

// erase does to the store what another process's erase does to Redis.
func (r *rig) erase(id string) {
	r.store.set(func() {
		for minute, users := range r.store.minutes {
			r.store.minutes[minute] = users.Without(ident.UsersOf(id))
		}
		r.store.unreported.Note(bitpage.LaneOf(id), store.EraseLogMember(id, ""), time.Now())
	})
}

func TestAnEraseReachesBufferedAndRecentMarksButNoLaterOne(t *testing.T) {
	run(t, time.Hour, 1<<20, func(t *testing.T, r *rig) {
		flush := func() {
			t.Helper()
			if err := r.Flush(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		r.mustMark(1)
		r.mustMark(2)
		flush()
		r.mustMark(3)
		r.mustMark(4)
		r.erase("1")
		r.erase("3")
		flush() // no time has passed, so only the refused write can tell of the erases
		r.wantStored(0, 2, 4)

		r.store.set(func() {
			r.store.lost = true
			clear(r.store.minutes)
		})
		r.pass(2 * time.Second)
		r.wantStored(0, 2, 4)

		r.mustMark(3)
		flush()
		r.wantStored(0, 2, 3, 4)
	})
}

// A sync passes over the lanes that the process has not written to, and a pending mark may be the first for its lane.
func TestErasesCountAsHeardOnlyUpToTheOldestPendingMark(t *testing.T) {
	run(t, time.Hour, 1<<20, func(t *testing.T, r *rig) {
		r.pass(5 * time.Second)
		marked := time.Now()
		r.mustMark(1)
		r.pass(10 * time.Second)
		if heard := r.HeardUntil(); !heard.Equal(marked) {
			t.Errorf("erases count as heard until %v, with a mark of %v pending", heard, marked)
		}

		if err := errors.Join(r.Flush(t.Context()), r.Sync(t.Context())); err != nil {
			t.Fatal(err)
		}
		if heard := r.HeardUntil(); !heard.Equal(time.Now()) {
			t.Errorf("after the flush, erases count as heard only until %v", heard)
		}
	})
}

func TestAnEraseReachesTheSpool(t *testing.T) {
	files := &fakeSpool{}
	runWith(t, Config{Interval: time.Second, Spool: files}, 1<<20, func(t *testing.T, r *rig) {
		r.store.set(func() { r.store.refusal = errors.New("OOM command not allowed") })
		r.mustMark(1)
		r.mustMark(2)
		r.pass(2 * time.Second)
		files.want(t, 1, 2)

		r.erase("1")
		if err := r.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		files.want(t, 2)
	})
}
