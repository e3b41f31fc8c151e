package write_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/buffer"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/redisrun"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/store/compact"
	"github.com/rollcall/rollcall/internal/store/write"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// eachFullJournal runs a test once lane i0 is full of unfolded marks of "login", whose day's sheet is damaged.
func eachFullJournal(t *testing.T, test func(*testing.T, *writing)) {
	redistest.Each(t, func(t *testing.T, server *redistest.Server) {
		r := &writing{Actor: rig.NewActor(t, server), t: t}
		r.writer = write.New(r.Store, write.Config{
			Limits:     write.Limits{Events: 10},
			OldestMark: time.Now(),
			Fold:       func(ctx context.Context, lanes bitpage.LaneSet) error { return r.fold(ctx, lanes) },
		})
		r.sync()
		ids := make([]string, bitpage.BusyUsers-1)
		for i := range ids {
			ids[i] = strconv.Itoa(i)
		}
		full := errors.New("full")
		r.fold = func(context.Context, bitpage.LaneSet) error { return full }
		if err := r.writer.Write(t.Context(), slices.Repeat([]buffer.Entry{rig.Marks("login", rig.Noon, ids...)}, 800)).Err; !errors.Is(err, full) {
			t.Fatalf("filling the journal ended with %v, want the fold's error", err)
		}
		day := rig.Week.Buckets(rig.Noon.Unix())[calendar.Day]
		server.Do("SET", r.Store.Keys.Packed(store.Ref{Event: "login", Bucket: day, Sheet: true}.Location()), "not a sheet")
		server.Breaks(redistest.SoundValues, redistest.Expiring)
		test(t, r)
	})
}

func TestAFoldThatMeetsADamagedSheetStillMakesRoomForAFlush(t *testing.T) {
	eachFullJournal(t, func(t *testing.T, r *writing) {
		var foldErr error
		r.fold = func(ctx context.Context, lanes bitpage.LaneSet) error {
			foldErr = compact.New(r.Store).Fold(ctx, lanes)
			return foldErr
		}
		r.wantOutcome(fates{landed: "7"}, rig.Marks("search", rig.Noon, "7"))
		if redisrun.CauseOf(foldErr) != redisrun.BadKey {
			t.Errorf("the fold's error is %v, want one about the sheet", foldErr)
		}
		rig.WantStored(t, r.Store, "search", rig.Noon, "7")
	})
}

func TestAFlushFailsWithTheErrorOfAFoldThatMakesNoRoom(t *testing.T) {
	eachFullJournal(t, func(t *testing.T, r *writing) {
		// Only a fold that met a bad key is worth a second try.
		for cause, wantFolds := range map[redisrun.Cause]int{redisrun.BadKey: 2, redisrun.Timeout: 1} {
			folds, foldErr := 0, redisrun.Fail(cause, errors.New("no room"))
			r.fold = func(context.Context, bitpage.LaneSet) error { folds++; return foldErr }
			if err := r.wantOutcome(fates{failed: "7"}, rig.Marks("search", rig.Noon, "7")).Err; !errors.Is(err, foldErr) || folds != wantFolds {
				t.Errorf("got %v after %d folds, want %v after %d", err, folds, foldErr, wantFolds)
			}
		}
	})
}
