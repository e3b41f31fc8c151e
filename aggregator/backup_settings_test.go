package aggregator_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

// unset takes back the zone and the retention that an archive opens with.
func unset(more ...aggregator.Option) []aggregator.Option {
	return append([]aggregator.Option{aggregator.WithZone(nil), aggregator.WithKeep(aggregator.Keep{})}, more...)
}

// longBackup has a user of today and one of 600 days ago, after a raise of the retention to 800 days.
func (a *archive) longBackup(t *testing.T, rdb redis.UniversalClient) []byte {
	t.Helper()
	source := a.open(t, rdb, aggregator.WithPrefix("source"))
	got(source.SetKeep(ctx, aggregator.Keep{Days: 800 * day}, false))(t)
	a.mark(t, source, "active", 600*day, "old")
	a.mark(t, source, "active", 0, "7")
	return backupOf(t, source)
}

func wantSettings(t *testing.T, agg *aggregator.Aggregator, zoneName string, keep aggregator.Keep) {
	t.Helper()
	got(agg.Count(ctx, twoHours))(t) // which reads the meta
	if settings := got(agg.Settings(ctx))(t); settings.Zone.String() != zoneName || settings.Keep != keep {
		t.Fatalf("settings = %v, want %s and %v", settings, zoneName, keep)
	}
}

var (
	longKeep    = aggregator.Keep{Minutes: shortKeep.Minutes, Hours: shortKeep.Hours, Days: 800 * day}
	defaultKeep = aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 400 * day}
)

func TestRestoreIntoAnEmptyNamespaceAdoptsItsSettings(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		a, rdb := newArchive(t), s.Client()
		file := a.longBackup(t, rdb)
		target, other := a.open(t, rdb, unset()...), a.open(t, rdb, unset()...)
		wantSettings(t, other, "UTC", defaultKeep)
		must(t, other.Forget(ctx, "somebody"))

		if r := restore(t, target, file); r.Marks != 4 || r.TooOld != 0 {
			t.Errorf("restored %+v, want all 4 marks", r)
		}
		wantSettings(t, other, "Asia/Kathmandu", longKeep)
		wantUsers(t, other, allKept, "7", "old")
		logs := redisKeys(t, rdb, "rollcall:*}:erased")
		if len(logs) != 1 || rdb.TTL(ctx, logs[0]).Val() < 800*day {
			t.Errorf("the erase logs %q do not last as long as the days", logs)
		}
	})
}

func TestAnAdoptedRetentionHasNothingExpired(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source := a.open(t, rdb, aggregator.WithPrefix("source"), aggregator.WithKeep(longKeep))
	a.mark(t, source, "active", 600*day, "old")
	target := a.open(t, rdb, unset()...)
	got(target.SetKeep(ctx, aggregator.Keep{Days: 700 * day}, false))(t) // by hand, before the restore
	restore(t, target, backupOf(t, source))
	if codes := warningCodes(t, target, aggregator.Last(750*day)); len(codes) > 0 {
		t.Errorf("the restored days warn %q", codes)
	}
}

func TestRestoreLeavesOutDaysOnlyIfToldTo(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	file := a.longBackup(t, rdb)

	flagged := a.open(t, rdb, unset(aggregator.WithKeep(aggregator.Keep{Days: 30 * day}))...)
	_, err := flagged.Restore(ctx, pipeOf(file))
	wantError(t, err, aggregator.ErrConflict, "800d", "30d", "--partial")
	wantSettings(t, flagged, "UTC", aggregator.Keep{Minutes: 2 * time.Hour, Hours: 8 * day, Days: 30 * day})
	wantUsers(t, flagged, allKept)
	if r := got(flagged.RestorePartial(ctx, pipeOf(file)))(t); r.Marks != 3 || r.TooOldDays != 1 {
		t.Errorf("restored %+v, want 3 marks and 1 left out", r)
	}
	wantSettings(t, flagged, "Asia/Kathmandu", aggregator.Keep{Minutes: shortKeep.Minutes, Hours: shortKeep.Hours, Days: 30 * day})

	used := a.open(t, rdb, aggregator.WithPrefix("used"), aggregator.WithKeep(aggregator.Keep{}))
	must(t, used.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"8"}}))
	_, err = used.Restore(ctx, pipeOf(file))
	wantError(t, err, aggregator.ErrConflict, "800d", "400d")
	wantUsers(t, used, allKept, "8")

	// By now the backup's own retention has let the old day go.
	a.clock.Advance(201 * day)
	if r := restore(t, used, file); r.Marks != 1 || r.TooOldDays != 1 {
		t.Errorf("restored %+v, want 1 mark and 1 day that has aged out", r)
	}
}

func TestARefusedRestoreAdoptsNothing(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source := a.open(t, rdb, aggregator.WithPrefix("source"))
	a.mark(t, source, "active", 0, "ann", "bob")
	target := a.open(t, rdb, unset(aggregator.WithMaxNames(1))...)
	_, err := target.Restore(ctx, pipeOf(backupOf(t, source)))
	wantError(t, err, aggregator.ErrLimitExceeded)
	wantSettings(t, target, "UTC", defaultKeep)
}

func TestAnAdoptingRestoreCanBeCutShortAnywhere(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	rdb := server.Client()
	file := a.longBackup(t, rdb)
	for last := int32(1); ; last += 4 {
		options, hooked := unset(aggregator.WithPrefix(fmt.Sprint("copy", last))), server.Client()
		var trips atomic.Int32
		intercept(hooked).set(func(commands []redis.Cmder, send func() error) error {
			if trips.Add(1) > last {
				return cut(commands)
			}
			return send()
		})
		dying, next := a.open(t, hooked, options...), a.open(t, rdb, options...)
		_, err := dying.Restore(ctx, pipeOf(file))
		kill(dying)
		restore(t, next, file)
		wantSettings(t, next, "Asia/Kathmandu", longKeep)
		wantUsers(t, next, allKept, "7", "old")
		kill(next)
		if err == nil {
			must(t, atLeast(int(last), 20))
			return
		}
	}
}

// A mark, or a process with another zone, arrives between two round trips of the restore.
func TestRestoreRacesForAnEmptyNamespace(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	rdb := server.Client()
	file := a.longBackup(t, rdb)
	for _, rival := range []string{"mark", "zone"} {
		// Once the restore has won a few times, it has written.
		refused := 0
		for trip, wins := int32(1), 0; wins < 3; trip++ {
			options, hooked := unset(aggregator.WithPrefix(fmt.Sprint(rival, trip))), server.Client()
			target, other := a.open(t, hooked, options...), a.open(t, rdb, options...)
			var marked []string
			act := func() { _ = other.MarkBatchSync(ctx, aggregator.Marks{IDs: marked}) }
			if rival == "mark" {
				marked = []string{"8"}
			} else {
				other = a.open(t, rdb, append(options, zone(t, "Pacific/Kiritimati"))...)
				act = func() { _, _ = other.Settings(ctx) }
			}
			got(target.Settings(ctx))(t)
			beforeTrip(hooked, trip, act)
			_, err := target.Restore(ctx, pipeOf(file))
			if err != nil {
				wantError(t, err, aggregator.ErrConflict, "Asia/Kathmandu")
				wantUsers(t, target, allKept, marked...)
				refused, wins = refused+1, 0
			} else {
				wantSettings(t, target, "Asia/Kathmandu", longKeep)
				wantUsers(t, target, allKept, append(marked, "7", "old")...)
				if refused > 0 || trip > 100 {
					wins++
				}
			}
			kill(target)
			kill(other)
		}
		must(t, atLeast(refused, 3))
	}
}
