package aggregator_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// unset takes back the zone and the retention of forBackups.
func unset(more ...aggregator.Option) []aggregator.Option {
	return append([]aggregator.Option{aggregator.WithZone(nil), aggregator.WithKeep(aggregator.Keep{})}, more...)
}

// longBackup has a user of today and one of 600 days ago, after a raise of the retention to 800 days.
func longBackup(t *testing.T, ns *rig.Namespace) []byte {
	t.Helper()
	source := ns.Start(aggregator.WithPrefix("source"))
	testkit.Get(source.SetKeep(ctx, aggregator.Keep{Days: 800 * day}, false))(t)
	ns.Mark(source, "active", 600*day, "old")
	ns.Mark(source, "active", 0, "7")
	return backupOf(t, source)
}

func wantSettings(t *testing.T, agg *rig.Process, zoneName string, keep aggregator.Keep) {
	t.Helper()
	testkit.Get(agg.Count(ctx, twoHours))(t) // which reads the meta
	if settings := testkit.Get(agg.Settings(ctx))(t); settings.Zone.String() != zoneName || settings.Keep != keep {
		t.Fatalf("settings = %v, want %s and %v", settings, zoneName, keep)
	}
}

var (
	longKeep    = aggregator.Keep{Minutes: shortKeep.Minutes, Hours: shortKeep.Hours, Days: 800 * day}
	defaultKeep = aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 400 * day}
)

func TestRestoreIntoAnEmptyNamespaceAdoptsItsSettings(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns, rdb := forBackups(t, s), s.Client()
		file := longBackup(t, ns)
		target, other := ns.StartOn(rdb, unset()...), ns.StartOn(rdb, unset()...)
		wantSettings(t, other, "UTC", defaultKeep)
		testkit.Must(t, other.Forget(ctx, "somebody"))

		if r := restore(t, target, file); r.Marks != 4 || r.TooOld != 0 {
			t.Errorf("restored %+v, want all 4 marks", r)
		}
		wantSettings(t, other, "Asia/Kathmandu", longKeep)
		rig.WantUsers(t, other, allKept, "7", "old")
		logs := redistest.Keys(t, rdb, "rollcall:*}:erased")
		if len(logs) != 1 || rdb.TTL(ctx, logs[0]).Val() < 800*day {
			t.Errorf("the erase logs %q do not last as long as the days", logs)
		}
	})
}

func TestAnAdoptedRetentionHasNothingExpired(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	source := ns.Start(aggregator.WithPrefix("source"), aggregator.WithKeep(longKeep))
	ns.Mark(source, "active", 600*day, "old")
	target := ns.Start(unset()...)
	testkit.Get(target.SetKeep(ctx, aggregator.Keep{Days: 700 * day}, false))(t) // by hand, before the restore
	restore(t, target, backupOf(t, source))
	if codes := rig.Warnings(t, target, aggregator.Last(750*day)); len(codes) > 0 {
		t.Errorf("the restored days warn %q", codes)
	}
}

func TestRestoreLeavesOutDaysOnlyIfToldTo(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	file := longBackup(t, ns)

	flagged := ns.Start(unset(aggregator.WithKeep(aggregator.Keep{Days: 30 * day}))...)
	_, err := flagged.Restore(ctx, pipeOf(file))
	testkit.WantError(t, err, aggregator.ErrConflict, "800d", "30d", "--partial")
	wantSettings(t, flagged, "UTC", aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 30 * day})
	rig.WantUsers(t, flagged, allKept)
	if r := testkit.Get(flagged.RestorePartial(ctx, pipeOf(file)))(t); r.Marks != 3 || r.TooOldDays != 1 {
		t.Errorf("restored %+v, want 3 marks and 1 left out", r)
	}
	wantSettings(t, flagged, "Asia/Kathmandu", aggregator.Keep{Minutes: shortKeep.Minutes, Hours: shortKeep.Hours, Days: 30 * day})

	used := ns.Start(aggregator.WithPrefix("used"), aggregator.WithKeep(aggregator.Keep{}))
	testkit.Must(t, used.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"8"}}))
	_, err = used.Restore(ctx, pipeOf(file))
	testkit.WantError(t, err, aggregator.ErrConflict, "800d", "400d")
	rig.WantUsers(t, used, allKept, "8")

	// By now the backup's own retention has let the old day go.
	ns.Clock.Advance(201 * day)
	if r := restore(t, used, file); r.Marks != 1 || r.TooOldDays != 1 {
		t.Errorf("restored %+v, want 1 mark and 1 day that has aged out", r)
	}
}

func TestARefusedRestoreAdoptsNothing(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	source := ns.Start(aggregator.WithPrefix("source"))
	ns.Mark(source, "active", 0, "ann", "bob")
	target := ns.Start(unset(aggregator.WithMaxNames(1))...)
	_, err := target.Restore(ctx, pipeOf(backupOf(t, source)))
	testkit.WantError(t, err, aggregator.ErrLimitExceeded)
	wantSettings(t, target, "UTC", defaultKeep)
}

func TestAnAdoptingRestoreCanBeCutShortAnywhere(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	rdb := server.Client()
	file := longBackup(t, ns)
	for last := int32(1); ; last += 4 {
		options, hooked := unset(aggregator.WithPrefix(fmt.Sprint("copy", last))), server.Client()
		var trips atomic.Int32
		redistest.Intercept(hooked).Set(func(commands []redis.Cmder, send func() error) error {
			if trips.Add(1) > last {
				return redistest.Cut(commands)
			}
			return send()
		})
		dying, next := ns.StartOn(hooked, options...), ns.StartOn(rdb, options...)
		_, err := dying.Restore(ctx, pipeOf(file))
		dying.Kill()
		restore(t, next, file)
		wantSettings(t, next, "Asia/Kathmandu", longKeep)
		rig.WantUsers(t, next, allKept, "7", "old")
		next.Kill()
		if err == nil {
			testkit.Must(t, atLeast(int(last), 20))
			return
		}
	}
}

// A mark, or a process with another zone, arrives between two round trips of the restore.
func TestRestoreRacesForAnEmptyNamespace(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	rdb := server.Client()
	file := longBackup(t, ns)
	for _, rival := range []string{"mark", "zone"} {
		// Once the restore has won a few times, it has written.
		refused := 0
		for trip, wins := int32(1), 0; wins < 3; trip++ {
			options, hooked := unset(aggregator.WithPrefix(fmt.Sprint(rival, trip))), server.Client()
			target, other := ns.StartOn(hooked, options...), ns.StartOn(rdb, options...)
			var marked []string
			act := func() { _ = other.MarkBatchSync(ctx, aggregator.Marks{IDs: marked}) }
			if rival == "mark" {
				marked = []string{"8"}
			} else {
				other = ns.StartOn(rdb, append(options, zone(t, "Pacific/Kiritimati"))...)
				act = func() { _, _ = other.Settings(ctx) }
			}
			testkit.Get(target.Settings(ctx))(t)
			beforeTrip(hooked, trip, act)
			_, err := target.Restore(ctx, pipeOf(file))
			if err != nil {
				testkit.WantError(t, err, aggregator.ErrConflict, "Asia/Kathmandu")
				rig.WantUsers(t, target, allKept, marked...)
				refused, wins = refused+1, 0
			} else {
				wantSettings(t, target, "Asia/Kathmandu", longKeep)
				rig.WantUsers(t, target, allKept, append(marked, "7", "old")...)
				if refused > 0 || trip > 100 {
					wins++
				}
			}
			target.Kill()
			other.Kill()
		}
		testkit.Must(t, atLeast(refused, 3))
	}
}
