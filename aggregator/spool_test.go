package aggregator_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// cutOff returns a client whose every command fails until the hook is cleared.
func cutOff(s *redistest.Server) (*redis.Client, *redistest.Interceptor) {
	rdb := s.Client()
	hook := redistest.Intercept(rdb)
	hook.CutAll()
	return rdb, hook
}

func spoolFiles(t *testing.T, dir string) []string {
	t.Helper()
	return testkit.Get(filepath.Glob(filepath.Join(dir, "*.spool")))(t)
}

func TestSpooledMarksLandInTheirOwnMinutesAfterARestart(t *testing.T) {
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		dir := t.TempDir()
		manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
		rdb, _ := cutOff(s)
		first := rig.Start(t, rdb, clock, aggregator.WithSpool(dir))
		first.MarkAll(aggregator.DefaultEvent, "1", "ann")
		testkit.WantError(t, first.Flush(ctx), aggregator.ErrUnavailable)
		if stats := first.Stats(); stats.SpoolBytes == 0 || len(spoolFiles(t, dir)) != 1 {
			t.Errorf("a failed flush left %v and %+v", spoolFiles(t, dir), stats)
		}
		manual.Advance(10 * time.Minute)
		testkit.Must(t, first.MarkBatch(aggregator.Marks{IDs: []string{"2"}}, aggregator.Marks{Event: "review", IDs: []string{"3"}}))
		testkit.Must(t, first.Close(ctx))
		testkit.Must(t, first.Close(ctx))

		manual.Advance(time.Minute)
		second := rig.Start(t, s.Client(), clock, aggregator.WithSpool(dir))
		rig.WantUsers(t, second, twoHours, "1", "2", "ann")
		if warnings := testkit.Get(second.In("review").Count(ctx, twoHours))(t).Warnings; len(warnings) > 0 {
			t.Errorf("warnings = %v", warnings)
		}
		testkit.Must(t, second.Flush(ctx))
		other := rig.Start(t, s.Client(), clock)
		rig.WantUsers(t, other, aggregator.Last(5*time.Minute), "2")
		rig.WantUsers(t, other, twoHours, "1", "2", "ann")
		if files := spoolFiles(t, dir); len(files) > 0 || second.Stats().SpoolBytes != 0 {
			t.Errorf("left after delivery: %v", files)
		}
	})
}

func TestMarksAreSpooledWhileAFlushHangs(t *testing.T) {
	t.Parallel()
	const interval = 200 * time.Millisecond
	rdb, dir := redistest.Real(t).Client(), t.TempDir()
	fake := redistest.UnderFakeTime(t, rdb)
	fake.Run(func(t *testing.T) {
		_, clock := clockAt(t, "2026-03-20T10:00:10Z")
		fake.Hang(nil)
		agg := rig.Start(t, rdb, clock, aggregator.WithSpool(dir), aggregator.WithFlushInterval(interval))
		for id := range 3 {
			testkit.Must(t, agg.Mark(int64(id)))
			time.Sleep(3 * interval)
			testkit.Must(t, atLeast(len(spoolFiles(t, dir)), id+1))
		}
		if failed := agg.Stats().FailedFlushes; failed > 0 {
			t.Fatalf("%d flushes had already failed", failed)
		}

		crashed := t.TempDir()
		testkit.Must(t, os.CopyFS(crashed, os.DirFS(dir)))
		fake.Heal()
		rig.WantUsers(t, rig.Start(t, rdb, clock, aggregator.WithSpool(crashed)), twoHours, "0", "1", "2")
	})
}

func TestASpoolThatCannotBeWrittenLosesNothingAndSaysSo(t *testing.T) {
	t.Parallel()
	s, dir := redistest.Mini(t), filepath.Join(t.TempDir(), "spool")
	rdb, hook := cutOff(s)
	agg := rig.Start(t, rdb, aggregator.WithSpool(dir))
	testkit.Must(t, os.RemoveAll(dir))
	testkit.Must(t, agg.Mark(1))
	hasty, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	err := agg.Close(hasty)
	testkit.WantError(t, err, aggregator.ErrUnavailable, "1 marks", "--spool")
	if !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Close = %v, which lacks the disk's error", err)
	}
	hook.Clear()
	testkit.Must(t, agg.Close(ctx))
	rig.WantUsers(t, rig.Start(t, s.Client()), twoHours, "1")
}
