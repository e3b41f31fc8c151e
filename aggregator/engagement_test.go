package aggregator_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rollcall/rollcall/aggregator"
	"github.com/rollcall/rollcall/internal/testkit"
	"github.com/rollcall/rollcall/internal/testkit/redistest"
	"github.com/rollcall/rollcall/internal/testkit/rig"
)

// loaded returns an aggregator with a shared log, of which some rows are still pending.
func loaded(t *testing.T, name string, location *time.Location) (*rig.Process, []logRow) {
	t.Helper()
	rows := sharedLog(t, name)
	agg := rig.Start(t, redistest.Real(t).Client(), aggregator.WithZone(location), aggregator.WithKeep(aggregator.Keep{Days: 10_000 * day}))
	markRows(t, agg, rows[500:])
	testkit.Must(t, agg.Flush(ctx))
	markRows(t, agg, rows[:500])
	return agg, rows
}

func TestEngagementOverRealLogsMatchesAPlainMap(t *testing.T) {
	t.Parallel()
	// The clocks of each second zone change during its log.
	for name, zones := range map[string][]string{"movietweetings.csv": {"UTC", "America/New_York"}, "wikipedia-readers.csv": {"UTC", "Pacific/Fiji"}} {
		for _, zoneName := range zones {
			t.Run(name+" "+zoneName, func(t *testing.T) {
				location := testkit.Get(time.LoadLocation(zoneName))(t)
				agg, rows := loaded(t, name, location)
				for _, step := range []aggregator.Step{aggregator.Day, aggregator.Week, aggregator.Month} {
					p := engagementOf(t, agg, modelOf(rows), location, step)
					if step == aggregator.Day && (p.want.Edges[p.want.Len()].Sub(p.want.Edges[0])%day == 0) != (zoneName == "UTC") {
						t.Fatal("only the zones other than UTC must have a change of the clocks")
					}
					for _, p.first = range []int{0, p.want.Len() * 2 / 3} {
						p.checkAll()
						p.checkActivity()
					}
				}
			})
		}
	}
}

// The segments are those of docs/engagement.md.
func TestEveryFigureHasASegmentOfItsUsers(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	location := testkit.Get(time.LoadLocation("America/New_York"))(t)
	_, clock := clockAt(t, "2026-03-25T15:00:00Z")
	agg := rig.Start(t, redistest.Real(t).Client(), clock, aggregator.WithZone(location))
	random := rand.New(rand.NewPCG(15, 0))
	var rows []logRow
	for range 1500 {
		user := random.IntN(1 + random.IntN(400))
		id := []string{strconv.Itoa(user * 5000), fmt.Sprint("name ", user)}[user%2]
		rows = append(rows, logRow{id, at(t, "2026-03-25T15:00:00Z").Add(-time.Duration(random.Int64N(int64(140 * day))))})
	}
	markRows(t, agg, rows[100:])
	testkit.Must(t, agg.Flush(ctx))
	markRows(t, agg, rows[:100])
	for _, step := range []aggregator.Step{aggregator.Day, aggregator.Week, aggregator.Month} {
		p := engagementOf(t, agg, modelOf(rows), location, step)
		p.first = max(p.want.Len()-6, 2)
		p.checkSegments()
	}
}

func (p engagement) checkSegments() {
	terms := func(edges ...int) (terms []aggregator.Term) {
		for pair := range slices.Chunk(edges, 2) {
			terms = append(terms, aggregator.Term{Window: p.between(pair[0], pair[1])})
		}
		return terms
	}
	want := func(what string, figure int, all, none []aggregator.Term) {
		p.t.Helper()
		ids := followCursors(p.t, 1+figure/2, func(paging aggregator.Paging) aggregator.Listing {
			return testkit.Get(p.agg.Segment(ctx, aggregator.Segment{All: all, None: none}, paging))(p.t)
		})
		p.wantCells("the list behind "+what, []int{len(ids), len(slices.Compact(sorted(ids)))}, []int{figure, figure})
	}
	for k, users := range testkit.Get(p.agg.Frequency(ctx, p.window(), p.step))(p.t).Users {
		want("a frequency", users, []aggregator.Term{{Window: p.window().AtLeast(k+1, p.step)}}, []aggregator.Term{{Window: p.window().AtLeast(k+2, p.step)}})
	}
	rolling := testkit.Get(p.agg.RollingSeries(ctx, p.window(), p.step, 3))(p.t).Points
	for i, point := range testkit.Get(p.agg.Lifecycle(ctx, p.window(), p.step))(p.t).Points {
		s := p.first + i
		want("a rolling count", rolling[i].Users, terms(s-2, s+1), nil)
		want("new", point.New, terms(s, s+1), terms(0, s))
		want("returning", point.Returning, terms(s, s+1, s-1, s), nil)
		want("resurrected", point.Resurrected, terms(s, s+1, 0, s), terms(s-1, s))
		want("dormant", point.Dormant, terms(s-1, s), terms(s, s+1))
	}
	for _, onlyNew := range []bool{false, true} {
		onOrAfter := p.retention(onlyNew, true)
		for i, cohort := range p.retention(onlyNew, false) {
			s := p.first + i
			var earlier []aggregator.Term
			if onlyNew {
				earlier = terms(0, s)
			}
			for k := range cohort.Returned {
				want("a return", cohort.Returned[k], terms(s, s+1, s+k, s+k+1), earlier)
				want("a return on or after", onOrAfter[i].Returned[k], terms(s, s+1, s+k, p.want.Len()), earlier)
			}
		}
	}
}

// busyDays has so many users on each of its days that what the closed ones come to is remembered.
type busyDays struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	model  testkit.Model
}

func (b *busyDays) mark(agg *rig.Process, daysAgo, users int) {
	marks := aggregator.Marks{At: b.now.AddDate(0, 0, -daysAgo)}
	for range users {
		marks.IDs = append(marks.IDs, strconv.Itoa(b.random.IntN(1+b.random.IntN(12_000))))
	}
	b.model.Add(aggregator.DefaultEvent, marks.At, marks.IDs...)
	testkit.Must(b.t, agg.MarkBatch(marks))
}

func TestWarmEngagementFollowsEveryChange(t *testing.T) {
	t.Parallel()
	redistest.Slow(t)
	s := redistest.Real(t)
	clock, option := clockAt(t, "2026-03-20T10:00:00Z")
	asker, other := rig.Start(t, s.Client(), option), rig.Start(t, s.Client(), option)
	b := &busyDays{t: t, random: rand.New(rand.NewPCG(15, 1)), now: clock.Now()}
	for daysAgo := range 24 {
		b.mark(other, daysAgo, 4000)
	}
	for _, change := range []struct {
		name string
		make func()
	}{
		{"cold", func() {}},
		{"warm", func() {}},
		{"a few marks elsewhere", func() { b.mark(other, 0, 50) }},
		{"pending marks", func() { b.mark(asker, 0, 50) }},
		{"a crowd", func() { b.mark(other, 0, 9000) }},
		{"a back-fill", func() { b.mark(other, 3, 200) }},
		{"a back-fill before the window", func() { b.mark(other, 23, 200) }},
		{"a pending back-fill", func() { b.mark(asker, 5, 200) }},
		{"its flush", func() { testkit.Must(t, asker.Flush(ctx)) }},
		{"an erase", func() {
			testkit.Must(t, other.Forget(ctx, "7"))
			b.model.Erase("", "7")
		}},
		{"the next day", func() {
			clock.Advance(day)
			b.now = clock.Now()
			b.mark(other, 0, 500)
		}},
	} {
		t.Log(change.name)
		change.make()
		testkit.Must(t, other.Flush(ctx))
		p := engagementOf(t, asker, &b.model, time.UTC, aggregator.Day)
		p.first = 2
		p.checkAll()
	}
}

func TestWarmEngagementReadsOnlyTheLastStep(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	clock, option := clockAt(t, "2026-03-20T10:00:00Z")
	writer := rig.Start(t, s.Client(), option)
	b := &busyDays{t: t, random: rand.New(rand.NewPCG(15, 2)), now: clock.Now()}
	for daysAgo := range 30 {
		b.mark(writer, daysAgo, 4000)
	}
	testkit.Must(t, writer.Flush(ctx))
	month := aggregator.Last(29 * day)
	for name, ask := range map[string]func(*rig.Process){
		"frequency": func(a *rig.Process) { testkit.Get(a.Frequency(ctx, month, ""))(t) },
		"lifecycle": func(a *rig.Process) { testkit.Get(a.Lifecycle(ctx, month, ""))(t) },
		"series":    func(a *rig.Process) { testkit.Get(a.Series(ctx, month, ""))(t) },
		"rolling":   func(a *rig.Process) { testkit.Get(a.RollingSeries(ctx, month, "", 7))(t) },
		"at least":  func(a *rig.Process) { testkit.Get(a.List(ctx, month.AtLeast(5, ""), aggregator.Paging{}))(t) },
	} {
		rdb := s.Client()
		var reads atomic.Int64
		redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
			if readsPages(commands) && redistest.Touches(commands, "20260310") {
				reads.Add(1)
			}
			return send()
		})
		asker := rig.Start(t, rdb, option, aggregator.WithCacheSize(128<<10)) // too small for the month's pages
		ask(asker)
		cold := reads.Swap(0)
		ask(asker)
		if cold == 0 || reads.Load() > 0 {
			t.Errorf("%s read a closed day %d times cold and %d times warm", name, cold, reads.Load())
		}
	}
}

func TestAStreakSurvivesOnlyTheRunningStep(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-10T12:30:00Z", "UTC", "2026-03-01T10:00:00Z", "ann", "2026-03-02T10:00:00Z", "ann", "2026-03-03T10:00:00Z", "ann",
		"2026-03-08T23:59:00Z", "ann", "2026-03-09T00:00:00Z", "ann", "2026-03-08T10:00:00Z", "7", "2026-03-09T10:00:00Z", "8", "2026-03-10T12:00:00Z", "8")
	beforeAndAfterFlush(t, agg, func() {
		for _, c := range []struct {
			id     string
			window aggregator.Window
			step   aggregator.Step
			want   [3]int // active steps, streak, longest
		}{
			{"ann", aggregator.Window{}, "", [3]int{5, 2, 3}},
			{"7", aggregator.Window{}, "", [3]int{1, 0, 1}},
			{"8", aggregator.Window{}, "", [3]int{2, 2, 2}},
			{"9", aggregator.Window{}, "", [3]int{}},
			{"ann", dates(t, "2026-03-02", "2026-03-04"), "", [3]int{2, 2, 2}},
			{"ann", dates(t, "2026-03-02", "2026-03-05"), "", [3]int{2, 0, 2}},
			{"ann", aggregator.Window{}, aggregator.Week, [3]int{3, 3, 3}},
			{"ann", aggregator.Window{}, aggregator.Hour, [3]int{3, 0, 2}},
			{"ann", aggregator.Period("2027"), aggregator.Month, [3]int{}},
		} {
			a := testkit.Get(agg.Activity(ctx, c.window, c.step, c.id))(t)
			if have := [3]int{len(a.Active), a.Streak, a.LongestStreak}; have != c.want {
				t.Errorf("%s by %q from %v: %v, want %v", c.id, c.step, a.From, have, c.want)
			}
		}
	})
}

func TestAStreakThatMayBeLongerSaysSo(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	redistest.Each(t, func(t *testing.T, s *redistest.Server) {
		clock, withClock := clockAt(t, "2026-03-10T12:00:00Z")
		agg := rig.Start(t, s.Client(), withClock, aggregator.WithKeep(aggregator.Keep{Days: 20 * day}))
		// Each user misses one day, so many ago.
		for id, missed := range map[string]int{"always": -1, "not yet today": 0, "lately": 3, "tied": 10, "early": 17, "first": 20} {
			for ago := range 21 {
				if ago != missed {
					testkit.Must(t, agg.MarkStringAt(id, clock.Now().AddDate(0, 0, -ago)))
				}
			}
		}
		testkit.Must(t, agg.Flush(ctx))
		check := func() {
			for id, want := range map[string]string{
				"always": "21 true 21 true", "not yet today": "20 true 20 true", "lately": "3 false 17 true", "tied": "10 false 10 true",
				"early": "17 false 17 false", "first": "20 false 20 false", "never": "0 false 0 false",
			} {
				a := testkit.Get(agg.Activity(ctx, aggregator.Window{}, aggregator.Day, id))(t)
				if have := fmt.Sprint(a.Streak, a.StreakPartial, a.LongestStreak, a.LongestStreakPartial); have != want {
					t.Errorf("%s from %v: %s, want %s", id, a.From, have, want)
				}
			}
		}
		check()
		// The window now starts earlier, but its first days had expired.
		testkit.Get(agg.SetKeep(ctx, aggregator.Keep{Days: 40 * day}, false))(t)
		check()
	})
}

func TestAtLeastCountsOnlyMarksInsideTheWindow(t *testing.T) {
	t.Parallel()
	agg := seeded(t, "2026-03-10T23:58:00Z", "UTC", "2026-03-03T22:00:00Z", "early", "2026-03-03T23:59:00Z", "edge", "2026-03-10T23:50:00Z", "early", "2026-03-10T01:00:00Z", "edge")
	beforeAndAfterFlush(t, agg, func() {
		for count, want := range map[int][]string{1: {"early", "edge"}, 2: {"edge"}, 3: nil, 9: nil, 1 << 62: nil} {
			if ids := testkit.Get(agg.List(ctx, aggregator.Last(7*day).AtLeast(count, aggregator.Day), aggregator.Paging{}))(t).IDs; !slices.Equal(sorted(ids), want) {
				t.Errorf("at least %d days: %q, want %q", count, ids, want)
			}
		}
	})
}

func TestAtLeastCountsTheTomorrowOfAClockThatIsAhead(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	_, slow := clockAt(t, "2026-03-10T23:59:00Z")
	_, fast := clockAt(t, "2026-03-11T00:01:00Z")
	asker, ahead := rig.Start(t, s.Client(), slow), rig.Start(t, s.Client(), fast)
	for date, ids := range map[string][]string{"09": {"1", "2", "4"}, "10": {"1", "3"}, "11": {"1", "2", "3", "5"}} {
		testkit.Must(t, ahead.MarkBatch(aggregator.Marks{At: at(t, "2026-03-"+date+"T00:00:00Z"), IDs: ids}))
	}
	testkit.Must(t, ahead.Flush(ctx))
	for count, want := range map[int]string{1: "1 2 3 4 5", 2: "1 2 3", 3: "1"} {
		if ids := testkit.Get(asker.List(ctx, aggregator.Period("2026-03").AtLeast(count, ""), aggregator.Paging{}))(t).IDs; strings.Join(ids, " ") != want {
			t.Errorf("at least %d days: %q, want %s", count, ids, want)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestEngagementRefusals(t *testing.T) {
	t.Parallel()
	agg := rig.Start(t, redistest.Mini(t).Client())
	often := twoHours.AtLeast(2, "")
	live := agg.Live(often)
	defer live.Stop()
	<-live.Ready()
	var exported error
	for _, exported = range agg.In("*").Export(ctx, often, "") {
		break
	}
	for _, err := range []error{
		errorOf(agg.Count(ctx, often)), errorOf(agg.Active(ctx, often)), errorOf(agg.CheckCached(ctx, often, []string{"1"}, time.Minute)),
		errorOf(agg.CountEach(ctx, often, "a")), errorOf(agg.LastSeen(ctx, often, []string{"1"})), errorOf(live.Has("1")), exported,
		errorOf(agg.Series(ctx, aggregator.Window{}.AtLeast(2, ""), "")), errorOf(agg.Activity(ctx, often, "", "1")),
	} {
		testkit.WantError(t, err, aggregator.ErrBadWindow, "AtLeast", "segment")
	}
	testkit.WantError(t, errorOf(agg.List(ctx, twoHours.AtLeast(0, ""), aggregator.Paging{})), aggregator.ErrBadRequest, "at least 1")
	testkit.WantError(t, errorOf(agg.List(ctx, twoHours.AtLeast(2, aggregator.Hour), aggregator.Paging{})), aggregator.ErrBadRequest, "hour")
	testkit.WantError(t, errorOf(agg.RollingSeries(ctx, twoHours, "", 0)), aggregator.ErrBadRequest, "rolling")
	testkit.WantError(t, errorOf(agg.RollingSeries(ctx, twoHours, "", 20_001)), aggregator.ErrLimitExceeded, "20000")
	testkit.WantError(t, errorOf(agg.Frequency(ctx, twoHours, aggregator.Hour)), aggregator.ErrBadRequest, "hour")
	testkit.WantError(t, errorOf(agg.Lifecycle(ctx, aggregator.Last(500*day), "")), aggregator.ErrTooOld)
	testkit.WantError(t, errorOf(agg.Activity(ctx, twoHours, aggregator.Minute, "1")), aggregator.ErrBadRequest, "minute")
	testkit.WantError(t, errorOf(agg.Activity(ctx, twoHours, "", "")), aggregator.ErrBadID)
}

func TestRoundTripsDoNotGrowWithTheLanes(t *testing.T) {
	t.Parallel()
	s := redistest.Real(t)
	clock, option := clockAt(t, "2026-03-20T10:00:00Z")
	writer, ids := rig.Start(t, s.Client(), option), testkit.Spaced(0, 1_000_000, 16)
	for i := range 100 {
		ids = append(ids, fmt.Sprint("name ", i))
	}
	testkit.Must(t, writer.MarkBatchSync(ctx, aggregator.Marks{IDs: ids, At: clock.Now().Add(-day)}))
	rdb := s.Client()
	var trips atomic.Int64
	redistest.Intercept(rdb).Set(func(commands []redis.Cmder, send func() error) error {
		if readsUsers(commands) {
			trips.Add(1)
		}
		return send()
	})
	if users := testkit.Get(rig.Start(t, rdb, option).Frequency(ctx, aggregator.Window{}, ""))(t).Users[0]; users != len(ids) || trips.Load() > 8 {
		t.Errorf("%d users in %d round trips for 24 lanes", users, trips.Load())
	}
}

// Roaring keeps few users, many users and runs of them in different ways, and some of its operations on a mix change their argument.
func TestNoQuestionChangesTheCachedPages(t *testing.T) {
	redistest.Slow(t)
	t.Parallel()
	s := redistest.Real(t)
	clock, option := clockAt(t, "2026-03-20T10:00:00Z")
	agg := rig.Start(t, s.Client(), option)
	var rows []logRow
	few, many, run := func(day int) []string { return testkit.Spaced(day, 31, 1500) }, func(day int) []string { return testkit.Spaced(day, 3, 9000) }, func(day int) []string { return testkit.Numbers(100*day, 6000) }
	for i, users := range []func(int) []string{few, many, few, run, many, many, run, run, few, few} {
		marks := aggregator.Marks{At: clock.Now().AddDate(0, 0, i-9), IDs: users(i)}
		testkit.Must(t, agg.MarkBatchSync(ctx, marks))
		for _, id := range marks.IDs {
			rows = append(rows, logRow{id, marks.At})
		}
	}
	p := engagementOf(t, agg, modelOf(rows), time.UTC, aggregator.Day)
	for p.first = range p.want.Len() {
		p.checkAll()
	}
}
