package releasetest_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/releasetest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func (s site) release(flags ...string) *releasetest.Sidecar {
	return releasetest.Serve(s.t, slices.Concat(s.flags, []string{"--zone", zoneName, "--keep-days", "60d", "--flush-interval", "100ms"}, flags)...)
}

// createInFormat1 leaves an empty namespace as the first release made it, which the last one keeps in format 1.
func (s site) createInFormat1() {
	var keys []redistest.Key
	format1Fixtures[0].read(s.t, keysFile, &keys)
	meta := keys[slices.IndexFunc(keys, func(key redistest.Key) bool { return key.Name == metaKey })].Hash
	fields := []any{"keep_days", "60d", "created", time.Now().Unix()}
	for _, field := range []string{"format", "zone", "keep_minutes", "keep_hours", "epoch"} {
		fields = append(fields, field, meta[field])
	}
	testkit.Must(s.t, s.Connect().HSet(s.t.Context(), metaKey, fields...).Err())
}

// releaseWithHistory starts the last release, and has it write the history.
func (s site) releaseWithHistory(flags ...string) (*releasetest.Sidecar, *oracle) {
	release := s.release(flags...)
	want := newOracle(time.Now())
	mark(s.t, release, history(want.Now))
	want.mark(history(want.Now)...)
	testkit.Must(s.t, want.checkSidecar(release)) // so that its cache is warm
	return release, want
}

// changeRetention has the actors take turns to lower and raise it.
func (l *load) changeRetention(first, second actor) {
	for i, keep := range []aggregator.Keep{{Hours: 8 * day, Days: 55 * day}, {Hours: 6 * day, Days: 50 * day}, {Hours: 6 * day, Days: 70 * day}, {Hours: 6 * day, Days: 90 * day}} {
		testkit.Must(l.t, []actor{first, second}[i%2].setKeep(keep))
		l.note(func(o *oracle) { o.Keep.Hours, o.Keep.Days = keep.Hours, keep.Days })
		l.awaitRounds(1)
	}
}

// dayKey has a key's lane, form, date, page, and event or slot.
var dayKey = regexp.MustCompile(`^(.*?}:)(\w+):d(\d{8}):(\d+):(.*)$`)

// wantDaysKept checks that each day is due to go, by its TTL or else by the expiry list, but not before its retention ends.
func (s site) wantDaysKept(keep time.Duration) {
	s.t.Helper()
	rdb, ctx, keys := s.Connect(), s.t.Context(), redistest.Keys(s.t, s.Connect(), "*}:*:d2???????:*")
	if len(keys) == 0 {
		s.t.Fatal("there are no days")
	}
	for _, key := range keys {
		parts := dayKey.FindStringSubmatch(key)
		lane, form, date, page, event := parts[1], parts[2], parts[3], parts[4], parts[5]
		start, err := time.ParseInLocation("20060102", date, zone)
		testkit.Must(s.t, err)
		ttl := rdb.TTL(ctx, key).Val()
		// A key may have been packed meanwhile, and a drop can leave a sheet with only its header.
		if ttl == -2 || (form == "sheet" && rdb.StrLen(ctx, key).Val() <= headerBytes) {
			continue
		}
		due := time.Now().Add(ttl)
		if ttl == -1 {
			member := "page:d" + date + ":" + page + ":" + event
			if form == "sheet" {
				member = "sheets:d" + date + ":" + page
			}
			due = time.Unix(int64(rdb.ZScore(ctx, lane+"expiry", member).Val()), 0)
		}
		if ends := start.Add(day + keep); due.Before(ends) || due.After(ends.Add(day)) {
			s.t.Fatalf("%s has the TTL %v and is due at %v, but its retention ends at %v", key, ttl, due, ends)
		}
	}
}

// wantAgreement has processes of both versions answer, with warm caches and without.
func (s site) wantAgreement(want *oracle, release *releasetest.Sidecar, today *rig.Process) {
	s.t.Helper()
	for who, err := range map[string]error{
		"the release that took part":       want.checkSidecar(release),
		"today's process that took part":   want.check(s.t.Context(), today),
		"that process, with a maximum age": want.checkAged(s.t.Context(), today),
		"a new process of the release":     want.checkSidecar(releasetest.Serve(s.t, s.flags...)),
		"a new process of today":           want.check(s.t.Context(), open(s.t, s.Connect())),
	} {
		if err != nil {
			s.t.Errorf("%s: %v", who, err)
		}
	}
	s.wantDaysKept(want.Keep.Days)
}

func TestTheReleaseAndTodaysCodeAgreeSideBySide(t *testing.T) {
	t.Parallel()
	onServerAndCluster(t, func(t *testing.T, s site) {
		release, want := s.releaseWithHistory()
		today := open(t, s.Connect())
		testkit.Must(t, want.check(t.Context(), today))
		testkit.Must(t, want.checkAged(t.Context(), today))

		l := newLoad(t, want)
		l.inFormat2.Store(true)
		l.add(releasedActor{release})
		l.add(todaysActor{t, today})
		l.awaitRounds(2)
		l.changeRetention(releasedActor{release}, todaysActor{t, today})
		s.wantAgreement(l.finish(), release, today)
		release.Stop()
	})
}

// Today's code takes the TTLs off the days there, and the release puts them back.
func TestBothVersionsAgreeOnARedisThatEvicts(t *testing.T) {
	t.Parallel()
	s := serverSite(t, redistest.Real(t, "--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru"))
	release, want := s.releaseWithHistory()
	today, rdb := open(t, s.Connect()), s.Connect()
	testkit.Must(t, want.check(t.Context(), today))
	redistest.Eventually(t, 2*generous, func() error { return rdb.HGet(t.Context(), metaKey, "no_ttl_at").Err() })
	for _, key := range redistest.Keys(s.t, s.Connect(), "*}:packed:d2*") {
		if ttl := rdb.TTL(t.Context(), key).Val(); ttl > 0 {
			t.Fatalf("%s still has a TTL of %v", key, ttl)
		}
	}

	l := newLoad(t, want)
	l.inFormat2.Store(true)
	l.add(releasedActor{release})
	l.add(todaysActor{t, today})
	l.awaitRounds(2)
	s.wantDaysKept(want.Keep.Days)
	l.changeRetention(todaysActor{t, today}, releasedActor{release})
	s.wantAgreement(l.finish(), release, today)
}

func TestAMigrationWhileTheReleaseWritesLosesNothing(t *testing.T) {
	t.Parallel()
	onServerAndCluster(t, func(t *testing.T, s site) {
		s.createInFormat1()
		release, want := s.releaseWithHistory()
		l := newLoad(t, want)
		l.add(releasedActor{release})
		l.add(releasedActor{s.release()})
		l.awaitRounds(2)
		s.wantFormat("1")

		today := open(t, s.Connect())
		l.add(todaysActor{t, today})
		l.awaitRounds(2)
		s.wantFormat("2")
		l.inFormat2.Store(true)
		l.changeRetention(todaysActor{t, today}, releasedActor{release})
		s.wantAgreement(l.finish(), release, today)
		release.Stop()
	})
}

// The release goes on in format 1 until it next reads the meta, and no journal tells of those writes.
func TestWhatTheReleaseWritesBeforeItNoticesTheMigrationIsSeen(t *testing.T) {
	t.Parallel()
	releasetest.Binary(t) // which may take minutes
	// It reads the meta once a second, so now and then it notices too soon.
	redistest.Eventually(t, generous, func() error {
		s, ctx := serverSite(t, redistest.Real(t)), t.Context()
		s.createInFormat1()
		release, want := s.release("--flush-interval", "1h"), newOracle(time.Now())
		defer release.Stop()
		deliver := func(event string, ids ...string) {
			batch := []aggregator.Marks{{Event: event, At: want.Now, IDs: ids}}
			mark(t, release, batch)
			want.mark(batch...)
		}
		deliver("active", "1")
		deliver("course:7", "1", "ann")
		warm := open(t, s.connectToRead()) // which fills its cache without migrating
		testkit.Must(t, want.check(ctx, warm))

		today := open(t, s.Connect())
		_, err := today.Settings(ctx)
		testkit.Must(t, err)
		s.wantFormat("2")
		deliver("course:7", "2", "ann")
		if journals := redistest.Keys(s.t, s.Connect(), "*}:journal"); len(journals) > 0 {
			return fmt.Errorf("the release has written in format 2: %q", journals)
		}
		testkit.Must(t, want.check(ctx, warm))
		own := aggregator.Marks{Event: "course:7", At: want.Now, IDs: []string{"3", "bob"}}
		testkit.Must(t, today.MarkBatchSync(ctx, own))
		want.mark(own)
		deliver("course:7", "4", "bob")
		testkit.Must(t, want.check(ctx, warm))
		s.wantAgreement(want, release, today)
		return nil
	})
}

// Nobody migrates here, so the reader's cache has no journal to follow.
func TestAUserWhoMayNotWriteKeepsUpWithTheReleaseInFormat1(t *testing.T) {
	t.Parallel()
	onServerAndCluster(t, func(t *testing.T, s site) {
		s.createInFormat1()
		release, want := s.releaseWithHistory()
		reader, l := open(t, s.connectToRead()), newLoad(t, want)
		for n := range 5 {
			testkit.Must(t, want.check(t.Context(), reader))
			testkit.Must(t, l.round(n, releasedActor{release}, releasedActor{release}))
			testkit.Must(t, release.Flush())
			want.Now = time.Now()
		}
		testkit.Must(t, want.check(t.Context(), reader))

		// An erase alone must show too.
		release.Run("forget", "7", "ann")
		want.forget("", "7", "ann")
		testkit.Must(t, want.check(t.Context(), reader))
		s.wantFormat("1")
	})
}

// No process of today is left to set the format again, so only the lanes can tell the release of it.
func TestTheReleaseFindsTodaysSheetsAfterTheMetaHasLostItsFormat(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*releasetest.Sidecar, *oracle){
		"to read": func(*releasetest.Sidecar, *oracle) {},
		"to write": func(release *releasetest.Sidecar, want *oracle) {
			mark(t, release, inSheets(want.Now, 1))
			want.mark(inSheets(want.Now, 1)...)
		},
		"to erase": func(release *releasetest.Sidecar, want *oracle) {
			release.Run("forget", "100000", "user-5")
			want.forget("", "100000", "user-5")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := serverSite(t, redistest.Real(t))
			s.createInFormat1()
			before, want := s.releaseWithHistory()
			before.Stop()
			today := open(t, s.Connect())
			testkit.Must(t, today.MarkBatchSync(t.Context(), inSheets(want.Now, 0)...))
			want.mark(inSheets(want.Now, 0)...)
			testkit.Must(t, today.Close(t.Context()))

			testkit.Must(t, s.Connect().HSet(t.Context(), metaKey, "format", "1").Err())
			release := s.release()
			use(release, want)
			testkit.Must(t, want.checkSidecar(release))
			s.wantFormat("2")
			testkit.Must(t, want.check(t.Context(), open(t, s.Connect())))
		})
	}
}

func TestBothVersionsRecoverFromAFailoverThatTakesTheMigrationBack(t *testing.T) {
	t.Parallel()
	s, ctx := lossySites["the meta's shard fails over"](t), t.Context()
	s.createInFormat1()
	release, want := s.releaseWithHistory()
	s.cut()
	today := open(t, s.Connect())
	markOnBoth := func(offset int) {
		testkit.Must(t, today.MarkBatch(inSheets(want.Now, offset)...))
		markPending(t, release, inSheets(want.Now, offset+1))
		want.mark(slices.Concat(inSheets(want.Now, offset), inSheets(want.Now, offset+1))...)
		redistest.Eventually(t, generous, func() error {
			if err := want.checkSidecar(release); err != nil {
				return fmt.Errorf("the release: %w", err)
			}
			return want.check(ctx, today)
		})
		s.wantFormat("2")
	}
	markOnBoth(0)
	s.lose()
	markOnBoth(2)
	s.wantAgreement(want, release, today)
}
