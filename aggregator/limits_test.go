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
	"github.com/rollcall/rollcall/internal/testkit/redistest"
)

func textIDs(first, count int) (ids []string) {
	for _, number := range spaced(first, 1, count) {
		ids = append(ids, "user-"+number)
	}
	return ids
}

func TestEveryProcessWarnsForTheTimeInWhichMarksWereRefused(t *testing.T) {
	for name, c := range map[string]struct {
		limit  aggregator.Option
		refuse func(*aggregator.Aggregator) error
		event  string
	}{
		"names": {aggregator.WithMaxNames(1), func(a *aggregator.Aggregator) error { return errors.Join(a.MarkString("bob"), a.Flush(ctx)) }, "active"},
		"events": {aggregator.WithMaxEvents(1), func(a *aggregator.Aggregator) error {
			return a.MarkBatchSync(ctx, aggregator.Marks{Event: "b", IDs: []string{"1"}})
		}, "b"},
		"buffer": {aggregator.WithMaxBuffer(1), func(a *aggregator.Aggregator) error { return errors.Join(a.Mark(1), a.Mark(2)) }, "active"},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				manual, clock := clockAt(t, "2026-03-20T10:00:10Z")
				agg, other := start(t, s.Client(), clock, c.limit), start(t, s.Client(), clock)
				must(t, other.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: []string{"ann"}}, aggregator.Marks{IDs: []string{"ann"}}))
				manual.Advance(10 * time.Minute)
				if c.refuse(agg) == nil {
					t.Fatal("nothing was refused")
				}
				must(t, agg.Close(ctx))
				refusedAt := manual.Now().Truncate(time.Minute)
				manual.Advance(10 * time.Minute)

				event := got(other.Event(c.event))(t)
				for window, want := range map[aggregator.Window]bool{
					aggregator.Period("today"):                                true,
					aggregator.Between(refusedAt, refusedAt.Add(time.Minute)): true,
					aggregator.Between(refusedAt.Add(-time.Hour), refusedAt):  false,
					aggregator.Last(5 * time.Minute):                          false,
				} {
					warnings := got(event.Count(ctx, window))(t).Warnings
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
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		agg := start(t, s.Client(), aggregator.WithMaxNames(100), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
		kept := textIDs(0, 20)
		markAll(t, agg, kept...)
		for round := 1; round <= 2; round++ {
			must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: textIDs(1000*round, 75)}))
			must(t, agg.DropEvent(ctx, "trial"))
		}
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: textIDs(20, 80)}))
		wantUsers(t, agg, twoHours, textIDs(0, 100)...)
		if warnings := got(agg.Count(ctx, twoHours))(t).Warnings; len(warnings) > 0 {
			t.Errorf("warnings = %v", warnings)
		}
		wantError(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"one too many"}}), aggregator.ErrLimitExceeded)
	})
}

func TestADictionaryNearItsLimitIsReclaimedInTheBackground(t *testing.T) {
	s := redistest.Real(t)
	rdb := s.Client()
	redistest.UnderFakeTime(t, rdb).Run(func(t *testing.T) {
		agg := start(t, rdb, aggregator.WithMaxNames(100), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: textIDs(0, 85)}))
		must(t, agg.DropEvent(ctx, "trial"))
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: textIDs(100, 10)}))
		time.Sleep(10 * time.Second)
		if names := got(agg.Usage(ctx))(t).Names; names != 10 {
			t.Errorf("%d names are left, want 10", names)
		}
	})
}

func TestUnusedNamesAreReclaimedEachWeek(t *testing.T) {
	s := redistest.Mini(t)
	agg, keeper, began := start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10 * day})), packer(s.Client(), time.Now), time.Now()
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "trial", IDs: []string{"ann", "bob"}}, aggregator.Marks{IDs: []string{"bob"}}))
	must(t, agg.DropEvent(ctx, "trial"))
	for _, c := range []struct{ days, names int }{{0, 2}, {6, 2}, {8, 1}} {
		s.Mini.SetTime(began.AddDate(0, 0, c.days))
		redistest.Eventually(t, time.Minute, func() error { return keeper.ReclaimWeekly(ctx) }) // the aggregator's own task may be at it
		if names := got(agg.Usage(ctx))(t).Names; names != c.names {
			t.Errorf("after %d days there are %d names, want %d", c.days, names, c.names)
		}
	}
}

func TestLostOrdinalsAreRebuiltFromTheNames(t *testing.T) {
	names := textIDs(0, 8000) // more in a lane than one step rebuilds
	gone, key := names[0], "rollcall:{"+bitpage.LaneOf(names[0]).String()+"}:ordinals"
	for name, first := range map[string]func(*testing.T, *aggregator.Aggregator){
		"by a flush": func(t *testing.T, agg *aggregator.Aggregator) {
			must(t, agg.MarkBatchSync(ctx, aggregator.Marks{IDs: names[1:]}))
		},
		"by an erase": func(*testing.T, *aggregator.Aggregator) {},
		"by a query": func(t *testing.T, agg *aggregator.Aggregator) {
			for id, isActive := range got(agg.Check(ctx, twoHours, names))(t).Active {
				if isActive == (id == gone) {
					t.Fatalf("%s is active: %v", id, isActive)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.Each(t, func(t *testing.T, s *redistest.Server) {
				earlier := start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 10 * day}))
				must(t, earlier.MarkBatchSync(ctx, aggregator.Marks{IDs: names}))
				must(t, errors.Join(earlier.Forget(ctx, gone), earlier.Close(ctx)))
				s.Do("DEL", key)

				agg := start(t, s.Client())
				first(t, agg)
				must(t, agg.ForgetMany(ctx, names[1:400]))
				wantUsers(t, agg, twoHours, names[400:]...)
				if held := got(agg.Usage(ctx))(t).Names; held != len(names)-400 {
					t.Errorf("the dictionary has %d names, want %d", held, len(names)-400)
				}
			})
		})
	}
}

func TestAnEraseCountsTheUsersWhoHadMarksOrWereErasedBefore(t *testing.T) {
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		rdb := s.Client()
		agg, yesterday := start(t, rdb, aggregator.WithKeep(aggregator.Keep{Days: 10 * day})), time.Now().Add(-day)
		must(t, agg.MarkBatchSync(ctx,
			aggregator.Marks{Event: "plain", IDs: spaced(1000, 1, bitpage.BusyUsers)},
			aggregator.Marks{Event: "packed", At: yesterday, IDs: spaced(3000, 1, bitpage.BusyUsers)},
			aggregator.Marks{Event: "sheet", IDs: []string{"1", "2", "ann", "bob"}}))
		foldNow(t, rdb, time.Now)
		must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "journal", IDs: []string{"3", "cy"}}))
		must(t, agg.MarkBatch(aggregator.Marks{Event: "pending", IDs: []string{"4", "di"}}))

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
			{"", spaced(1500, 100, 20), 10},
			{"sheet", []string{"2", "bob", "3001"}, 2},
		} {
			if known := got(agg.Erase(ctx, c.event, c.ids))(t); known != c.want {
				t.Errorf("erasing %q from %q knew %d, want %d", c.ids, c.event, known, c.want)
			}
		}
		wantUsers(t, got(agg.Event("sheet"))(t), twoHours)

		// Users who come after an erase that did not know them are known from then on.
		late := start(t, rdb)
		must(t, late.MarkBatchSync(ctx, aggregator.Marks{IDs: []string{"999", "nobody"}}))
		for range 2 {
			if known := got(agg.Erase(ctx, "", []string{"999", "nobody"}))(t); known != 2 {
				t.Errorf("erasing users who came later knew %d, want 2", known)
			}
		}
	})
}

func TestEveryRemovalIsLoggedWithoutIDs(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	agg := start(t, redistest.Mini(t).Client(), aggregator.WithLogger(zap.New(core)))
	must(t, agg.MarkBatchSync(ctx, aggregator.Marks{Event: "a", IDs: []string{"secret-1", "secret-2", "secret-3", "secret-4"}}))
	must(t, errors.Join(
		agg.Forget(ctx, "secret-1"),
		got(agg.Event("a"))(t).Forget(ctx, "secret-2", "secret-3"),
		agg.DropEvent(ctx, "a")))
	got(agg.Reclaim(ctx))(t)
	got(agg.SetKeep(ctx, aggregator.Keep{Days: 9 * day}, true))(t)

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
