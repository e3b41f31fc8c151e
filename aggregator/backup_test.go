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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func TestRestoreGivesTheSameAnswersOnAnyServer(t *testing.T) {
	// Each target is the next one's source, so every kind of server is both.
	a, rdb := newArchive(t), redistest.Real(t).Client()
	agg := a.open(t, rdb)
	a.fill(t, agg, rdb, 1)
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
			agg := a.open(t, target.client(t))
			first, again := restore(t, agg, file), restore(t, agg, file)
			if first.Marks < 4400 || first.TooOldDays+first.Erased != 0 || first.Marks != again.Marks || time.Since(first.Began).Abs() > time.Hour {
				t.Errorf("restored %+v, and then %+v", first, again)
			}
			a.want(t, agg)
			file = backupOf(t, agg)
		})
	}
}

func TestRestoredKeysExpireWithTheirBuckets(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source := a.open(t, rdb)
	a.mark(t, source, "tenant:1", 0, spaced(0, 3, 1200)...)
	a.mark(t, source, "tenant:2", 3*time.Hour, "7")
	a.mark(t, source, "tenant:2", 3*day, "7")
	restore(t, a.open(t, rdb, aggregator.WithPrefix("copy")), backupOf(t, source))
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
	must(t, atLeast(compared, 6))
}

func TestRestoreMergesAndReportsWhatWasTooOld(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		a := newArchive(t)
		source, target := a.open(t, s.Client()), a.open(t, s.Client(), aggregator.WithPrefix("copy"))
		a.mark(t, source, "tenant:1", 0, "1", "ann")
		a.mark(t, source, "tenant:1", 4*day, "gone")
		file := backupOf(t, source)
		a.clock.Advance(2 * day)
		a.mark(t, target, "tenant:1", 0, "2", "bob", "ann")
		must(t, target.Flush(ctx))

		var done, total int64
		following := aggregator.ReportProgress(ctx, func(d, t int64) { done, total = d, t })
		if r := got(target.Restore(following, bytes.NewReader(file)))(t); r.Marks != 2 || r.TooOld != 5 || r.TooOldDays != 1 {
			t.Errorf("restored %+v, want 2 marks, and 5 too old of which 1 in a day", r)
		}
		if done != total || total != int64(len(file)) {
			t.Errorf("progress ended at %d of %d, want the %d bytes", done, total, len(file))
		}
		a.want(t, target)
		for _, key := range redisKeys(t, s.Client(), "copy:*:ordinals") {
			if s.Client().HExists(ctx, key, "gone").Val() {
				t.Error("a name that is in no kept bucket was given an ordinal")
			}
		}
	})
}

func TestRestoreIntoLongerRetentionShowsNoEmptyTime(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source := a.open(t, rdb)
	a.mark(t, source, "active", 2*time.Hour, "in-an-hour")
	a.mark(t, source, "active", 2*day, "in-a-day")
	file, now := backupOf(t, source), a.clock.Now()
	longer := aggregator.WithKeep(aggregator.Keep{Minutes: day, Hours: 5 * day, Days: 9 * day})
	target := a.open(t, rdb, aggregator.WithPrefix("copy"), longer)
	restore(t, target, file)

	wantUsers(t, target, aggregator.Between(now.Add(-121*time.Minute), now.Add(-119*time.Minute)).Widen(), "in-an-hour")
	wantUsers(t, target, aggregator.Between(now.Add(-49*time.Hour), now.Add(-47*time.Hour)).Widen(), "in-a-day")
	if codes := warningCodes(t, target, aggregator.Last(8*day)); !slices.Contains(codes, "expired") {
		t.Errorf("days that the source had let expire warn %q", codes)
	}
}

func TestRestoreRefusesBeforeItWrites(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source := a.open(t, rdb)
	a.mark(t, source, "tenant:1", 0, "1", "ann", "bob")
	a.mark(t, source, "tenant:2", 0, "cy")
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
		_, err := a.open(t, rdb, aggregator.WithPrefix(prefix), test.option).Restore(ctx, pipeOf(test.file))
		wantError(t, err, test.kind, test.word)
		for _, kind := range []string{"ordinals", "journal", "events"} {
			if keys := redisKeys(t, rdb, prefix+":*:"+kind); len(keys) > 0 {
				t.Errorf("the refusal %q left %q", err, keys)
			}
		}
	}
	full := a.open(t, rdb, aggregator.WithPrefix("full"), aggregator.WithMaxNames(3), aggregator.WithMaxEvents(2))
	restore(t, full, file)
	restore(t, full, file) // which needs no more room
	a.want(t, full)
}

func TestRestoreKeepsALargeStreamInAFileThatNobodySees(t *testing.T) {
	a, rdb, folder := newArchive(t), redistest.Real(t).Client(), t.TempDir()
	source, target := a.open(t, rdb), a.open(t, rdb, aggregator.WithPrefix("copy"))
	ids := make([]string, 17_000)
	for i := range ids {
		ids[i] = fmt.Sprintf("%0256d", i)
	}
	a.mark(t, source, "active", day, ids...)
	file := backupOf(t, source)

	t.Setenv("TMPDIR", folder+"/missing")
	_, err := target.Restore(ctx, pipeOf(file))
	wantError(t, err, os.ErrNotExist, "TMPDIR")
	t.Setenv("TMPDIR", folder)
	got(target.Restore(aggregator.ReportProgress(ctx, func(int64, int64) {
		if files, _ := os.ReadDir(folder); len(files) > 0 {
			t.Errorf("a crash now would leave %v", files)
		}
	}), pipeOf(file)))(t)
	wantUsers(t, target, allKept, ids...)
}

func TestBackupOfAFullRedisHasThePendingMarks(t *testing.T) {
	a, server := newArchive(t), redistest.Real(t)
	rdb := server.Client()
	source := a.open(t, rdb)
	a.fill(t, source, rdb, 2)
	a.mark(t, source, "tenant:2", 0, "erased", "new")
	must(t, a.open(t, rdb).Forget(ctx, "erased"))
	a.remove("", "erased")
	server.Do("CONFIG", "SET", "maxmemory", "1")
	wantError(t, source.Flush(ctx), aggregator.ErrUnavailable, "maxmemory")

	target := a.open(t, redistest.Real(t).Client())
	restore(t, target, backupOf(t, source))
	a.want(t, target)
}

func TestBackupKeepsAnEventWhoseUsersWereAllErased(t *testing.T) {
	a, rdb := newArchive(t), redistest.Real(t).Client()
	source, target := a.open(t, rdb), a.open(t, rdb, aggregator.WithPrefix("copy"))
	a.mark(t, source, "tenant:1", 0, "ann")
	must(t, source.Flush(ctx))
	must(t, source.Forget(ctx, "ann"))
	a.remove("", "ann")
	file := backupOf(t, source)
	restore(t, target, file)
	if have, want := got(target.Events(ctx))(t), got(source.Events(ctx))(t); !slices.Equal(have, want) || !slices.Contains(have, "tenant:1") {
		t.Errorf("events = %q, want %q", have, want)
	}
	if bytes.Contains(file, []byte("ann")) {
		t.Error("the backup names an erased user")
	}
	a.want(t, target)
}
