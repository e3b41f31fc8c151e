package aggregator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/bitpage"
	"github.com/rollcall/rollcall/internal/calendar"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

const changeTime = "2026-03-20T12:00:00Z"

var (
	briefKeep = aggregator.Keep{Minutes: 30 * time.Minute, Hours: day, Days: 4 * day}
	ampleKeep = aggregator.Keep{Minutes: 3 * time.Hour, Hours: 3 * day, Days: 20 * day}
)

func tiersOf(keep aggregator.Keep) calendar.Keep {
	return calendar.Keep{keep.Minutes, keep.Hours, keep.Days}
}

func markThen(t testing.TB, agg *rig.Process, when time.Time, ids ...string) {
	t.Helper()
	testkit.Must(t, agg.MarkBatchSync(ctx, aggregator.Marks{At: when, IDs: ids}))
}

func warnsExpired(coverage aggregator.Coverage) bool {
	return slices.ContainsFunc(coverage.Warnings, func(w aggregator.Warning) bool { return w.Code == "expired" })
}

func TestSetKeepRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client(), aggregator.WithKeep(briefKeep))
	for words, keep := range map[string]aggregator.Keep{
		"--discard":           {Minutes: time.Hour, Days: 2 * day},
		"whole minutes":       {Days: -day},
		"from 1m to":          {Days: 40000 * day},
		"as long as the fine": {Hours: 5 * day},
	} {
		_, err := agg.SetKeep(ctx, keep, false)
		testkit.WantError(t, err, aggregator.ErrBadRequest, words)
	}
	if settings := testkit.Get(agg.SetKeep(ctx, aggregator.Keep{}, false))(t); settings.Keep != briefKeep {
		t.Errorf("after the refusals the retention is %v, want %v", settings.Keep, briefKeep)
	}
	agg.Kill()
	_, err := agg.SetKeep(ctx, ampleKeep, false)
	testkit.WantError(t, err, aggregator.ErrClosed)
}

func TestAProcessWithAnEarlierRetentionAdoptsTheNewOne(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	agg := rig.Start(t, s.Client(), aggregator.WithKeep(briefKeep))
	testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 10 * day}, false))(t)
	want := testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 20 * day}, false))(t).Keep
	if want != (aggregator.Keep{Minutes: briefKeep.Minutes, Hours: briefKeep.Hours, Days: 20 * day}) {
		t.Fatalf("the retention is %v, want only the days changed", want)
	}
	for days, warnings := range map[time.Duration]int{4 * day: 1, 10 * day: 1, 20 * day: 0} {
		core, logs := observer.New(zap.WarnLevel)
		later := rig.Start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: days}), aggregator.WithLogger(zap.New(core)))
		keep := testkit.Get(later.Settings(ctx))(t).Keep
		if logged := logs.FilterMessageSnippet("but 20d is recorded").Len(); keep != want || logged != warnings {
			t.Errorf("started with %v: has %v and %d warnings, want %v and %d", days, keep, logged, want, warnings)
		}
	}
	_, err := rig.Start(t, s.Client(), aggregator.WithKeep(aggregator.Keep{Days: 5 * day})).Settings(ctx)
	testkit.WantError(t, err, aggregator.ErrConflict, "--keep-days is 5d but 20d is recorded")
}

func TestAfterARaiseEveryQueryOwnsUpToDaysThatHadExpired(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		clock, withClock := clockAt(t, changeTime)
		changer, asker := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(briefKeep)), rig.Start(t, s.Client(), withClock)
		markThen(t, changer, clock.Now().Add(-3*day), "1", "ann")
		rig.WantUsers(t, asker, allKept, "1", "ann")
		testkit.Get(changer.SetKeep(ctx, ampleKeep, false))(t)

		ids := []string{"1"}
		for name, ask := range map[string]func(aggregator.Window) aggregator.Coverage{
			"count": func(w aggregator.Window) aggregator.Coverage { return testkit.Get(asker.Count(ctx, w))(t).Coverage },
			"counts": func(w aggregator.Window) aggregator.Coverage {
				return testkit.Get(asker.CountEach(ctx, w, "*"))(t).Coverage
			},
			"set": func(w aggregator.Window) aggregator.Coverage { return testkit.Get(asker.Active(ctx, w))(t).Coverage() },
			"check": func(w aggregator.Window) aggregator.Coverage {
				return testkit.Get(asker.Check(ctx, w, ids))(t).Coverage
			},
			"last seen": func(w aggregator.Window) aggregator.Coverage {
				return testkit.Get(asker.LastSeen(ctx, w, ids))(t).Coverage
			},
			"series": func(w aggregator.Window) aggregator.Coverage {
				return testkit.Get(asker.Series(ctx, w, aggregator.Day))(t).Coverage
			},
			"retention": func(w aggregator.Window) aggregator.Coverage {
				return testkit.Get(asker.Retention(ctx, w, aggregator.RetentionOptions{Step: aggregator.Day}))(t).Coverage
			},
			"second page of a list": func(w aggregator.Window) aggregator.Coverage {
				first := testkit.Get(asker.List(ctx, w, aggregator.Paging{Limit: 1}))(t)
				return testkit.Get(asker.List(ctx, w, aggregator.Paging{Cursor: first.NextCursor}))(t).Coverage
			},
			"segment": func(w aggregator.Window) aggregator.Coverage {
				segment := aggregator.Segment{All: []aggregator.Term{{Window: aggregator.Last(5 * time.Minute)}}, None: []aggregator.Term{{Window: w}}}
				return testkit.Get(asker.Segment(ctx, segment, aggregator.Paging{}))(t).Coverage
			},
		} {
			if !warnsExpired(ask(aggregator.Last(5 * day))) {
				t.Errorf("%s does not warn of a day that had expired", name)
			}
			if warnsExpired(ask(aggregator.Last(4 * day))) {
				t.Errorf("%s warns of days that are whole", name)
			}
		}
		onlyNew := aggregator.RetentionOptions{Step: aggregator.Day, OnlyNew: true}
		if !warnsExpired(testkit.Get(asker.Retention(ctx, aggregator.Last(day), onlyNew))(t).Coverage) {
			t.Error("who is new depends on days that had expired, without a warning")
		}

		markThen(t, asker, clock.Now().Add(-6*day), "bob")
		points := testkit.Get(changer.Series(ctx, aggregator.Last(6*day), aggregator.Day))(t).Points
		cohorts := testkit.Get(changer.Retention(ctx, aggregator.Between(points[0].From, points[5].To), aggregator.RetentionOptions{Step: aggregator.Day}))(t).Cohorts
		for i, users := range []int{1, 0, 0, 2, 0, 0} {
			if points[i].Users != users || points[i].Partial != (i < 2) || cohorts[i].Partial != (i < 2) {
				t.Errorf("day %d is %+v and %+v, want %d users, and only the first two partial", i, points[i], cohorts[i], users)
			}
		}
		clock.Advance(16 * day)
		if warnsExpired(testkit.Get(asker.Count(ctx, allKept))(t).Coverage) {
			t.Error("the warning has outlived the days that it is about")
		}
	})
}

func TestAfterARaiseACoarserTierAnswersWhereTheFinerHadExpired(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		clock, withClock := clockAt(t, changeTime)
		agg := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(briefKeep))
		inHour, inDay, inMinute := at(t, "2026-03-20T10:20:00Z"), at(t, "2026-03-18T15:20:00Z"), at(t, "2026-03-20T11:45:00Z")
		markThen(t, agg, inHour, "hour")
		markThen(t, agg, inDay, "day")
		markThen(t, agg, inMinute, "minute")
		testkit.Get(agg.SetKeep(ctx, ampleKeep, false))(t)
		// These fill the finer tiers, which are still not whole.
		markThen(t, agg, inHour.Add(-10*time.Minute), "hour", "late")
		markThen(t, agg, inDay.Add(-5*time.Hour), "day", "later")

		around := func(when time.Time) aggregator.Window { return aggregator.Between(when, when.Add(time.Minute)).Widen() }
		rig.WantUsers(t, agg, around(inHour), "hour", "late")
		rig.WantUsers(t, agg, around(inDay), "day", "later")
		rig.WantUsers(t, agg, around(inMinute), "minute")
		rig.WantUsers(t, agg, around(inMinute.Add(time.Minute)))
		seen := testkit.Get(agg.LastSeen(ctx, allKept, []string{"hour", "day", "minute"}))(t).Seen
		for id, want := range map[string]time.Time{"hour": inHour.Truncate(time.Hour), "day": inDay.Truncate(day), "minute": inMinute} {
			if !seen[id].At.Equal(want) {
				t.Errorf("%s was last seen %+v, want %v", id, seen[id], want)
			}
		}
		series := testkit.Get(agg.Series(ctx, aggregator.Last(31*time.Minute), aggregator.Minute))(t)
		if !series.Points[0].Partial || series.Points[1].Partial || !warnsExpired(series.Coverage) {
			t.Errorf("the series begins %+v with warnings %v, want one partial minute and a warning", series.Points[:2], series.Warnings)
		}
		for part, err := range agg.In("*").Export(ctx, aggregator.Window{}, aggregator.Minute) {
			testkit.Must(t, err)
			if !warnsExpired(part.Coverage) {
				t.Errorf("an export of minutes that had expired warns %v", part.Warnings)
			}
			break
		}
		live := agg.Live(aggregator.Last(clock.Now().Sub(inHour)))
		<-live.Ready()
		if !testkit.Get(live.Has("hour"))(t) {
			t.Error("a live view lacks a user whose minute had expired")
		}
	})
}

func TestACursorDoesNotResumeInMinutesThatHadExpired(t *testing.T) {
	t.Parallel()
	clock, withClock := clockAt(t, changeTime)
	agg := rig.Start(t, redistest.Real(t).Client(), withClock, aggregator.WithKeep(briefKeep))
	markThen(t, agg, clock.Now().Add(-time.Minute), "1", "2")
	first := testkit.Get(agg.List(ctx, aggregator.Last(5*time.Minute), aggregator.Paging{Limit: 1}))(t)
	clock.Advance(time.Hour)
	testkit.Get(agg.SetKeep(ctx, ampleKeep, false))(t)
	_, err := agg.List(ctx, aggregator.Window{}, aggregator.Paging{Cursor: first.NextCursor})
	testkit.WantError(t, err, aggregator.ErrBadWindow, "no longer kept")
}

func TestAProcessThatOnlyQueriesFollowsAChangeAtOnce(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	clock, withClock := clockAt(t, changeTime)
	changer, rdb := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(ampleKeep)), s.Client()
	var metaReads atomic.Int64
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "}:pages:login") {
			metaReads.Add(1)
		}
		return send()
	})
	asker := rig.Start(t, rdb, withClock)
	old, recent := clock.Now().Add(-10*day), clock.Now().Add(-90*time.Minute)
	testkit.Must(t, changer.MarkBatchSync(ctx, aggregator.Marks{Event: "login", At: old, IDs: []string{"1"}}, aggregator.Marks{Event: "login", At: recent, IDs: []string{"2"}}))
	foldNow(t, s.Client(), clock.Now)
	login, oneMinute := asker.In("login"), aggregator.Between(recent, recent.Add(time.Minute)).Widen()
	rig.WantUsers(t, login, allKept, "1", "2")

	testkit.Get(changer.SetKeep(ctx, briefKeep, true))(t)
	rig.WantUsers(t, login, oneMinute, "2")
	rig.WantUsers(t, login, allKept, "2")
	if keep := testkit.Get(asker.Settings(ctx))(t).Keep; keep != briefKeep {
		t.Errorf("the asker has %v, want %v", keep, briefKeep)
	}
	for i, ask := range []func(aggregator.Window) error{
		func(w aggregator.Window) error { _, err := login.Count(ctx, w); return err },
		func(w aggregator.Window) error { _, err := asker.CountEach(ctx, w, "*"); return err },
	} {
		days := time.Duration(20+i) * day
		testkit.WantError(t, ask(aggregator.Last(days)), aggregator.ErrTooOld)
		testkit.Get(changer.SetKeep(ctx, aggregator.Keep{Days: days}, false))(t)
		testkit.Must(t, ask(aggregator.Last(days)))
	}
	rig.WantUsers(t, login, allKept, "2") // although it once cached the day of user 1

	metaReads.Store(0)
	testkit.Get(login.Count(ctx, allKept))(t)
	if metaReads.Load() != 1 {
		t.Errorf("a warm count read the meta %d times, want once", metaReads.Load())
	}
}

func TestAQueryThatALoweringOvertakesIsNotLow(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	clock, withClock := clockAt(t, changeTime)
	changer, rdb := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(ampleKeep)), s.Client()
	recent := clock.Now().Add(-90 * time.Minute)
	markThen(t, changer, recent, testkit.Numbers(0, 1000)...)
	var lowered error
	var once sync.Once
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if redistest.Touches(commands, "}:packed:m") {
			once.Do(func() { _, lowered = changer.SetKeep(ctx, briefKeep, true) })
		}
		return send()
	})
	count := testkit.Get(rig.Start(t, rdb, withClock).Count(ctx, aggregator.Between(recent, recent.Add(time.Minute)).Widen()))(t)
	testkit.Must(t, lowered)
	if count.Users != 1000 || count.To.Sub(count.From) != time.Hour {
		t.Errorf("count = %+v, want 1000 users from the hour", count)
	}
}

// markAtRandom marks users in every tier, each of them once.
func markAtRandom(t *testing.T, model *testkit.Model, agg *rig.Process, random *rand.Rand, now time.Time) {
	var batch []aggregator.Marks
	for i := range 15 {
		when := now.Add(-time.Duration(random.Int64N(int64([]time.Duration{2 * time.Hour, 2 * day, 9 * day}[i%3])))).Truncate(time.Minute)
		ids := [][]string{{fmt.Sprint(i)}, {fmt.Sprint("user-", i%4, "-", i)}}[random.IntN(2)]
		if i < 3 {
			ids = testkit.Numbers(1000*(i+1), 1000)
		}
		model.Add(fmt.Sprint("course:", i%2), when, ids...)
		batch = append(batch, aggregator.Marks{Event: fmt.Sprint("course:", i%2), At: when, IDs: ids})
	}
	testkit.Must(t, agg.MarkBatchSync(ctx, batch...))
}

// wantAroundEachMark asks about the time around each mark. Days before wholeSince may lack users, and must then warn.
func wantAroundEachMark(t *testing.T, model *testkit.Model, agg *rig.Process, oldest, wholeSince time.Time) {
	t.Helper()
	asked := map[time.Time]bool{}
	for _, when := range model.LastSeen("*", time.Time{}, testkit.Forever) {
		if asked[when] || when.Before(oldest) {
			continue
		}
		asked[when] = true
		count := testkit.Get(agg.In("*").Count(ctx, aggregator.Between(when, when.Add(time.Minute)).Widen()))(t)
		want := len(model.Users("*", count.From, count.To))
		if lacking := when.Before(wholeSince); warnsExpired(count.Coverage) != lacking || count.Users > want || (count.Users < want && !lacking) {
			t.Errorf("around %v: %+v, want %d users", when, count, want)
		}
	}
}

func TestSetKeepKilledAnywhereAndRunAgainEndsInThePlainMapsState(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	clock, withClock := clockAt(t, changeTime)
	now, random, client := clock.Now(), rand.New(rand.NewPCG(14, 7)), s.Client()
	first := aggregator.Keep{Minutes: 2 * time.Hour, Hours: 2 * day, Days: 10 * day}
	asker, marks, wholeSince := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(first)), &testkit.Model{}, now.Add(-first.Days).Truncate(day)
	markAtRandom(t, marks, asker, random, now)
	foldNow(t, client, clock.Now)

	cuts := 0
	for round := range 6 {
		keep := aggregator.Keep{
			Minutes: time.Duration(1+random.IntN(6)) * 30 * time.Minute,
			Hours:   time.Duration(1+random.IntN(6)) * 12 * time.Hour,
			Days:    time.Duration(10-round+random.IntN(2)*10) * day,
		}
		for err := redistest.ErrCut; err != nil; {
			rdb, isHeard := s.Client(), random.IntN(2) == 0
			var trips atomic.Int64
			trips.Store(random.Int64N(40))
			redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
				if commands[0].Name() != "evalsha" && trips.Load() > 0 { // or else most cuts would fall among the lanes' confirmations
					return send()
				} else if left := trips.Add(-1); left >= 0 {
					return send()
				} else if left == -1 && isHeard { // Redis does the work, but its reply is lost
					_ = send()
				}
				return redistest.Cut(commands)
			})
			changer := rig.Start(t, rdb, withClock)
			if _, err = changer.SetKeep(ctx, keep, true); err != nil {
				testkit.WantError(t, err, aggregator.ErrUnavailable)
				cuts++
			}
			changer.Kill()
			testkit.Get(asker.Count(ctx, allKept))(t)
			oldest := now.Add(-testkit.Get(asker.Settings(ctx))(t).Keep.Days).Truncate(day)
			if oldest.After(wholeSince) {
				wholeSince = oldest
			}
			wantAroundEachMark(t, marks, asker, oldest, wholeSince)
		}
		if have := testkit.Get(asker.Settings(ctx))(t).Keep; have != keep {
			t.Fatalf("round %d: the retention is %v, want %v", round, have, keep)
		}
		if kinds := rig.WantTTLs(t, client, tiersOf(keep), now); kinds["sheet:d"] == 0 || kinds["packed:d"] == 0 {
			t.Fatalf("round %d: only %v are left", round, kinds)
		}
	}
	testkit.Must(t, atLeast(cuts, 5))
}

func TestChangesWhileTheFleetWritesFoldsPacksAndErases(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	clock, withClock := clockAt(t, changeTime)
	changer, client := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(briefKeep)), s.Client()
	testkit.Get(changer.Settings(ctx))(t)
	var fleet sync.WaitGroup
	var stop atomic.Bool
	marked := make([][]string, 2)
	for n := range marked {
		agg := rig.Start(t, s.Client(), withClock)
		compactor := rig.Compactor(s.Client(), func() time.Time { return clock.Now().Add(2 * time.Minute) })
		fleet.Go(func() {
			for i := 0; i < 3 || !stop.Load(); i++ {
				id := fmt.Sprint(2*i + n)
				if err := agg.MarkBatch(aggregator.Marks{IDs: []string{id, "gone"}}, aggregator.Marks{Event: "login", IDs: []string{id}}); err != nil {
					t.Error(err)
				}
				marked[n] = append(marked[n], id)
				// So many changes at once may make any of these give up, and marks then stay pending.
				_, _, _ = agg.Flush(ctx), compactor.Fold(ctx, bitpage.AllLanes), compactor.Pack(ctx)
				if i%4 == 0 {
					_ = agg.Forget(ctx, "gone")
				}
			}
			if err := agg.Flush(ctx); err != nil {
				t.Error(err)
			}
		})
	}
	var err error
	var reports [][2]int64
	watched := aggregator.ReportProgress(ctx, func(done, total int64) { reports = append(reports, [2]int64{done, total}) })
	for _, keep := range []aggregator.Keep{ampleKeep, briefKeep, ampleKeep, briefKeep, ampleKeep} {
		reports = nil
		if err == nil {
			_, err = changer.SetKeep(watched, keep, true)
		}
	}
	stop.Store(true)
	fleet.Wait()
	testkit.Must(t, err)
	if last := len(reports) - 1; last < 0 || reports[last][0] != reports[last][1] {
		t.Errorf("progress was %v, want it to reach its total", reports)
	}
	testkit.Must(t, changer.Forget(ctx, "gone"))
	rig.WantUsers(t, changer, twoHours, slices.Concat(marked...)...)
	rig.WantUsers(t, changer.In("login"), twoHours, slices.Concat(marked...)...)
	rig.WantTTLs(t, client, tiersOf(ampleKeep), clock.Now())
}
