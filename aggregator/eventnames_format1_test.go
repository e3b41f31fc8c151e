package aggregator_test

import (
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/redistest"
)

const wideName = "Signed Up"

func TestFormat1RefusesWideNamesUntilAnyProcessUpgrades(t *testing.T) {
	s := redistest.Mini(t)
	agg := start(t, s.Client(), format1)
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "Signed", IDs: []string{"1"}}))
	wide, batch := got(agg.Event(wideName))(t), []aggregator.Marks{{IDs: []string{"2"}}, {Event: wideName, IDs: []string{"2"}}}
	wantError(t, wide.Mark(1), aggregator.ErrUpgradeNeeded, wideName, "rollcall upgrade")
	wantError(t, agg.MarkBatchSync(ctx, batch...), aggregator.ErrUpgradeNeeded)
	if stats := agg.Stats(); stats.PendingMarks != 0 || stats.Refused != (aggregator.Refused{UpgradeNeeded: 3}) {
		t.Errorf("%d marks are pending, and %+v refused", stats.PendingMarks, stats.Refused)
	}
	for _, selector := range []string{wideName, "Signed *"} {
		_, err := got(agg.Matching(selector))(t).Count(ctx, twoHours)
		wantError(t, err, aggregator.ErrUpgradeNeeded, selector)
		_, err = agg.CountEach(ctx, twoHours, "Signed", selector)
		wantError(t, err, aggregator.ErrUpgradeNeeded, selector)
	}
	wantUsers(t, got(agg.Matching("Sign*"))(t), twoHours, "1")

	must(t, start(t, s.Client()).Upgrade(ctx, false))
	must(t, agg.MarkBatchSync(ctx, batch...))
	must(t, wide.Mark(1))
	must(t, agg.Flush(ctx))
	wantUsers(t, got(start(t, s.Client()).Event(wideName))(t), twoHours, "1", "2")
}

func TestWideMarksTakenBeforeFormat1WasKnownAreGivenUpAlone(t *testing.T) {
	s := redistest.Mini(t)
	rdb, hook := cutOff(s)
	_, clock := clockAt(t, "2026-03-20T10:00:10Z")
	agg := start(t, rdb, format1, clock, aggregator.WithMaxEvents(2))
	wide := got(agg.Event(wideName))(t)
	const users = 100 // enough for a filter
	for id := range int64(users) {
		must(t, wide.Mark(id))
	}
	must(t, agg.MarkBatch(aggregator.Marks{Event: "review", IDs: []string{"1"}}))

	hook.clear()
	wantError(t, agg.Flush(ctx), aggregator.ErrUpgradeNeeded, wideName)
	if stats := agg.Stats(); stats.PendingMarks != 0 || stats.Refused != (aggregator.Refused{UpgradeNeeded: users}) {
		t.Errorf("%d marks are pending, and %+v refused", stats.PendingMarks, stats.Refused)
	}
	wantError(t, wide.Mark(users-1), aggregator.ErrUpgradeNeeded)
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "in-its-place", IDs: []string{"2"}}))
	wantUsers(t, got(start(t, s.Client(), clock).Matching("*"))(t), twoHours, "1", "2")
	if keys := redisKeys(t, s.Client(), "*Signed*"); len(keys) > 0 {
		t.Errorf("format 1 has the keys %q", keys)
	}
}

func TestAWideNameInFormat1FailsNoOtherViewOfItsPoll(t *testing.T) {
	manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
	agg := start(t, redistest.Mini(t).Client(), format1, clock)
	must(t, agg.Mark(1))
	wide := got(agg.Event(wideName))(t)
	refusedView, refusedWatcher, watcher := wide.Live(twoHours), wide.Watch(twoHours, time.Hour), agg.Watch(twoHours, time.Hour)
	manual.Advance(time.Minute) // which polls them together
	_, err := refusedView.Count()
	wantError(t, err, aggregator.ErrUpgradeNeeded, wideName)
	_, err = refusedWatcher.Count()
	wantError(t, err, aggregator.ErrUpgradeNeeded, wideName)
	if count := got(watcher.Count())(t); count.Users != 1 {
		t.Errorf("the default event has %d users, want 1", count.Users)
	}
}

func TestABackupWithAWideNameRestoresNothingIntoFormat1(t *testing.T) {
	rdb := redistest.Mini(t).Client()
	keep := aggregator.WithKeep(shortKeep)
	source, target := start(t, rdb, keep), start(t, rdb, keep, format1, aggregator.WithPrefix("old"))
	must(t, source.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"1"}}, aggregator.Marks{Event: wideName, IDs: []string{"2"}}))
	file, all := backupOf(t, source), got(target.Matching("*"))(t)
	_, err := target.Restore(ctx, pipeOf(file))
	wantError(t, err, aggregator.ErrUpgradeNeeded, wideName, "nothing was restored", "rollcall upgrade")
	wantUsers(t, all, twoHours)
	must(t, target.Upgrade(ctx, false))
	restore(t, target, file)
	wantUsers(t, all, twoHours, "1", "2")
}
