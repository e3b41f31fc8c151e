package aggregator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

func TestEveryProcessWarnsForTheTimeInWhichMarksWereRefused(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	for name, c := range map[string]struct {
		limit  aggregator.Option
		refuse func(*rig.Process) error
		event  string
	}{
		"names": {aggregator.WithMaxNames(1), func(a *rig.Process) error { return errors.Join(a.MarkString("bob"), a.Flush(ctx)) }, "active"},
		"events": {aggregator.WithMaxEvents(1), func(a *rig.Process) error {
			return a.MarkBatchSync(ctx, aggregator.Marks{Event: "b", IDs: []string{"1"}})
		}, "b"},
		"buffer": {aggregator.WithMaxBuffer(1), func(a *rig.Process) error { return errors.Join(a.Mark(1), a.Mark(2)) }, "active"},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
				agg, other := rig.Start(t, s.Client(), clock, c.limit), rig.Start(t, s.Client(), clock)
				testkit.Must(t, other.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: []string{"ann"}}, aggregator.Marks{IDs: []string{"ann"}}))
				manual.Advance(10 * time.Minute)
				if c.refuse(agg) == nil {
					t.Fatal("nothing was refused")
				}
				testkit.Must(t, agg.Close(ctx))
				refusedAt := manual.Now().Truncate(time.Minute)
				manual.Advance(10 * time.Minute)

				event := other.In(c.event)
				for window, want := range map[aggregator.Window]bool{
					aggregator.Period("today"):                                true,
					aggregator.Between(refusedAt, refusedAt.Add(time.Minute)): true,
					aggregator.Between(refusedAt.Add(-time.Hour), refusedAt):  false,
					aggregator.Last(5 * time.Minute):                          false,
				} {
					warnings := testkit.Get(event.Count(ctx, window))(t).Warnings
					warns := slices.ContainsFunc(warnings, func(w aggregator.Warning) bool {
						return w.Code == "refused" && strings.Contains(w.Message, "--max-"+name)
					})
					if warns != want {
						t.Errorf("%v warns %v, want a refusal among them: %v", window, warnings, want)
					}
				}
			})
		})
	}
}

func TestUnusedNamesAreReclaimedBeforeAMarkIsRefused(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		// Time stands still, so no background task begins a reclaim of its own.
		rdb := s.Client()
		redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
			agg := rig.Start(t, rdb, aggregator.WithMaxNames(100), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
			kept := testkit.Names("user-", 0, 20)
			agg.MarkAll(aggregator.DefaultEvent, kept...)
			for round := 1; round <= 2; round++ {
				testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: testkit.Names("user-", 1000*round, 75)}))
				testkit.Must(t, agg.DropEvent(ctx, "trial"))
			}
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Names("user-", 20, 80)}))
			rig.WantUsers(t, agg, twoHours, testkit.Names("user-", 0, 100)...)
			if warnings := testkit.Get(agg.Count(ctx, twoHours))(t).Warnings; len(warnings) > 0 {
				t.Errorf("warnings = %v", warnings)
			}
			testkit.WantError(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"one too many"}}), aggregator.ErrLimitExceeded)
		})
	})
}

func TestADictionaryNearItsLimitIsReclaimedInTheBackground(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	rdb := s.Client()
	redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
		agg := rig.Start(t, rdb, aggregator.WithMaxNames(100), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: testkit.Names("user-", 0, 85)}))
		testkit.Must(t, agg.DropEvent(ctx, "trial"))
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: testkit.Names("user-", 100, 10)}))
		time.Sleep(10 * time.Second)
		if names := testkit.Get(agg.Usage(ctx))(t).Names; names != 10 {
			t.Errorf("%d names are left, want 10", names)
		}
	})
}

func TestUnusedNamesAreReclaimedEachWeek(t *testing.T) {
	t.Parallel()
	s := redistest.Mini(t)
	agg := rig.Start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
	admin := rig.Admin(rig.Store(s.Client(), time.Now))
	began := time.Now()
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: []string{"ann", "bob"}}, aggregator.Marks{IDs: []string{"bob"}}))
	testkit.Must(t, agg.DropEvent(ctx, "trial"))
	for _, c := range []struct{ days, names int }{{0, 2}, {6, 2}, {8, 1}} {
		s.Mini.SetTime(began.AddDate(0, 0, c.days))
		redistest.Eventually(t, time.Minute, func() error { return admin.ReclaimWeekly(ctx) }) // the aggregator's own task may be at it
		if names := testkit.Get(agg.Usage(ctx))(t).Names; names != c.names {
			t.Errorf("after %d days there are %d names, want %d", c.days, names, c.names)
		}
	}
}

func TestLostOrdinalsAreRebuiltFromTheNames(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	names := testkit.Names("user-", 0, 8000) // more in a lane than one step rebuilds
	gone, key := names[0], "rollcall:{"+bitpage.LaneOf(names[0]).String()+"}:ordinals"
	for name, first := range map[string]func(*testing.T, *rig.Process){
		"by a flush": func(t *testing.T, agg *rig.Process) {
			testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: names[1:]}))
		},
		"by an erase": func(*testing.T, *rig.Process) {},
		"by a query": func(t *testing.T, agg *rig.Process) {
			for id, isActive := range testkit.Get(agg.Check(ctx, twoHours, names))(t).Active {
				if isActive == (id == gone) {
					t.Fatalf("%s is active: %v", id, isActive)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				earlier := rig.Start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
				testkit.Must(t, earlier.MarkBatchSync(ctx, aggregator.Marks{IDs: names}))
				testkit.Must(t, errors.Join(earlier.Forget(ctx, gone), earlier.Close(ctx)))
				s.Do("DEL", key)

				agg := rig.Start(t, s.Client())
				first(t, agg)
				testkit.Must(t, agg.ForgetMany(ctx, names[1:400]))
				rig.WantUsers(t, agg, twoHours, names[400:]...)
				if held := testkit.Get(agg.Usage(ctx))(t).Names; held != len(names)-400 {
					t.Errorf("the dictionary has %d names, want %d", held, len(names)-400)
				}
			})
		})
	}
}

func TestAnEraseCountsTheUsersWhoHadMarksOrWereErasedBefore(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		agg, yesterday := rig.Start(t, rdb, aggregator.WithKeep(aggregator.Keep{Days: 10 * day})), time.Now().Add(-day)
		testkit.Must(t, agg.MarkBatchSync(ctx,
			aggregator.Marks{Event: "plain", IDs: testkit.Numbers(1000, bitpage.BusyUsers)},
			aggregator.Marks{Event: "packed", At: yesterday, IDs: testkit.Numbers(3000, bitpage.BusyUsers)},
			aggregator.Marks{Event: "sheet", IDs: []string{"1", "2", "ann", "bob"}}))
		foldNow(t, rdb, time.Now)
		testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "journal", IDs: []string{"3", "cy"}}))
		testkit.Must(t, agg.MarkBatch(aggregator.Marks{Event: "pending", IDs: []string{"4", "di"}}))

		for _, c := range []struct {
			event string
			ids   []string
			want  int
		}{
			{"", []string{"999", "nobody"}, 0},
			{"", []string{"999", "nobody"}, 0}, // a repeat does not make them known
			{"plain", []string{"3001", "3001"}, 0},
			{"plain", []string{"3001"}, 0},
			{"plain", []string{"2", "bob", "4", "1001"}, 1},
			{"", []string{"1000", "3000", "1", "ann", "3", "cy", "4", "di", "di", "998", "stranger"}, 8},
			{"", []string{"1000", "ann", "997"}, 2},
			{"", testkit.Spaced(1500, 100, 20), 10},
			{"sheet", []string{"2", "bob", "3001"}, 2},
		} {
			if known := testkit.Get(agg.Erase(ctx, c.event, c.ids))(t); known != c.want {
				t.Errorf("erasing %q from %q knew %d, want %d", c.ids, c.event, known, c.want)
			}
		}
		rig.WantUsers(t, agg.In("sheet"), twoHours)

		// Users who come after an erase that did not know them are known from then on.
		late := rig.Start(t, rdb)
		testkit.Must(t, late.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"999", "nobody"}}))
		for range 2 {
			if known := testkit.Get(agg.Erase(ctx, "", []string{"999", "nobody"}))(t); known != 2 {
				t.Errorf("erasing users who came later knew %d, want 2", known)
			}
		}
	})
}

func TestEveryRemovalIsLoggedWithoutIDs(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	core, logs := observer.New(zap.InfoLevel)
	agg := rig.Start(t, redistest.Mini(t).Client(), aggregator.WithLogger(zap.New(core)))
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: []string{"secret-1", "secret-2", "secret-3", "secret-4"}}))
	testkit.Must(t, errors.Join(
		agg.Forget(ctx, "secret-1"),
		agg.In("a").Forget(ctx, "secret-2", "secret-3"),
		agg.DropEvent(ctx, "a")))
	testkit.Get(agg.Reclaim(ctx))(t)
	testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 9 * day}, true))(t)

	var lines []string
	for _, entry := range logs.All() {
		lines = append(lines, fmt.Sprint(entry.Message, " ", entry.ContextMap()))
	}
	want := []string{
		"erased users map[users:1]",
		"erased users map[event:a users:2]",
		"dropped an event map[event:a]",
		"reclaimed unused names map[names:3]",
		"the retention has been changed map[minutes_hours_days:2h 8d 9d]",
	}
	if !slices.Equal(lines, want) {
		t.Errorf("logged:\n%s\nwant:\n%s", strings.Join(lines, "\n"), strings.Join(want, "\n"))
	}
}
