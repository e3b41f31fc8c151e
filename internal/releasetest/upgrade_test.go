package releasetest_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/redistest"
	"github.com/rollcall/rollcall/internal/releasetest"
	"github.com/rollcall/rollcall/internal/store"
	"github.com/rollcall/rollcall/internal/upkeep"
)

func TestTheReleaseAndTodaysCodeAgreeSideBySide(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		release, now := s.release(), time.Now()
		mark(release, history(now), "--sync")
		one, two := s.today(), s.today()
		newOracle(t, now, history(now), nil).check(t, one) // so that its cache is warm

		l := startLoad(t, now, history(now), releasedActor(release), todaysActor(t, one), todaysActor(t, two))
		l.awaitRounds(6)
		want := l.finish()
		must(t, errors.Join(release.Flush(), one.Flush(t.Context()), two.Flush(t.Context())))

		t.Run("the release", func(t *testing.T) { want.checkRelease(t, release) })
		t.Run("a process that took part", func(t *testing.T) { want.check(t, one) })
		t.Run("a new process", func(t *testing.T) { want.check(t, s.today()) })
		s.wantFormat(1)
		if keys := slices.Concat(s.keys("*}:journal"), s.keys("*}:sheet:*")); len(keys) > 0 {
			t.Errorf("keys that the release does not know: %q", keys)
		}
		release.Stop()
	})
}

func TestTheReleaseRefusesACursorThatItWouldMisread(t *testing.T) {
	server := redistest.Real(t)
	release := releasetest.Serve(t, "--redis", server.URL())
	release.Run("mark", "1", "2", "--sync")
	today, err := aggregator.New(server.Client())
	must(t, err)
	defer func() { must(t, today.Close(t.Context())) }()
	plain := aggregator.Last(time.Hour)
	for window, refused := range map[aggregator.Window]bool{plain: false, plain.AtLeast(1, aggregator.Day): true} {
		first, err := today.List(t.Context(), window, aggregator.Paging{Limit: 1})
		must(t, err)
		if err := release.Try("list", "--cursor", first.NextCursor); (err != nil) != refused {
			t.Errorf("the release's list = %v, want it refused: %t", err, refused)
		}
	}
}

func TestAnUpgradeUnderLoadLosesNothing(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		release, now := s.release(), time.Now()
		// The load erases nobody of this event, and adds nobody to it.
		untouched := []aggregator.Marks{
			{Event: "archive", At: now, IDs: slices.Concat(spaced(300_000, 1, 1500), []string{"16000000", "keeper"})},
			{Event: "archive", At: now.Add(-5 * time.Hour), IDs: []string{"300001", "keeper"}},
			{Event: "archive", At: now.Add(-9 * day), IDs: spaced(300_000, 5, 2000)},
		}
		old := slices.Concat(history(now), untouched)
		mark(release, old, "--sync")
		before := newOracle(t, now, old, nil)
		before.checkRelease(t, release)
		release.Stop()
		warm, processes := s.today(), []*aggregator.Aggregator{s.today(), s.today(), s.today()}
		before.check(t, warm)
		archive, err := warm.Event("archive")
		must(t, err)

		l := startLoad(t, now, old, todaysActor(t, processes[0]), todaysActor(t, processes[1]), todaysActor(t, processes[2]))
		l.awaitRounds(3)
		upgrader, upgraded := s.today(), make(chan error, 1)
		go func() { upgraded <- upgrader.Upgrade(t.Context(), true) }() // the release wrote a moment ago
		for before.checkBuckets(t, "archive", archive); len(upgraded) == 0; {
			before.checkBuckets(t, "archive", archive)
		}
		must(t, <-upgraded)
		for range 3 {
			before.checkBuckets(t, "archive", archive)
			l.awaitRounds(2)
		}
		want := l.finish()
		for _, agg := range processes {
			must(t, agg.Flush(t.Context()))
		}

		s.wantFormat(2)
		t.Run("a reader from before", func(t *testing.T) { want.check(t, warm) })
		t.Run("a process that took part", func(t *testing.T) { want.check(t, processes[0]) })
		must(t, s.keeper().Fold(t.Context(), bitpage.AllLanes))
		t.Run("a new process", func(t *testing.T) { want.check(t, s.today()) })
		if len(s.keys("*}:sheet:*")) == 0 {
			t.Error("nothing was written in format 2")
		}
	})
}

func (s site) keeper() *upkeep.Keeper {
	return upkeep.New(store.New(s.connect(), store.Config{Prefix: "rollcall", Now: time.Now}))
}

func TestAnUpgradeIsRefusedWhileTheReleaseWrites(t *testing.T) {
	// All in the lane of the release's only write.
	for name, afterwards := range map[string]func(site, *aggregator.Aggregator) error{
		"as the last": func(site, *aggregator.Aggregator) error { return nil },
		"before a new process's mark": func(s site, agg *aggregator.Aggregator) error {
			return agg.MarkBatchSync(s.t.Context(), aggregator.Marks{IDs: []string{"3"}})
		},
		"before a new process's erase": func(s site, agg *aggregator.Aggregator) error { return agg.Forget(s.t.Context(), "2") },
	} {
		t.Run(name, func(t *testing.T) {
			s := oneServer(t)
			release := s.release()
			release.Run("mark", "--sync", "1", "2")
			agg := s.today()
			must(t, afterwards(s, agg))
			if err := agg.Upgrade(t.Context(), false); !errors.Is(err, aggregator.ErrUpgradeRefused) {
				t.Fatalf("Upgrade = %v, want ErrUpgradeRefused", err)
			}
			s.wantFormat(1)
			release.Run("mark", "--sync", "4")
			release.Stop()

			// A minute later, during which only new processes have written.
			must(t, agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: []string{"5"}}))
			must(t, s.connect().HIncrBy(t.Context(), "rollcall:{i0}:state", "released", -60).Err())
			must(t, agg.MarkBatchSync(t.Context(), aggregator.Marks{IDs: []string{"6"}}))
			must(t, agg.Upgrade(t.Context(), false))
			s.wantFormat(2)
		})
	}
}

func TestAfterAForcedUpgradeTheReleaseStopsAndWritesNothingUnseen(t *testing.T) {
	onEachSite(t, func(t *testing.T, s site) {
		release, began := s.release(), time.Now()
		release.Run("mark", "--sync", "--event", "review", "0")
		reader := s.today()
		review, err := reader.Event("review")
		must(t, err)
		var mu sync.Mutex
		acknowledged := []string{"0"}
		// wantAllSeen also keeps the reader's cache warm, so that it would miss a write that no journal tells of.
		wantAllSeen := func() []string {
			mu.Lock()
			want := slices.Clone(acknowledged)
			mu.Unlock()
			listing, err := review.List(t.Context(), aggregator.Between(began.Add(-time.Minute), began.Add(time.Hour)), aggregator.Paging{Limit: 100_000})
			must(t, err)
			if missing := slices.DeleteFunc(want, func(id string) bool { return slices.Contains(listing.IDs, id) }); len(missing) > 0 {
				t.Fatalf("the release has delivered %q, whom a warm reader lacks", missing)
			}
			return listing.IDs
		}

		const writers = 3
		var running sync.WaitGroup
		var rounds, ended atomic.Int64
		defer running.Wait()
		var giveUp atomic.Bool
		defer giveUp.Store(true)
		for i := range writers {
			running.Go(func() {
				defer ended.Add(1)
				for n := 1 + i; !giveUp.Load(); n += writers {
					ids := []string{[]string{strconv.Itoa(n), strconv.Itoa(2*bitpage.Bits - n), fmt.Sprint("user-", n)}[i]}
					if releasedActor(release).markSync(aggregator.Marks{Event: "review", At: time.Now(), IDs: ids}) != nil {
						return
					}
					mu.Lock()
					acknowledged = append(acknowledged, ids...)
					mu.Unlock()
					rounds.Add(1)
				}
			})
		}
		await := func(what string, done func() bool) {
			redistest.Eventually(t, generous, func() error {
				if wantAllSeen(); !done() {
					return errors.New("waiting for " + what)
				}
				return nil
			})
		}
		await("the release's marks", func() bool { return rounds.Load() >= 5*writers })
		must(t, s.today().Upgrade(t.Context(), true))
		atTheUpgrade := wantAllSeen()
		await("the release to stop", func() bool { return ended.Load() == writers })

		// It is on its way out, and does nothing more meanwhile.
		for _, command := range [][]string{
			{"mark", "--sync", "--event", "review", strconv.Itoa(9 * bitpage.Bits)}, // in a lane that was never used
			{"forget", "0"},
			{"count", "--event", "review"},
		} {
			if release.Try(command...) == nil {
				t.Errorf("the release still does %q", command)
			}
		}
		if err, log := release.AwaitExit(), release.Logged(); err == nil || !strings.Contains(log, "holds storage format") || !strings.Contains(log, "upgrade rollcall") {
			t.Errorf("the release ended with %v, want a failure whose log names the format and the cure: %s", err, log)
		}
		reader = s.today() // which has no cache to hide a write
		review, err = reader.Event("review")
		must(t, err)
		if inTheEnd := wantAllSeen(); !slices.Equal(inTheEnd, atTheUpgrade) {
			t.Errorf("Redis had %q after the upgrade, and now has %q", atTheUpgrade, inTheEnd)
		}
	})
}

// The release looks at the meta only now and then, so here the lanes' erase stamps have to stop it.
func TestAnIdleReleaseDeliversNoMarkAfterAForcedUpgrade(t *testing.T) {
	s := oneServer(t)
	release := releasetest.Serve(t, append(s.flags, "--flush-interval", "1h", "--shutdown-timeout", "200ms")...)
	upgrader := s.keeper()
	release.Run("mark", "--sync", "1")
	must(t, upgrader.Upgrade(t.Context(), true))
	if release.Try("mark", "--sync", "2") == nil {
		t.Error("the release has acknowledged a mark")
	}
	keys := s.keys("*}:plain:d*")
	if len(keys) != 1 || s.connect().BitCount(t.Context(), keys[0], nil).Val() != 1 {
		t.Errorf("the day's pages are %q, want one with only the first user", keys)
	}
}
