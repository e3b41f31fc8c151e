package aggregator_test

import (
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// lostRedis is a namespace that was backed up three days ago, with users in the days before and after that.
type lostRedis struct {
	ns     *rig.Namespace
	server *redistest.Server
	first  *rig.Process
	file   []byte
}

// newLostRedis needs miniredis, since a backup's time is Redis's.
func newLostRedis(t *testing.T) *lostRedis {
	l := &lostRedis{server: redistest.Mini(t)}
	l.ns = rig.New(t, l.server, rig.Config{
		Now:  time.Now().Add(-3 * day),
		Zone: testkit.Get(time.LoadLocation("Asia/Kathmandu"))(t),
		Keep: aggregator.Keep{Days: 30 * day},
	})
	l.server.Mini.SetTime(l.ns.Clock.Now())
	l.first = l.ns.Start()
	l.ns.Mark(l.first, "active", 5*day, "before")
	l.file = backupOf(t, l.first)
	l.pass(3 * day)
	l.ns.Mark(l.first, "active", day, "after")
	testkit.Must(t, l.first.Flush(ctx))
	return l
}

func (l *lostRedis) pass(d time.Duration) {
	l.ns.Clock.Advance(d)
	l.server.Mini.SetTime(l.ns.Clock.Now())
}

// wantLost checks which of the times before the backup and since then warn of a loss.
func (l *lostRedis) wantLost(t *testing.T, agg *rig.Process, before, since bool) {
	t.Helper()
	warns := func(from, to time.Duration) bool {
		window := aggregator.Between(l.ns.Clock.Now().Add(-from), l.ns.Clock.Now().Add(-to))
		return slices.Contains(rig.Warnings(t, agg, window), "data_lost")
	}
	if haveBefore, haveSince := warns(15*day, 5*day), warns(2*day, day); haveBefore != before || haveSince != since {
		t.Fatalf("data_lost before the backup: %v, and since: %v; want %v and %v", haveBefore, haveSince, before, since)
	}
}

func TestAfterARestoreOnlyTheTimeSinceTheBackupIsLost(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, restorer := range []string{"a process that has seen the loss", "one that has not yet", "a new process"} {
		t.Run(restorer, func(t *testing.T) {
			l := newLostRedis(t)
			agg := l.first
			if restorer == "a new process" {
				agg.Kill()
				agg = l.ns.Start()
			}
			l.server.Do("FLUSHALL")
			if restorer == "a process that has seen the loss" {
				l.wantLost(t, agg, true, true)
			}
			for range 2 {
				if !restore(t, agg, l.file).ErasesUnknown {
					t.Error("the restore does not say that later erases are unknown")
				}
				l.pass(time.Minute)
				testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"now"}}))
				l.wantLost(t, agg, false, true)
				rig.WantUsers(t, agg, allKept, "before", "now")
			}

			// The next backup carries just that loss.
			next := l.ns.Start(aggregator.WithPrefix("next"))
			restore(t, next, backupOf(t, agg))
			l.wantLost(t, next, false, true)
		})
	}
}

func TestAProcessThatNoticesALossAfterTheRestoreDoesNotWidenIt(t *testing.T) {
	t.Parallel()
	l := newLostRedis(t)
	l.server.Do("FLUSHALL")
	restore(t, l.ns.Start(), l.file)
	l.pass(time.Minute)
	testkit.Must(t, l.first.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"now"}}))
	l.wantLost(t, l.first, false, true)
}

func TestABackupThatLacksHistoryLeavesItLost(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	l := newLostRedis(t)
	empty := backupOf(t, l.ns.Start(aggregator.WithPrefix("empty")))
	l.server.Do("FLUSHALL")
	l.wantLost(t, l.first, true, true)
	l.ns.Mark(l.first, "active", 6*day, "back-filled")
	afterTheLoss := backupOf(t, l.first)
	longer := l.ns.Start(aggregator.WithPrefix("longer"), aggregator.WithKeep(aggregator.Keep{Days: 90 * day}))
	l.ns.Mark(longer, "active", 60*day, "old")
	partial := backupOf(t, longer)

	for _, file := range [][]byte{empty, afterTheLoss, partial} {
		testkit.Get(l.first.RestorePartial(ctx, pipeOf(file)))(t)
		l.wantLost(t, l.first, true, true)
	}
}

func TestALaterBackupOfTheSourceEndsTheLoss(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	l := newLostRedis(t)
	target := l.ns.Start(aggregator.WithPrefix("copy"))
	restore(t, target, l.file)
	l.wantLost(t, target, false, true)
	l.pass(time.Minute)
	restore(t, target, backupOf(t, l.first))
	if codes := rig.Warnings(t, target, allKept); len(codes) > 0 {
		t.Errorf("the whole copy warns %q", codes)
	}
}

// resuming is the option with which the sidecar loads its data folder.
func resuming(c *config.Config) { c.Resumes = true }

func TestARestoreThatResumesItsSourceHasLostNothing(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	l := newLostRedis(t)
	target := l.ns.Start(aggregator.WithPrefix("resumed"), resuming)
	testkit.Get(target.Restore(ctx, pipeOf(l.file)))(t)
	l.wantLost(t, target, false, false)
}

func TestAResumedSourceTakesItsEarlierBackupsAsItsOwn(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	l := newLostRedis(t)
	resumed := l.ns.Start(aggregator.WithPrefix("resumed"), resuming)
	testkit.Get(resumed.Restore(ctx, pipeOf(l.file)))(t)
	again := l.ns.Start(aggregator.WithPrefix("resumed-again"), resuming)
	testkit.Get(again.Restore(ctx, pipeOf(backupOf(t, resumed))))(t)
	if restore(t, again, l.file).ErasesUnknown {
		t.Error("it is said not to know its own erases")
	}
	l.wantLost(t, again, false, false)
}

func TestOnlyTheSourceKnowsTheErasesSinceABackup(t *testing.T) {
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	source := ns.Start()
	ns.Mark(source, "active", 0, "ann")
	file := backupOf(t, source)
	if restore(t, source, file).ErasesUnknown {
		t.Error("the source is said not to know its own erases")
	}
	other := ns.Start(aggregator.WithPrefix("other"))
	if !restore(t, other, file).ErasesUnknown {
		t.Error("another namespace is said to know the source's erases")
	}
}
