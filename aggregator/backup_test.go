package aggregator_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestRestoreGivesTheSameAnswersOnAnyServer(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	// Each target is the next one's source, so every kind of server is both.
	ns := forBackups(t, redistest.Real(t))
	agg := ns.Start()
	fillForBackup(t, ns, agg, 1)
	file := backupOf(t, agg)
	for _, target := range []struct {
		name   string
		client func(*testing.T) redis.UniversalClient
	}{
		{"redis", func(t *testing.T) redis.UniversalClient { return redistest.Real(t).Client() }},
		{"miniredis", func(t *testing.T) redis.UniversalClient { return redistest.Mini(t).Client() }},
		{"cluster", func(t *testing.T) redis.UniversalClient { return redistest.Cluster(t).Client() }},
		{"from the cluster", func(t *testing.T) redis.UniversalClient { return redistest.Real(t).Client() }},
	} {
		t.Run(target.name, func(t *testing.T) {
			agg := rig.Start(t, target.client(t), ns.Options()...)
			first, again := restore(t, agg, file), restore(t, agg, file)
			if first.Marks < 4400 || first.TooOldDays+first.Erased != 0 || first.Marks != again.Marks || time.Since(first.Began).Abs() > time.Hour {
				t.Errorf("restored %+v, and then %+v", first, again)
			}
			ns.WantModel(agg)
			file = backupOf(t, agg)
		})
	}
}

func TestRestoredKeysExpireWithTheirBuckets(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	rdb := ns.Client
	source := ns.Start()
	ns.Mark(source, "tenant:1", 0, testkit.Spaced(0, 3, 1200)...)
	ns.Mark(source, "tenant:2", 3*time.Hour, "7")
	ns.Mark(source, "tenant:2", 3*day, "7")
	restore(t, ns.Start(aggregator.WithPrefix("copy")), backupOf(t, source))
	compared := 0
	for _, key := range bucketKeys(t, rdb) {
		if key[0] == 'c' {
			original := rdb.TTL(ctx, "rollcall"+key[len("copy"):]).Val()
			if ttl := rdb.TTL(ctx, key).Val(); original <= 0 || (ttl-original).Abs() > time.Minute {
				t.Errorf("%s expires in %s, and its original in %s", key, ttl, original)
			}
			compared++
		}
	}
	testkit.Must(t, atLeast(compared, 6))
}

func TestRestoreMergesAndReportsWhatWasTooOld(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		ns := forBackups(t, s)
		source, target := ns.Start(), ns.Start(aggregator.WithPrefix("copy"))
		ns.Mark(source, "tenant:1", 0, "1", "ann")
		ns.Mark(source, "tenant:1", 4*day, "gone")
		file := backupOf(t, source)
		ns.Clock.Advance(2 * day)
		ns.Mark(target, "tenant:1", 0, "2", "bob", "ann")
		testkit.Must(t, target.Flush(ctx))

		var done, total int64
		following := aggregator.ReportProgress(ctx, func(d, t int64) { done, total = d, t })
		if r := testkit.Get(target.Restore(following, bytes.NewReader(file)))(t); r.Marks != 2 || r.TooOld != 5 || r.TooOldDays != 1 {
			t.Errorf("restored %+v, want 2 marks, and 5 too old of which 1 in a day", r)
		}
		if done != total || total != int64(len(file)) {
			t.Errorf("progress ended at %d of %d, want the %d bytes", done, total, len(file))
		}
		ns.WantModel(target)
		for _, key := range redistest.Keys(t, s.Client(), "copy:*:ordinals") {
			if s.Client().HExists(ctx, key, "gone").Val() {
				t.Error("a name that is in no kept bucket was given an ordinal")
			}
		}
	})
}

func TestRestoreIntoLongerRetentionShowsNoEmptyTime(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	source := ns.Start()
	ns.Mark(source, "active", 2*time.Hour, "in-an-hour")
	ns.Mark(source, "active", 2*day, "in-a-day")
	file, now := backupOf(t, source), ns.Clock.Now()
	longer := aggregator.WithKeep(aggregator.Keep{Minutes: day, Hours: 5 * day, Days: 9 * day})
	target := ns.Start(aggregator.WithPrefix("copy"), longer)
	restore(t, target, file)

	rig.WantUsers(t, target, aggregator.Between(now.Add(-121*time.Minute), now.Add(-119*time.Minute)).Widen(), "in-an-hour")
	rig.WantUsers(t, target, aggregator.Between(now.Add(-49*time.Hour), now.Add(-47*time.Hour)).Widen(), "in-a-day")
	if codes := rig.Warnings(t, target, aggregator.Last(8*day)); !slices.Contains(codes, "expired") {
		t.Errorf("days that the source had let expire warn %q", codes)
	}
}

func TestRestoreRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	rdb := ns.Client
	source := ns.Start()
	ns.Mark(source, "tenant:1", 0, "1", "ann", "bob")
	ns.Mark(source, "tenant:2", 0, "cy")
	file := backupOf(t, source)
	flipped := slices.Clone(file)
	flipped[len(file)-40]++
	for i, test := range []struct {
		file   []byte
		option aggregator.Option
		kind   error
		word   string
	}{
		{file[:len(file)-1], aggregator.WithMaxNames(9), aggregator.ErrBadRequest, "truncated"},
		{flipped, aggregator.WithMaxNames(9), aggregator.ErrBadRequest, "the backup is"},
		{file, aggregator.WithZone(time.UTC), aggregator.ErrConflict, "--zone Asia/Kathmandu"},
		{file, aggregator.WithMaxEvents(1), aggregator.ErrLimitExceeded, "--max-events"},
		{file, aggregator.WithMaxNames(2), aggregator.ErrLimitExceeded, "--max-names"},
	} {
		prefix := fmt.Sprint("copy", i)
		_, err := ns.Start(aggregator.WithPrefix(prefix), test.option).Restore(ctx, pipeOf(test.file))
		testkit.WantError(t, err, test.kind, test.word)
		for _, kind := range []string{"ordinals", "journal", "events"} {
			if keys := redistest.Keys(t, rdb, prefix+":*:"+kind); len(keys) > 0 {
				t.Errorf("the refusal %q left %q", err, keys)
			}
		}
	}
	full := ns.Start(aggregator.WithPrefix("full"), aggregator.WithMaxNames(3), aggregator.WithMaxEvents(2))
	restore(t, full, file)
	restore(t, full, file) // which needs no more room
	ns.WantModel(full)
}

func TestRestoreKeepsALargeStreamInAFileThatNobodySees(t *testing.T) {
	redistest.Slow(t)
	ns, folder := forBackups(t, redistest.Real(t)), t.TempDir()
	source, target := ns.Start(), ns.Start(aggregator.WithPrefix("copy"))
	ids := make([]string, 17_000)
	for i := range ids {
		ids[i] = fmt.Sprintf("%0256d", i)
	}
	ns.Mark(source, "active", day, ids...)
	file := backupOf(t, source)

	t.Setenv("TMPDIR", folder+"/missing")
	_, err := target.Restore(ctx, pipeOf(file))
	testkit.WantError(t, err, os.ErrNotExist, "TMPDIR")
	t.Setenv("TMPDIR", folder)
	testkit.Get(target.Restore(aggregator.ReportProgress(ctx, func(int64, int64) {
		if files, _ := os.ReadDir(folder); len(files) > 0 {
			t.Errorf("a crash now would leave %v", files)
		}
	}), pipeOf(file)))(t)
	rig.WantUsers(t, target, allKept, ids...)
}

func TestBackupOfAFullRedisHasThePendingMarks(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	server := redistest.Real(t)
	ns := forBackups(t, server)
	rdb := server.Client()
	source := ns.StartOn(rdb)
	fillForBackup(t, ns, source, 2)
	ns.Mark(source, "tenant:2", 0, "erased", "new")
	testkit.Must(t, ns.StartOn(rdb).Forget(ctx, "erased"))
	ns.Model.Erase("", "erased")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	testkit.WantError(t, source.Flush(ctx), aggregator.ErrUnavailable, "maxmemory")

	target := ns.StartOn(redistest.Real(t).Client())
	restore(t, target, backupOf(t, source))
	ns.WantModel(target)
}

func TestBackupKeepsAnEventWhoseUsersWereAllErased(t *testing.T) {
	t.Parallel()
	ns := forBackups(t, redistest.Real(t))
	source, target := ns.Start(), ns.Start(aggregator.WithPrefix("copy"))
	ns.Mark(source, "tenant:1", 0, "ann")
	testkit.Must(t, source.Flush(ctx))
	testkit.Must(t, source.Forget(ctx, "ann"))
	ns.Model.Erase("", "ann")
	file := backupOf(t, source)
	restore(t, target, file)
	if have, want := testkit.Get(target.Events(ctx))(t), testkit.Get(source.Events(ctx))(t); !slices.Equal(have, want) || !slices.Contains(have, "tenant:1") {
		t.Errorf("events = %q, want %q", have, want)
	}
	if bytes.Contains(file, []byte("ann")) {
		t.Error("the backup names an erased user")
	}
	ns.WantModel(target)
}
