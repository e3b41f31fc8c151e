package failuretest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/config"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const (
	day         = 24 * time.Hour
	memoryLimit = 12 << 20
)

func limitedRedis(t *testing.T, policy string) *redistest.Server {
	return redistest.Real(t, "--maxmemory-policy", policy, "--maxmemory", strconv.Itoa(memoryLimit))
}

// fillCache writes as an app's cache does, with a TTL on every key.
func fillCache(t *testing.T, rdb redis.UniversalClient, bytes int) {
	t.Helper()
	const valueBytes = 8 << 10
	value, run := strings.Repeat("x", valueBytes), rand.Text()
	for written := 0; written < bytes; {
		pipe := rdb.Pipeline()
		for range 16 {
			pipe.Set(ctx, fmt.Sprint("cache:", run, written), value, time.Hour)
			written += valueBytes
		}
		_, err := pipe.Exec(ctx)
		testkit.Must(t, err)
	}
}

// markHistory fills pages of their own and sheets of some days up to the opening, with small IDs and names.
func markHistory(t *testing.T, p *rig.Process, days int) *testkit.Model {
	t.Helper()
	model := &testkit.Model{}
	for ago := range days {
		at := opening.AddDate(0, 0, -ago)
		for event, ids := range map[string][]string{
			active:   slices.Concat(testkit.Numbers(100*ago, bitpage.BusyUsers+50), testkit.UUIDs(10*ago, 30)),
			"review": slices.Concat(testkit.Numbers(ago, 5), testkit.UUIDs(ago, 5)),
		} {
			testkit.Must(t, p.MarkBatchSync(ctx, aggregator.Marks{Event: event, At: at, IDs: ids}))
			model.Add(event, at, ids...)
		}
	}
	return model
}

func dayBefore(ago int) aggregator.Window {
	return aggregator.Period(opening.AddDate(0, 0, -ago).Format(time.DateOnly))
}

// wantDays compares each day that has marks with the model, and allows no warning.
func wantDays(t *testing.T, p *rig.Process, model *testkit.Model) {
	t.Helper()
	edges := model.Edges("day", time.UTC)
	for _, event := range model.Events() {
		for _, midnight := range edges[:len(edges)-1] {
			date := aggregator.Period(midnight.Format(time.DateOnly))
			rig.WantUsers(t, p.In(event), date, model.Users(event, midnight, midnight.Add(day))...)
			if codes := rig.Warnings(t, p, date); len(codes) > 0 {
				t.Errorf("the day from %v warns %q", midnight, codes)
			}
		}
	}
}

func awaitRisk(t *testing.T, p *rig.Process, code string) {
	t.Helper()
	redistest.Eventually(t, generous, func() error {
		if codes := rig.Codes(p.Warnings(ctx)); !slices.Contains(codes, code) {
			return fmt.Errorf("the status warns %q, want %s", codes, code)
		}
		return nil
	})
}

func TestDaysAndErasesSurviveTenTurnoversOfAnAppsCache(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, c := range []struct {
		name, policy string
		limitedLater bool
	}{
		{"a new namespace", "volatile-lru", false},
		{"the shortest TTL first", "volatile-ttl", false},
		{"history that has TTLs", "volatile-lru", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			server, clock := limitedRedis(t, c.policy), config.NewManualClock(opening)
			addACLUser(t, server)
			if c.limitedLater {
				server.Do("CONFIG", "SET", "maxmemory", 0)
			} else {
				fillCache(t, server.Client(), 2*memoryLimit) // earlier evictions took nothing of ours
			}
			p := start(t, connectAsACLUser(t, server), rig.WithClock(clock))
			model := markHistory(t, p, 30)
			var backup bytes.Buffer
			testkit.Must(t, p.Backup(ctx, &backup))
			erased := slices.Concat(testkit.Numbers(3, 200), testkit.UUIDs(2, 20))
			testkit.Must(t, p.ForgetMany(ctx, erased))
			model.Erase("", erased...)
			server.Do("CONFIG", "SET", "maxmemory", memoryLimit)
			awaitRisk(t, p, "evicts_recent")

			compactor := rig.Compactor(server.Client(), clock.Now)
			for round := range 10 {
				fillCache(t, server.Client(), memoryLimit)
				fresh := slices.Concat(testkit.Numbers(500_000+round, 1), testkit.UUIDs(500_000+round, 1))
				p.Deliver(active, fresh...)
				model.Add(active, opening, fresh...)
				clock.Advance(time.Hour)
				testkit.Must(t, errors.Join(compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx)))
			}
			if repairs := p.Stats().Repairs; repairs > 0 {
				t.Errorf("%d repairs, as if receipts had been evicted", repairs)
			}

			cold := start(t, server.Client(), rig.WithClock(clock))
			wantDays(t, cold, model)
			if codes := rig.Warnings(t, cold, aggregator.Last(3*time.Hour)); !slices.Equal(codes, []string{"evicted"}) {
				t.Errorf("a window of hours warns %q, want evicted", codes)
			}
			_, err := cold.Restore(ctx, &backup)
			testkit.Must(t, err)
			wantDays(t, cold, model)
			wantNothingDenied(t, server)
		})
	}
}

// passTime makes the expiry lists what they would be after some time, by Redis's clock.
func passTime(t *testing.T, server *redistest.Server, d time.Duration) {
	rdb := server.Client()
	for _, list := range keysLike(t, server, "*}:expiry") {
		for _, member := range rdb.ZRange(ctx, list, 0, -1).Val() {
			testkit.Must(t, rdb.ZIncrBy(ctx, list, -d.Seconds(), member).Err())
		}
	}
}

func storedDays(t *testing.T, server *redistest.Server) (days []string) {
	date := regexp.MustCompile(`}:(?:plain|packed|sheet):d(\d+):`)
	for _, key := range keysLike(t, server, "rollcall:*") {
		if match := date.FindStringSubmatch(key); match != nil {
			days = append(days, match[1])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(days)))
}

func TestDaysWithoutTTLsGoWhenTheirRetentionEnds(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	keep := aggregator.Keep{Minutes: time.Hour, Hours: day, Days: 3 * day}
	// The oldest day is due 12 hours after the opening, and each other a day later.
	all := []string{"20251230", "20251231", "20260101", "20260102"}
	for name, c := range map[string]struct {
		before, after func(p *rig.Process) error
		passed        time.Duration
		want          []string
	}{
		"not before":           {passed: 11 * time.Hour, want: all},
		"one by one":           {passed: 37 * time.Hour, want: all[2:]},
		"in the end":           {passed: 6 * day},
		"later after a raise":  {before: keeping(4*day, false), passed: 37 * time.Hour, want: all[1:]},
		"at once when lowered": {before: keeping(day, true), want: all[2:]},
		"before a raise":       {passed: 13 * time.Hour, after: keeping(9*day, false), want: all[1:]},
		"before an erase":      {passed: 13 * time.Hour, after: func(p *rig.Process) error { return p.ForgetMany(ctx, append(testkit.UUIDs(0, 99), "1")) }, want: all[1:]},
		"before a drop":        {passed: 13 * time.Hour, after: func(p *rig.Process) error { return p.DropEvent(ctx, "review") }, want: all[1:]},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, clock := limitedRedis(t, "volatile-lru"), config.NewManualClock(opening)
			p, compactor := start(t, server.Client(), onDemand, aggregator.WithKeep(keep)), rig.Compactor(server.Client(), clock.Now)
			markHistory(t, p, len(all))
			testkit.Must(t, compactor.Fold(ctx, bitpage.AllLanes))
			clock.Advance(day)
			testkit.Must(t, compactor.Pack(ctx))
			if c.before != nil {
				testkit.Must(t, c.before(p))
			}
			passTime(t, server, c.passed)
			if c.after != nil {
				testkit.Must(t, c.after(p))
			} else {
				p.Kill()
				server.Do("DEL", laneKey("meta", "pages:review"), laneKey("meta", "pages:active")) // pruning does not depend on them
				server.Breaks(redistest.Registered)
				testkit.Must(t, compactor.DeleteExpired(ctx))
			}
			if days := storedDays(t, server); !slices.Equal(days, c.want) {
				t.Errorf("the days %q are stored, want %q", days, c.want)
			}
			if left := keysLike(t, server, "*}:[rjue][eonx][cup]*"); c.want == nil && len(left) > 0 {
				t.Errorf("receipts, journals or lists are left: %q", left)
			}
		})
	}
}

func keeping(days time.Duration, discard bool) func(*rig.Process) error {
	return func(p *rig.Process) error {
		_, err := p.SetKeep(ctx, aggregator.Keep{Days: days}, discard)
		return err
	}
}

// putTTLsBack does what the writes of a process of 9ae9297 do.
func putTTLsBack(t *testing.T, server *redistest.Server, ttl time.Duration) {
	for _, key := range slices.Concat(keysLike(t, server, "*:d2026*"), keysLike(t, server, "*}:journal")) {
		server.Do("EXPIRE", key, int(ttl.Seconds()))
	}
}

func TestAChangeOfRetentionByTheLastReleaseCounts(t *testing.T) {
	t.Parallel()
	for _, days := range []int{30, 800} {
		t.Run(fmt.Sprint(days, " days"), func(t *testing.T) {
			t.Parallel()
			server := limitedRedis(t, "volatile-lru")
			server.Breaks(redistest.ListedForPacking) // since passTime does not shorten the hours' TTLs
			p := start(t, server.Client(), onDemand)
			p.Deliver(active, "1")
			p.Kill()
			keep := time.Duration(days) * day
			server.Do("HSET", laneKey("meta", "state"), "keep_days", fmt.Sprint(days, "d"), "keep_revision", 1)
			putTTLsBack(t, server, keep+12*time.Hour)

			compactor := rig.Compactor(server.Client(), func() time.Time { return opening })
			testkit.Must(t, errors.Join(compactor.Prune(ctx), compactor.DeleteExpired(ctx), compactor.RemoveTTLs(ctx)))
			if ttl := server.Client().TTL(ctx, laneKey("i0", "plain:d20260102:0:active")).Val(); ttl != -1 {
				t.Errorf("the day has the TTL %v, want it to exist without one", ttl)
			}
			for _, c := range []struct {
				passed time.Duration
				days   int
			}{{keep, 1}, {day, 0}} {
				passTime(t, server, c.passed)
				testkit.Must(t, compactor.DeleteExpired(ctx))
				if stored := storedDays(t, server); len(stored) != c.days {
					t.Errorf("%q are stored, want %d days", stored, c.days)
				}
			}
		})
	}
}

func TestDaysWarnIfKeysAreEvictedWhileTheLastReleaseHasPutTTLsBack(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for _, isWrittenAgain := range []bool{false, true} {
		t.Run(fmt.Sprint("written again: ", isWrittenAgain), func(t *testing.T) {
			t.Parallel()
			server := limitedRedis(t, "volatile-lru")
			server.Breaks(redistest.WholeJournal) // which may be evicted
			p, compactor := start(t, server.Client(), onDemand), rig.Compactor(server.Client(), func() time.Time { return opening })
			markHistory(t, p, 2)
			putTTLsBack(t, server, 400*day)
			if isWrittenAgain { // which takes the journals' TTLs away again, but not yesterday's
				p.Deliver(active, append(testkit.UUIDs(0, 100), "1")...)
			}
			p.Kill()
			testkit.Must(t, errors.Join(compactor.Prune(ctx), compactor.DeleteExpired(ctx)))
			fillCache(t, server.Client(), 3*memoryLimit)
			testkit.Must(t, compactor.RemoveTTLs(ctx))
			if codes := rig.Warnings(t, start(t, server.Client()), dayBefore(1)); !slices.Contains(codes, "evicted") {
				t.Errorf("warnings = %q", codes)
			}
		})
	}
}

func TestARestoreOfALaterBackupDoesNotEndAWarningOfLoss(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := limitedRedis(t, "volatile-lru")
	p := start(t, server.Client(), onDemand)
	markHistory(t, p, 3)
	server.Do("HSET", laneKey("meta", "state"), "lost_at", opening.Add(-time.Hour).Unix())
	fillCache(t, server.Client(), 2*memoryLimit)
	p.Kill()
	p = start(t, server.Client(), onDemand)
	var backup bytes.Buffer
	testkit.Must(t, p.Backup(ctx, &backup))
	_, err := p.Restore(ctx, &backup)
	testkit.Must(t, err)
	if !warnsOfLoss(t, p, dayBefore(1)) {
		t.Error("the warning has gone")
	}
}

func TestWithoutPersistMarksGoOnAndTheStatusSaysWhatToGrant(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t, "--maxmemory-policy", "volatile-lru")
	addACLUser(t, server, "-persist", "-zcard")
	p := start(t, connectAsACLUser(t, server))
	p.Deliver(active, "1")
	server.Do("CONFIG", "SET", "maxmemory", memoryLimit)
	redistest.Eventually(t, generous, func() error {
		if len(p.Logged("history still has TTLs", "permission")) == 0 {
			return errors.New("nothing is logged")
		}
		return nil
	})
	awaitRisk(t, p, "evicts_history")
	p.Deliver(active, "2")
	testkit.Must(t, errors.Join(p.Forget(ctx, "1"), holds(p, active, "2")))
}

func TestEvictionsAreRecordedWhileNobodyQueries(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := limitedRedis(t, "volatile-lru")
	p := start(t, server.Client())
	p.Deliver(active, "1")
	fillCache(t, server.Client(), 2*memoryLimit)
	redistest.Eventually(t, generous, func() error { return server.Client().HGet(ctx, laneKey("meta", "state"), "evicted_at").Err() })
	p.Kill()

	server.Do("CONFIG", "RESETSTAT") // as a restart or a failover does
	later := start(t, server.Client())
	if minutes, days := rig.Warnings(t, later, tiers[0]), rig.Warnings(t, later, today); !slices.Equal(minutes, []string{"evicted"}) || len(days) > 0 {
		t.Errorf("a later process warns %q of the minutes and %q of the day", minutes, days)
	}
}

func TestARestartOfAFullServerCountsAsAnEviction(t *testing.T) {
	t.Parallel()
	server := limitedRedis(t, "volatile-lru")
	p := start(t, server.Client())
	p.Deliver(active, "1")
	for server.UsedMemory() < memoryLimit/10*8 {
		fillCache(t, server.Client(), 1)
	}
	p.Kill()
	before := start(t, server.Client())
	if codes := rig.Warnings(t, before, tiers[0]); len(codes) > 0 {
		t.Errorf("before any eviction, warnings = %q", codes)
	}
	before.Kill()

	fillCache(t, server.Client(), memoryLimit)
	server.Do("SAVE")
	server.Kill()
	server.Start()
	if codes := rig.Warnings(t, start(t, server.Client()), tiers[0]); !slices.Equal(codes, []string{"evicted"}) {
		t.Errorf("after the restart, warnings = %q", codes)
	}
}

func TestANewNamespaceIsRefusedWhereAnyKeyMayBeEvicted(t *testing.T) {
	t.Parallel()
	server := limitedRedis(t, "allkeys-lru")
	refused := start(t, server.Client())
	if _, err := refused.Settings(ctx); !errors.Is(err, aggregator.ErrConflict) || !strings.Contains(err.Error(), "--allow-eviction") {
		t.Fatalf("Settings = %v, want a conflict that names the flag", err)
	}
	refused.Kill()
	if keys := keysLike(t, server, "*"); len(keys) > 0 {
		t.Errorf("the refused process has left %q", keys)
	}

	start(t, server.Client(), aggregator.WithAllowEviction()).Deliver(active, "1")
	later := start(t, server.Client())
	testkit.Must(t, holds(later, active, "1"))
	awaitRisk(t, later, "evicts_history")
	later.WantLoggedOnce("error", "may evict any")
}
