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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// cutOff returns a client whose every command fails until the hook is cleared.
func cutOff(s *redistest.Server) (*redis.Client, *interceptor) {
	rdb := s.Client()
	hook := intercept(rdb)
	hook.set(cutEverything)
	return rdb, hook
}

func cutEverything(commands []redis.Cmder, _ func() error) error { return cut(commands) }

func spoolFiles(t *testing.T, dir string) []string {
	t.Helper()
	return got(filepath.Glob(filepath.Join(dir, "*.spool")))(t)
}

func TestSpooledMarksLandInTheirOwnMinutesAfterARestart(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		dir := t.TempDir()
		manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
		rdb, _ := cutOff(s)
		first := start(t, rdb, clock, aggregator.WithSpool(dir))
		markAll(t, first, "1", "ann")
		wantError(t, first.Flush(ctx), aggregator.ErrUnavailable)
		if stats := first.Stats(); stats.SpoolBytes == 0 || len(spoolFiles(t, dir)) != 1 {
			t.Errorf("a failed flush left %v and %+v", spoolFiles(t, dir), stats)
		}
		manual.Advance(10 * time.Minute)
		must(t, first.MarkBatch(aggregator.Marks{IDs: []string{"2"}}, aggregator.Marks{Event: "review", IDs: []string{"3"}}))
		must(t, first.Close(ctx))
		must(t, first.Close(ctx))

		manual.Advance(time.Minute)
		second := start(t, s.Client(), clock, aggregator.WithSpool(dir))
		wantUsers(t, second, twoHours, "1", "2", "ann")
		if warnings := got(got(second.Event("review"))(t).Count(ctx, twoHours))(t).Warnings; len(warnings) > 0 {
			t.Errorf("warnings = %v", warnings)
		}
		must(t, second.Flush(ctx))
		other := start(t, s.Client(), clock)
		wantUsers(t, other, aggregator.Last(5*time.Minute), "2")
		wantUsers(t, other, twoHours, "1", "2", "ann")
		if files := spoolFiles(t, dir); len(files) > 0 || second.Stats().SpoolBytes != 0 {
			t.Errorf("left after delivery: %v", files)
		}
	})
}

func TestMarksAreSpooledWhileAFlushHangs(t *testing.T) {
	const interval = 200 * time.Millisecond
	rdb, dir := redistest.Real(t).Client(), t.TempDir()
	fake := redistest.UnderFakeTime(t, rdb)
	fake.Run(func(t *testing.T) {
		_, clock := clockAt(t, "2026-03-20T10:00:10Z")
		fake.Hang(nil)
		agg := start(t, rdb, clock, aggregator.WithSpool(dir), aggregator.WithFlushInterval(interval))
		for id := range 3 {
			must(t, agg.Mark(int64(id)))
			time.Sleep(3 * interval)
			must(t, atLeast(len(spoolFiles(t, dir)), id+1))
		}
		if failed := agg.Stats().FailedFlushes; failed > 0 {
			t.Fatalf("%d flushes had already failed", failed)
		}

		crashed := t.TempDir()
		must(t, os.CopyFS(crashed, os.DirFS(dir)))
		fake.Heal()
		wantUsers(t, start(t, rdb, clock, aggregator.WithSpool(crashed)), twoHours, "0", "1", "2")
	})
}

func TestASpoolThatCannotBeWrittenLosesNothingAndSaysSo(t *testing.T) {
	s, dir := redistest.Mini(t), filepath.Join(t.TempDir(), "spool")
	rdb, hook := cutOff(s)
	agg := start(t, rdb, aggregator.WithSpool(dir))
	must(t, os.RemoveAll(dir))
	must(t, agg.Mark(1))
	hasty, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
	defer cancel()
	err := agg.Close(hasty)
	if wantError(t, err, aggregator.ErrUnavailable, "1 marks", "--spool"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("Close = %v, which lacks the disk's error", err)
	}
	hook.clear()
	must(t, agg.Close(ctx))
	wantUsers(t, start(t, s.Client()), twoHours, "1")
}
